"""A seeded shuffle: rows sort by a hash of the seed and of their place in their split."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ..arrays import mix, ordinals, partition_of, run_starts, to_numpy
from ..batches import Ledger, with_columns


def draw_places(rows: pa.RecordBatch, seed: int, partitions: int) -> pa.RecordBatch:
    """Partitions are ranges of the hash, so the order does not depend on their number."""
    records = to_numpy(rows["_record"])
    is_first = run_starts(records) | run_starts(to_numpy(rows["_split"].dictionary_encode().indices))
    windows = ordinals(np.diff(np.append(np.flatnonzero(is_first), len(records))))
    salt = mix(np.array([seed], np.uint64) + 0x9E3779B97F4A7C15)
    places = mix((records << 24 | windows).view(np.uint64) ^ salt)
    return with_columns(rows, {"_place": places, "_partition": partition_of(places, partitions)})


def sort_by_place(partition: int, batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    rows = pa.concat_batches(list(batches))
    return Ledger(order=partition).attach(rows.take(np.argsort(to_numpy(rows["_place"]))))
