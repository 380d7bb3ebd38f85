"""A seeded shuffle: rows sort by a hash of the seed and of their place in their split."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from ..core import Batch
from ..core.arrays import Array, mix, partition_of, to_numpy
from ..core.columns import COPY, PARTITION, PLACE, RECORD, WINDOW


def count_records(rows: Batch) -> Counter[str]:
    """How many records of each split these rows come from."""
    return Counter({split: int(_starts_record(rows, mask).sum()) for split, mask in rows.by_split()})


def number_records(rows: Batch, before: Mapping[str, int]) -> Batch:
    """Set `_record`, given how many records of each split come before this batch."""
    records = np.zeros(len(rows), np.int64)
    for split, mask in rows.by_split():
        records[mask] = before.get(split, 0) + np.cumsum(_starts_record(rows, mask)) - 1
    return rows.with_columns({RECORD: records})


def draw_places(rows: Batch, seed: int, partitions: int) -> pa.RecordBatch:
    """Add `_place`, the hash by which each row is sorted, and its `_partition`.

    Partitions are ranges of the hash, so the order does not depend on their number.
    """
    salt = mix(np.array([seed], np.uint64) + 0x9E3779B97F4A7C15)
    if (copies := rows.get(COPY)) is not None:
        salt = salt + mix(to_numpy(copies).astype(np.uint64))
    places = mix((to_numpy(rows[RECORD]) << 24 | _windows(rows)).view(np.uint64) ^ salt)
    return rows.with_columns({PLACE: places, PARTITION: partition_of(places, partitions)}).rows


def sort_by_place(partition: int, batches: Iterable[pa.RecordBatch]) -> Batch:
    """Join one partition's rows into a batch, in their shuffled order."""
    rows = pa.concat_batches(list(batches))
    return Batch(rows.drop_columns(PLACE).take(np.argsort(to_numpy(rows[PLACE]))), order=partition)


def _windows(rows: Batch) -> Array:
    """Each row's window number; 0 if the rows are not windows."""
    windows = rows.get(WINDOW)
    return np.zeros(len(rows), np.int32) if windows is None else to_numpy(windows)


def _starts_record(rows: Batch, mask: Array) -> Array:
    """Whether each of the masked rows is its record's first. Within a record, the windows' numbers rise."""
    return np.diff(_windows(rows)[mask], prepend=np.iinfo(np.int32).max) <= 0
