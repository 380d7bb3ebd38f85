"""One run's work folder, and clearing away those that killed runs left."""

import os
import posixpath
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from filelock import FileLock, Timeout

from malmoi.transforms import storage
from malmoi.transforms.beam.vocabulary import FixedPath, load_vocabulary
from malmoi.transforms.tasks.preprocessor import Preprocessor
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ..config.model import Config
from ..versions.folder import scratch_folder
from ..versions.manifest import VOCABULARY

_ABANDONED_SECONDS = 7 * 24 * 3600
_LOCK = "running"


@dataclass(frozen=True)
class Workspace:
    """A run's work folder, and the folder of the token cache."""

    folder: str
    cache: str

    @classmethod
    def new(cls, config: Config) -> "Workspace":
        folder = scratch_folder(config.output.path, "work", uuid.uuid4().hex)
        if isinstance(config.cache, str):
            return cls(folder, config.cache)
        return cls(folder, scratch_folder(config.output.path, "cache") if config.cache else f"{folder}/tokens")

    def path(self, *names: str) -> str:
        return storage.join(self.folder, *names)

    def located(self, preprocessor: Preprocessor) -> Preprocessor:
        """The preprocessor whose tokenizers take their files from the work folder, so that workers need no hub."""
        return preprocessor.reading_from(self.path("tokenizer"))

    def vocabulary_path(self, folder: str = "") -> FixedPath:
        """Of the run's vocabulary, or of that of an encoder's `folder`."""
        return FixedPath(self.path(folder + VOCABULARY))

    def vocabulary(self, folder: str = "") -> Vocabulary:
        return load_vocabulary(self.vocabulary_path(folder))


@contextmanager
def occupy(folder: str) -> Iterator[bool]:
    """Hold a run's work folder, and remove it afterwards. Gives whether killed runs' folders lay beside it."""
    try:
        with _occupy_remote(folder) if storage.is_remote(folder) else _occupy_local(folder) as found_dead:
            yield found_dead
    finally:
        with suppress(Exception):  # it must not hide why the run failed
            storage.delete_folder(folder)


@contextmanager
def _occupy_local(folder: str) -> Iterator[bool]:
    """Lock this work folder, and delete those of dead runs. The outer lock keeps a starting run from looking dead."""
    parent = os.path.dirname(folder)
    os.makedirs(parent, exist_ok=True)
    lock = FileLock(os.path.join(folder, _LOCK))
    with FileLock(os.path.join(os.path.dirname(parent), "locks", ".work")):
        dead = [entry.path for entry in os.scandir(parent) if _is_free(os.path.join(entry.path, _LOCK))]
        for each in dead:
            storage.delete_folder(each)
        lock.acquire()
    try:
        yield bool(dead)
    finally:
        lock.release()


def _is_free(lock: str) -> bool:
    try:
        with FileLock(lock, timeout=0):
            return True
    except (Timeout, OSError):
        return False


@contextmanager
def _occupy_remote(folder: str) -> Iterator[bool]:
    """Mark this work folder, and delete those that have long been silent: a store cannot tell if a run lives."""
    storage.write(storage.join(folder, _LOCK), b"running")
    parent = posixpath.dirname(folder)
    files = sorted(storage.list_files(parent), key=lambda file: file.modified)
    last_written = {file.path.removeprefix(parent).split("/")[1]: file.modified for file in files}
    dead = [name for name, modified in last_written.items() if time.time() - modified > _ABANDONED_SECONDS]
    for name in dead:
        storage.delete_folder(storage.join(parent, name))
    yield bool(dead)
