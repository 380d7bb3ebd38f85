"""One run's work files, and the receipts that its tasks leave there."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from malmoi.transforms import storage
from malmoi.transforms.errors import LostWorkError

from .config import Config
from .versions import scratch_folder

T = TypeVar("T")


@dataclass(frozen=True)
class Workspace:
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


@dataclass(frozen=True)
class Receipts(Generic[T]):
    """One kind of receipt. Each has its task's name, so a repeated task changes nothing."""

    kind: str
    type: type[T]

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.type)

    def write(self, workspace: Workspace, task: int | str, receipt: T) -> None:
        storage.write(workspace.path("receipts", self.kind, f"{task}.json"), self._adapter.dump_json(receipt))

    def paths(self, workspace: Workspace) -> list[str]:
        return [
            file.path
            for file in storage.list_files(workspace.path("receipts", self.kind))
            if file.path.endswith(".json")
        ]

    def read_all(self, workspace: Workspace) -> list[T]:
        return self._read(self.paths(workspace))

    def read(self, workspace: Workspace, tasks: int) -> list[T]:
        """Those of the tasks 0, 1, ..., which must all be there."""
        paths = [workspace.path("receipts", self.kind, f"{task}.json") for task in range(tasks)]
        if missing := set(paths).difference(self.paths(workspace)):
            raise LostWorkError(f"{len(missing)} of {tasks} {self.kind} tasks left no receipt")
        return self._read(paths)

    def _read(self, paths: list[str]) -> list[T]:
        with ThreadPoolExecutor(16 if paths and storage.is_remote(paths[0]) else 1) as pool:
            return [self._adapter.validate_json(data) for data in pool.map(storage.read, paths)]
