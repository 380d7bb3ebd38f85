"""The layout of a run's work: its chunks, and the new files and segments that they belong to."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Generic, TypeVar

from malmoi.transforms.core.columns import BENCHMARK
from malmoi.transforms.sources.files.file_ranges import Chunk, Scan
from malmoi.transforms.sources.files.scanning import plan_chunks

from ..versions.manifest import segment_of
from .appending.history import FINGERPRINTS_SUFFIX, StoredChunk
from .appending.segments import Draft, StaleSegmentsError, key_of
from .checks.night import Night
from .plan import Plan

T = TypeVar("T")


@dataclass(frozen=True)
class ByChunk(Generic[T]):
    """A value for each chunk, held as runs so that it is small enough for a pipeline's graph."""

    starts: tuple[int, ...] = ()
    values: tuple[T, ...] = ()

    @classmethod
    def of(cls, values: Iterable[T]) -> "ByChunk[T]":
        firsts = [next(run) for _, run in groupby(enumerate(values), lambda each: each[1])]
        return cls(tuple(order for order, _ in firsts), tuple(value for _, value in firsts))

    def __bool__(self) -> bool:
        return bool(self.starts)

    def __getitem__(self, order: int) -> T:
        return self.values[bisect_right(self.starts, order) - 1]

    def start_of(self, order: int) -> int:
        """The first chunk of this one's run."""
        return self.starts[bisect_right(self.starts, order) - 1]


@dataclass(frozen=True)
class Layout:
    chunks: list[Chunk]
    benchmarks: list[Chunk] = field(default_factory=list)
    night: Night | None = None
    new_files: ByChunk[str | None] = field(default_factory=ByChunk)
    """On a night, the group of new files that a chunk is of, if it is of one."""
    drafts: list[Draft] = field(default_factory=list)
    """With `output.append`, the segments."""
    stored_chunks: list[StoredChunk] = field(default_factory=list)
    """Those of the segments that are not read. Their orders follow the others'."""
    orders: Mapping[int, range] = field(default_factory=dict)
    """Of each segment's chunks, by its number."""

    @property
    def segments(self) -> ByChunk[int]:
        """The number of each chunk's segment."""
        starts = sorted((orders.start, number) for number, orders in self.orders.items() if orders)
        return ByChunk(tuple(start for start, _ in starts), tuple(number for _, number in starts))


def lay_out(plan: Plan, drafts: list[Draft]) -> Layout:
    scans, night = plan.scans, Night.of(plan)
    groups = night.groups if night else {}

    def chunks_of(own: list[Scan]) -> list[Chunk]:
        # What is sampled for near duplicates follows the chunks, and a version must not depend on which files are new.
        apart = {} if plan.config.comparison.by_keys else groups
        return plan_chunks(own, plan.config.source, plan.chunk_bytes, lambda scan: apart.get(key_of(scan.file)))

    chunks, orders = list[Chunk](), {}
    for draft in (each for each in drafts if each.is_read):
        own = chunks_of(draft.scans)
        orders[draft.number] = range(len(chunks), len(chunks) + len(own))
        chunks += own
    chunks += chunks_of([scan for scan in scans if scan.file.split == BENCHMARK] if drafts else scans)
    numbered = [replace(chunk, order=order) for order, chunk in enumerate(chunks)]
    chunks = [chunk for chunk in numbered if chunk.split != BENCHMARK]
    stored = _stored_chunks(plan, [each for each in drafts if not each.is_read], orders, len(chunks))
    new_files = ByChunk.of(_groups_of(chunks, scans, groups) if groups else ())
    return Layout(chunks, numbered[len(chunks) :], night, new_files, drafts, stored, orders)


def _groups_of(chunks: list[Chunk], scans: list[Scan], groups: Mapping[tuple[str, str, str], str]) -> list[str | None]:
    by_path = {
        (*key_of(scan.file)[:2], each.location.path): groups.get(key_of(scan.file))
        for scan in scans
        for each in scan.file_ranges
    }
    return [
        max(
            filter(None, (by_path[chunk.source, chunk.split, each.location.path] for each in chunk.file_ranges)),
            default=None,
        )
        for chunk in chunks
    ]


def _stored_chunks(plan: Plan, unread: list[Draft], orders: dict[int, range], first: int) -> list[StoredChunk]:
    """List the fingerprints of the segments that are not read, and add their orders to `orders`."""
    if not (base := plan.base):
        return []
    folder, by_segment, stored = plan.versions.folder(base.version), defaultdict(list), list[StoredChunk]()
    for file in base.files:
        by_segment[segment_of(file.path)].append(file)
    if not first:  # files were only removed, and a pipeline needs a chunk
        has_records = [each for each in unread if each.former and by_segment[each.former.name]]
        for smallest in sorted(has_records, key=lambda each: sum(scan.file.size for scan in each.scans))[:1]:
            raise StaleSegmentsError([smallest.number])
    for draft in unread:
        files = by_segment[draft.former.name] if draft.former else []
        start = first + len(stored)
        for file in (each for each in files if each.path.endswith(FINGERPRINTS_SUFFIX)):
            stored.append(StoredChunk(first + len(stored), base.locate(folder, file.path), file.sha256, file.rows or 0))
        orders[draft.number] = range(start, first + len(stored))
    return stored
