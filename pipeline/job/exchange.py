"""How the driver and the workers talk through the work folder: lists of work one way, and results the other.

Neither passes through a pipeline's graph, and results are merged on workers, so that the driver stays small.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, Generic, Protocol, Self, TypeVar

import apache_beam as beam
from pydantic import TypeAdapter

from malmoi.transforms import storage
from malmoi.transforms.beam.steps import Restart, Step
from malmoi.transforms.errors import LostWorkError

from .workspace import Workspace

GROUP = 256
"""How many chunks' results a worker merges into one."""
_READ_AT_ONCE = 16

adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Mergeable(Protocol):
    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """One result for these chunks, which are in the corpus's order."""


T = TypeVar("T")
M = TypeVar("M", bound=Mergeable)


@dataclass(frozen=True)
class WorkList(Generic[T]):
    """A stage's work items, in a file with a line of JSON for each."""

    path: str
    item_type: type[T]
    size: int = 0

    @classmethod
    def write(cls, path: str, item_type: Any, items: Sequence[T]) -> "WorkList[T]":
        with storage.create(path) as stream:
            stream.writelines(adapter(item_type).dump_json(item) + b"\n" for item in items)
        return cls(path, item_type, len(items))

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[T]:
        with storage.open_read(self.path) as stream:
            yield from map(adapter(self.item_type).validate_json, stream)


@dataclass(frozen=True)
class TaskResults(Generic[T]):
    """One kind of result. Each file is named after its work item, so work that is done twice changes nothing."""

    kind: str
    type: type[T]

    def write(self, workspace: Workspace, item: int | str, result: T) -> None:
        storage.write(self._path(workspace, item), adapter(self.type).dump_json(result))

    def paths(self, workspace: Workspace) -> list[str]:
        files = storage.list_files(workspace.path("results", self.kind))
        return [file.path for file in files if file.path.endswith(".json")]

    def read_all(self, workspace: Workspace) -> Iterator[T]:
        return self._read(self.paths(workspace))

    def read(self, workspace: Workspace, items: range) -> Iterator[T]:
        """The results of these items, which must all be there."""
        return self._read([self._path(workspace, item) for item in items])

    def _path(self, workspace: Workspace, item: int | str) -> str:
        return workspace.path("results", self.kind, f"{item}.json")

    def _read(self, paths: list[str]) -> Iterator[T]:
        with ThreadPoolExecutor(_READ_AT_ONCE) as pool:
            read = pool.map if paths and storage.is_remote(paths[0]) else map
            try:
                for start in range(0, len(paths), _READ_AT_ONCE):
                    yield from map(
                        adapter(self.type).validate_json, read(storage.read, paths[start : start + _READ_AT_ONCE])
                    )
            except FileNotFoundError:
                raise LostWorkError(f"some {self.kind} results are missing") from None


class ChunkResults(TaskResults[M]):
    """A kind of result with one for each chunk, of which the driver needs only the total."""

    def total(self, workspace: Workspace, chunks: int) -> M:
        """The results of all chunks as one. The pipeline must have ended in `merge_results`."""
        groups = _groups(chunks)
        return self._merge(self.of_groups.read(workspace, groups)) if groups else self.merged(workspace, range(chunks))

    def merged(self, workspace: Workspace, chunks: range) -> M:
        """The results of some chunks as one."""
        return self._merge(self.read(workspace, chunks))

    def merge_group(self, workspace: Workspace, group: int, chunks: int) -> None:
        self.of_groups.write(workspace, group, self.merged(workspace, range(chunks)[group * GROUP :][:GROUP]))

    @property
    def of_groups(self) -> TaskResults[M]:
        return TaskResults(f"merged-{self.kind}", self.type)

    def _merge(self, results: Iterator[M]) -> M:
        total = next(results)
        while more := list(islice(results, 4 * _READ_AT_ONCE)):
            total = self.type.merge([total, *more])
        return total


def merge_results(
    finished: beam.PCollection, kinds: Iterable[ChunkResults[Any]], workspace: Workspace, chunks: int
) -> None:
    """End a pipeline with the merging of its results, unless they are few enough for the driver."""
    if groups := _groups(chunks):
        finished | "merge" >> Restart(groups) | Step(_merge_group, list(kinds), workspace, chunks, output=Any)


def _groups(chunks: int) -> range:
    return range(-(-chunks // GROUP) if chunks > GROUP else 0)


def _merge_group(group: int, kinds: list[ChunkResults[Any]], workspace: Workspace, chunks: int) -> None:
    for kind in kinds:
        kind.merge_group(workspace, group, chunks)
