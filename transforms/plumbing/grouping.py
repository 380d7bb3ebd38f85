"""Moving rows between workers, for counting, deduplication and shuffling."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from .. import storage
from ..batches import deserialize, serialize, without_ledger
from ..batches.arrays import bounds_of, to_numpy
from ..batches.columns import PARTITION
from .steps import Barrier, Step

Reducer = Callable[[int, Iterator[pa.RecordBatch]], Any]


@dataclass(frozen=True)
class Grouping:
    """How many partitions rows are dealt to, and the local folder in which they wait (None: the runner's shuffle)."""

    partitions: int = 64
    spill: str | None = None


@dataclass(eq=False)
class GroupRows(beam.PTransform):
    """Groups rows by their `_partition` column, and calls `reduce(partition, its batches)` for each partition.

    The local runner holds shuffled data in the driver's memory, so there the rows wait in files and only the files'
    names are grouped. Partition 0 is reduced even when it is empty, so that the steps behind it always run.
    """

    grouping: Grouping
    reduce: Reducer
    output: Any = pa.RecordBatch

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        if self.grouping.spill:
            return (
                batches
                | Step(_spill, self.grouping, output=str)
                | Barrier(_list_partitions, self.grouping.partitions)
                | Step(_reduce_spilled, self.reduce, output=self.output)
            )
        return (
            batches
            | Step(_key_by_partition, self.grouping.partitions, output=tuple[int, bytes])
            | beam.GroupByKey()
            | Step(_reduce_grouped, self.reduce, output=self.output)
        )


def _by_partition(batch: pa.RecordBatch, partitions: int) -> list[pa.RecordBatch]:
    partition = to_numpy(batch[PARTITION])
    rows = without_ledger(batch).drop_columns(PARTITION).take(np.argsort(partition, kind="stable"))
    bounds = bounds_of(np.bincount(partition, minlength=partitions)).tolist()
    return [rows[bounds[index] : bounds[index + 1]] for index in range(partitions)]


def _key_by_partition(batch: pa.RecordBatch, partitions: int) -> Iterator[tuple[int, bytes]]:
    for partition, rows in enumerate(_by_partition(batch, partitions)):
        if len(rows) or partition == 0:
            yield partition, bytes(serialize(rows))


def _reduce_grouped(group: tuple[int, Iterable[bytes]], reduce: Reducer) -> Any:
    return reduce(group[0], map(deserialize, group[1]))


def _spill(batch: pa.RecordBatch, grouping: Grouping) -> str:
    path = f"{grouping.spill}/{uuid.uuid4().hex}.arrow"  # a retried task's file is never named to anyone
    parts = _by_partition(batch, grouping.partitions)
    with storage.create(path) as stream, pa.ipc.new_file(stream, parts[0].schema) as writer:
        for part in parts:
            writer.write_batch(part)
    return path


def _list_partitions(paths: list[str], partitions: int) -> list[tuple[int, list[str]]]:
    return [(partition, paths) for partition in range(partitions)]


def _reduce_spilled(task: tuple[int, list[str]], reduce: Reducer) -> Any:
    partition, paths = task
    return reduce(partition, (_read_part(path, partition) for path in paths))


def _read_part(path: str, partition: int) -> pa.RecordBatch:
    with pa.OSFile(path) as file:
        return pa.ipc.open_file(file).get_batch(partition)
