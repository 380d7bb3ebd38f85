"""Moving rows between workers, for counting, deduplication and shuffling.

If each batch sent a part to each partition, the parts would grow with the square of the corpus. So a batch is cut into
at most 64 parts, one for each bucket of neighbouring partitions. Where a bucket has several partitions, its parts are
joined into larger batches and cut once more.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from .. import storage
from ..core import deserialize, serialize
from ..core.arrays import to_numpy, to_row_splits
from ..core.columns import PARTITION
from .steps import ArrowRows, Barrier, Step

_MOST_BUCKETS = 64
_JOINED_BYTES = 16 << 20

_Place = tuple[str, int, int]
"""A path, and the start and size of some bytes in it."""
Reducer = Callable[[int, Iterator[pa.RecordBatch]], Any]


@dataclass(frozen=True)
class Grouping:
    """The number of partitions, and the local folder in which rows wait (None: the runner's shuffle)."""

    partitions: int = 64
    spool: str | None = None


@dataclass(eq=False)
class GroupRows(beam.PTransform):
    """Groups rows by their `_partition` column, and calls `reduce(partition, its batches)` for each partition.

    The local runner holds shuffled data in the driver's memory, so there the rows wait in files and only the files'
    names are grouped. Partition 0 is reduced even when it is empty, so that the steps behind it always run.
    """

    grouping: Grouping
    reduce: Reducer
    output: Any = ArrowRows

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        partitions, folder = self.grouping.partitions, self.grouping.spool
        buckets = range(0, partitions, -(-partitions // _MOST_BUCKETS))
        if folder:
            return (
                batches
                | Step(_spool, buckets, folder, output=Any)
                | Barrier(_list_buckets, buckets)
                | Step(_reduce_spooled, buckets, folder, self.reduce, output=self.output)
            )
        grouped = batches | Step(_key_by_bucket, buckets, output=tuple[int, bytes]) | beam.GroupByKey()
        if buckets.step > 1:
            grouped = (
                grouped | Step(_key_by_partition, buckets, output=tuple[int, bytes]) | "Again" >> beam.GroupByKey()
            )
        return grouped | Step(_reduce_grouped, self.reduce, output=self.output)


def _cut(batch: pa.RecordBatch, starts: range) -> list[pa.RecordBatch]:
    """Cut a batch into a part for each of these partitions, with the rows of those up to the next."""
    part = (to_numpy(batch[PARTITION]) - starts.start) // starts.step
    part = part.astype(np.min_scalar_type(len(starts)))  # NumPy sorts integers of up to 16 bits in linear time
    rows = batch if starts.step > 1 else batch.drop_columns(PARTITION)
    rows, row_splits = (
        rows.take(np.argsort(part, kind="stable")),
        to_row_splits(np.bincount(part, minlength=len(starts))),
    )
    return [rows[row_splits[index] : row_splits[index + 1]] for index in range(len(starts))]


def _join(parts: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows in few batches of bounded size."""
    held, size = [], 0
    for part in parts:
        held.append(part)
        if (size := size + part.get_total_buffer_size()) >= _JOINED_BYTES:
            yield pa.concat_batches(held)
            held, size = [], 0
    if held:
        yield pa.concat_batches(held)


def _partitions_of(bucket: int, buckets: range) -> range:
    return range(buckets[bucket], min(buckets[bucket] + buckets.step, buckets.stop))


# Through the runner's shuffle


def _key_by_bucket(batch: pa.RecordBatch, buckets: range) -> Iterator[tuple[int, bytes]]:
    # A bucket has a key for each of its partitions, so that many workers share it. A repeated task picks the same.
    offset = int(to_numpy(batch[PARTITION]).sum()) % buckets.step
    for start, rows in zip(buckets, _cut(batch, buckets), strict=True):
        if len(rows) or start == 0:
            yield start + offset, bytes(serialize(rows))


def _key_by_partition(group: tuple[int, Iterable[bytes]], buckets: range) -> Iterator[tuple[int, bytes]]:
    for batch in _join(map(deserialize, group[1])):
        yield from _key_by_bucket(batch, _partitions_of(group[0] // buckets.step, buckets))


def _reduce_grouped(group: tuple[int, Iterable[bytes]], reduce: Reducer) -> Any:
    return reduce(group[0], map(deserialize, group[1]))


# Through local files


class _Spooled(NamedTuple):
    """A file with a batch's parts, one behind the other."""

    path: str
    edges: list[int]

    def place(self, index: int) -> _Place:
        return self.path, self.edges[index], self.edges[index + 1] - self.edges[index]


def _spool(batch: pa.RecordBatch, starts: range, folder: str) -> _Spooled:
    path = f"{folder}/{uuid.uuid4().hex}.arrow"  # a retried task's file is never named to anyone
    edges = [0]
    with storage.create(path) as stream:
        for part in _cut(batch, starts):
            edges.append(edges[-1] + stream.write(serialize(part)))
    return _Spooled(path, edges)


def _list_buckets(files: list[_Spooled], buckets: range) -> Iterator[tuple[int, list[_Place]]]:
    return ((bucket, [file.place(bucket) for file in files]) for bucket in range(len(buckets)))


def _reduce_spooled(task: tuple[int, list[_Place]], buckets: range, folder: str, reduce: Reducer) -> Iterator[Any]:
    bucket, places = task
    partitions, parts = _partitions_of(bucket, buckets), map(_read_part, places)
    if buckets.step == 1:
        yield reduce(bucket, parts)
        return
    files = [_spool(batch, partitions, folder) for batch in _join(parts)]
    for index, partition in enumerate(partitions):
        yield reduce(partition, (_read_part(file.place(index)) for file in files))
    for file in files:
        storage.delete(file.path)


def _read_part(place: _Place) -> pa.RecordBatch:
    return deserialize(storage.read(*place))
