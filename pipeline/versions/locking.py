"""The lock under which a dataset's versions, LATEST and tags change."""

import random
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from malmoi.transforms import storage

_LEASE_SECONDS = 60


def lock(path: str) -> AbstractContextManager[Any]:
    if storage.is_remote(path):
        return _claim(path)
    from filelock import FileLock

    return FileLock(path)


@contextmanager
def _claim(folder: str) -> Iterator[None]:
    """Lock a folder in an object store: write a claim, and go on only if no other live claim is listed."""
    path = storage.join(folder, uuid.uuid4().hex)
    try:
        while True:
            storage.write(path, b"claim")
            times = {file.path: file.modified for file in storage.list_files(folder)}
            mine = times.pop(path)
            if all(mine - other > _LEASE_SECONDS for other in times.values()):  # old claims are those of killed runs
                break
            storage.delete(path)
            time.sleep(random.uniform(0.1, 1))
        yield
    finally:
        storage.delete(path)
