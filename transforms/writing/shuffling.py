"""A seeded shuffle: rows sort by a hash of the seed and of their place in their split."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from ..batches import Ledger, optional_column, rows_by_split, with_columns
from ..batches.arrays import Array, mix, partition_of, to_numpy
from ..batches.columns import COPY, PARTITION, PLACE, RECORD, WINDOW


def count_records(rows: pa.RecordBatch) -> Counter[str]:
    """How many records of each split these rows come from."""
    return Counter({split: int(_starts_record(rows, mask).sum()) for split, mask in rows_by_split(rows)})


def number_records(rows: pa.RecordBatch, before: Mapping[str, int]) -> pa.RecordBatch:
    """Set `_record`, given how many records of each split come before this batch."""
    records = np.zeros(len(rows), np.int64)
    for split, mask in rows_by_split(rows):
        records[mask] = before.get(split, 0) + np.cumsum(_starts_record(rows, mask)) - 1
    return with_columns(rows, {RECORD: records})


def draw_places(rows: pa.RecordBatch, seed: int, partitions: int) -> pa.RecordBatch:
    """Add `_place`, the hash by which each row is sorted, and its `_partition`.

    Partitions are ranges of the hash, so the order does not depend on their number.
    """
    salt = mix(np.array([seed], np.uint64) + 0x9E3779B97F4A7C15)
    if (copies := optional_column(rows, COPY)) is not None:
        salt = salt + mix(to_numpy(copies).astype(np.uint64))
    places = mix((to_numpy(rows[RECORD]) << 24 | _windows(rows)).view(np.uint64) ^ salt)
    return with_columns(rows, {PLACE: places, PARTITION: partition_of(places, partitions)})


def sort_by_place(partition: int, batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    """Join one partition's rows into a batch, in their shuffled order."""
    rows = pa.concat_batches(list(batches))
    return Ledger(order=partition).attach(rows.drop_columns(PLACE).take(np.argsort(to_numpy(rows[PLACE]))))


def _windows(rows: pa.RecordBatch) -> Array:
    """Each row's window number; 0 if the rows are not windows."""
    windows = optional_column(rows, WINDOW)
    return np.zeros(len(rows), np.int32) if windows is None else to_numpy(windows)


def _starts_record(rows: pa.RecordBatch, mask: Array) -> Array:
    """Whether each of the masked rows is its record's first. Within a record, the windows' numbers rise."""
    return np.diff(_windows(rows)[mask], prepend=np.iinfo(np.int32).max) <= 0
