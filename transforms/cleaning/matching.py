"""Finding the records that share a key with another, among all batches. A key is a 64-bit hash of some of the text."""

from collections.abc import Iterable
from enum import IntFlag

import numpy as np
import pyarrow as pa

from ..batches import Ledger, rows_by_split
from ..batches.arrays import Array, bounds_of, mix, partition_of, ranges, rows_of, run_starts, to_numpy, unnest
from ..batches.columns import BAND_KEYS, NGRAM_KEYS, PARTITION, TRAIN


class Verdict(IntFlag):
    NEAR_DUPLICATE = 1
    """An earlier record of its split has one of its bands."""
    NEAR_TRAIN = 2
    """It is not of train, and a record of train has one of its bands."""
    CONTAMINATED = 4
    """It is of train, and a record of another split has one of its n-grams."""


def window_hashes(values: Array, bounds: Array, size: int) -> tuple[Array, Array]:
    """Hash each `size` neighbouring values of a row. Gives the rows' bounds among the hashes, and those."""
    lengths = np.diff(bounds)
    count = max(len(values) - size + 1, 0)
    hashes = values[:count].astype(np.uint64)
    for step in range(1, size if count else 0):
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes += values[step : step + count]
    counts = np.maximum(lengths - size + 1, 0)
    return bounds_of(counts), mix(hashes[ranges(bounds[:-1], counts)])


def list_keys(batch: pa.RecordBatch, splits: list[str], partitions: int) -> pa.RecordBatch:
    """A row for each key of each record, ready to be grouped. The lowest bit tells an n-gram's key from a band's."""
    codes = np.zeros(len(batch), np.uint8)
    for split, rows in rows_by_split(batch):
        codes[rows] = 0 if split == TRAIN else 1 + splits.index(split)
    keys, records = [], []
    for is_ngram, name in enumerate((BAND_KEYS, NGRAM_KEYS)):
        if name in batch.schema.names:
            bounds, values = unnest(batch[name])
            keys.append(to_numpy(values) >> 1 << 1 | is_ngram)
            records.append(rows_of(np.diff(bounds)))
    key, rows = np.concatenate(keys), np.concatenate(records)
    place = Ledger.of(batch).order << 32 | rows
    return pa.record_batch({"key": key, "split": codes[rows], "place": place, PARTITION: partition_of(key, partitions)})


def judge_keys(listed: Iterable[pa.RecordBatch]) -> tuple[Array, Array]:
    """The places that one partition's keys decide anything about, each with its verdicts.

    One sort serves, so that a million records with one key take no longer than any others.
    """
    rows = pa.concat_batches(list(listed))
    keys = to_numpy(rows["key"])
    order = np.argsort(keys)
    is_first = run_starts(keys[order])
    shared = order[~(is_first & np.append(is_first[1:], True))]  # most keys stand alone
    key, split, place = (to_numpy(rows[name])[shared] for name in ("key", "split", "place"))
    order = np.lexsort([place, split, key])
    key, split, place = key[order], split[order], place[order]

    groups, is_train, is_band = np.cumsum(run_starts(key)) - 1, split == 0, key & 1 == 0
    has_train, has_other = (np.bincount(groups, mask)[groups] > 0 for mask in (is_train, ~is_train))
    verdicts = (is_band & ~run_starts(key) & ~run_starts(split)) * int(Verdict.NEAR_DUPLICATE)
    verdicts |= (is_band & ~is_train & has_train) * int(Verdict.NEAR_TRAIN)
    verdicts |= (~is_band & is_train & has_other) * int(Verdict.CONTAMINATED)
    distinct = np.unique((place << 3 | verdicts)[verdicts > 0])
    return distinct >> 3, (distinct & 7).astype(np.uint8)
