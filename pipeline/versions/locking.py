"""Locks between processes: a file's lock on a disk, and a lease in an object store."""

import random
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from malmoi.transforms import storage

_LEASE_SECONDS = 60.0
_RENEWALS_A_LEASE = 6


def lock(path: str) -> AbstractContextManager[Any]:
    if storage.is_remote(path):
        return _lease(path)
    from filelock import FileLock

    return FileLock(path)


@contextmanager
def _lease(folder: str) -> Iterator[None]:
    """Write a claim, and go on only if no other live one is listed. A killed holder's claim expires."""
    path = storage.join(folder, uuid.uuid4().hex)
    try:
        while not _is_only_claim(path, folder):
            storage.delete(path)
            time.sleep(random.uniform(0.1, 1))
        with _renewing(path):
            yield
    finally:
        storage.delete(path)


def _is_only_claim(path: str, folder: str) -> bool:
    storage.write(path, b"claim")
    times = {file.path: file.modified for file in storage.list_files(folder)}
    mine = times.pop(path)  # by the store's clock, as are the others
    return all(mine - other > _LEASE_SECONDS for other in times.values())


@contextmanager
def _renewing(path: str) -> Iterator[None]:
    is_done = threading.Event()

    def renew() -> None:
        while not is_done.wait(_LEASE_SECONDS / _RENEWALS_A_LEASE):
            with suppress(OSError):  # the next renewal is still in time
                storage.write(path, b"claim")

    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
