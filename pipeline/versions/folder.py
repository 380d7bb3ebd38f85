"""A dataset's folder: its versions, LATEST and tags, and the lock under which they change."""

import json
import posixpath
import random
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from malmoi.transforms import storage
from malmoi.transforms.errors import UserError
from malmoi.transforms.vocabulary import LATEST

from ..config import Config
from .manifest import MANIFEST, Manifest

VERSION_ID = re.compile(r"[0-9a-f]{16}")
_LEASE_SECONDS = 60


def scratch_folder(output: str, *names: str) -> str:
    """Caches, work files and locks: all that is below the output's path but part of no version."""
    return storage.join(output, ".malmoi", *names)


@dataclass(frozen=True)
class Versions:
    """`root` is `<output.path>/<name>`."""

    root: str

    @classmethod
    def of(cls, config: Config) -> "Versions":
        return cls(storage.join(config.output.path, config.name))

    def folder(self, version: str) -> str:
        return storage.join(self.root, version)

    def has(self, version: str) -> bool:
        return storage.exists(storage.join(self.root, version, MANIFEST))

    def all(self) -> list[Manifest]:
        """Oldest first."""
        found = storage.match(storage.join(storage.escape(self.root), "*", MANIFEST))
        return sorted((Manifest.read(posixpath.dirname(file.path)) for file in found), key=lambda each: each.created)

    def latest(self) -> str | None:
        path = storage.join(self.root, "LATEST")
        return storage.read(path).decode().strip() if storage.exists(path) else None

    def set_latest(self, version: str) -> None:
        if self.latest() != version:
            storage.write(storage.join(self.root, "LATEST"), f"{version}\n".encode())

    def tags(self) -> dict[str, str]:
        path = storage.join(self.root, "tags.json")
        return dict(json.loads(storage.read(path))) if storage.exists(path) else {}

    def set_tags(self, tags: dict[str, str]) -> None:
        storage.write(storage.join(self.root, "tags.json"), json.dumps(tags, indent=2, ensure_ascii=False).encode())

    def resolve(self, name: str) -> str:
        """A version's id, a tag or `latest` -> the id."""
        version = self.latest() if name == LATEST else self.tags().get(name, name)
        if version is None:
            raise UserError(f"{self.root} is not a dataset; give a version's folder, or <output.path>/<name>")
        if not self.has(version):
            raise UserError(f"{self.root} has no version or tag {version}; `malmoi versions` lists them")
        return version

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held for the moment in which a version is published, tagged or deleted."""
        output, name = posixpath.split(self.root)
        path = scratch_folder(output, "locks", name)
        if storage.is_remote(path):
            with _claim(path):
                yield
        else:
            from filelock import FileLock

            with FileLock(path):
                yield


@contextmanager
def _claim(folder: str) -> Iterator[None]:
    """Object stores list what was just written, so of two who write a claim and then look, at most one is alone."""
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


def locate(dataset: str) -> str:
    """A version's folder, or `<output.path>/<name>` with an optional `@version` or `@tag` -> the version's folder."""
    path = storage.absolute(dataset).rstrip("/")
    if storage.exists(storage.join(path, MANIFEST)):
        return path
    root, name = path.rsplit("@", 1) if "@" in posixpath.basename(path) else (path, LATEST)
    return Versions(root).folder(Versions(root).resolve(name))
