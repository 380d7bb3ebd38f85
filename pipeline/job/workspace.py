"""One run's work files, and the receipts that its workers leave there."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from malmoi.transforms import storage
from malmoi.transforms.errors import LostWorkError
from malmoi.transforms.tokenizing import TokenizerSettings
from malmoi.transforms.vocabulary import Vocabulary

from ..config import Config
from ..versions import VOCABULARY, scratch_folder

T = TypeVar("T")

_loading = threading.Lock()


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

    def tokenizer(self, settings: TokenizerSettings) -> TokenizerSettings:
        """The settings with which workers take the tokenizer's files from the work folder, and so need no hub."""
        located: TokenizerSettings = settings.entry.reading_from(self.path("tokenizer"), settings)
        return located

    def vocabulary(self) -> Vocabulary:
        """The run's vocabulary, once it is stored. Each process reads it once."""
        with _loading:
            return _read_vocabulary(self.path(VOCABULARY))


@lru_cache(maxsize=2)
def _read_vocabulary(path: str) -> Vocabulary:
    return Vocabulary.from_parquet(storage.read(path))


@dataclass(frozen=True)
class Receipts(Generic[T]):
    """One kind of receipt. Each file is named after its work item, so work that is done twice changes nothing."""

    kind: str
    type: type[T]

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.type)

    def write(self, workspace: Workspace, item: int | str, receipt: T) -> None:
        storage.write(workspace.path("receipts", self.kind, f"{item}.json"), self._adapter.dump_json(receipt))

    def paths(self, workspace: Workspace) -> list[str]:
        return [
            file.path
            for file in storage.list_files(workspace.path("receipts", self.kind))
            if file.path.endswith(".json")
        ]

    def read_all(self, workspace: Workspace) -> list[T]:
        return self._read(self.paths(workspace))

    def read(self, workspace: Workspace, items: int) -> list[T]:
        """The receipts of the items 0, 1, ..., which must all be there."""
        paths = [workspace.path("receipts", self.kind, f"{item}.json") for item in range(items)]
        if missing := set(paths).difference(self.paths(workspace)):
            raise LostWorkError(f"{len(missing)} of {items} {self.kind} receipts are missing")
        return self._read(paths)

    def _read(self, paths: list[str]) -> list[T]:
        with ThreadPoolExecutor(16 if paths and storage.is_remote(paths[0]) else 1) as pool:
            return [self._adapter.validate_json(data) for data in pool.map(storage.read, paths)]
