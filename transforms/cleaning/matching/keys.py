"""Finding the records that share a key with another, among all batches. A key is a 64-bit hash of some of the text."""

from collections.abc import Iterable
from enum import IntEnum, IntFlag

import numpy as np
import pyarrow as pa

from ...core.arrays import Array, partition_of, run_starts, to_numpy
from ...core.columns import PARTITION


class Verdict(IntFlag):
    """What matching can find out about a record."""

    DUPLICATE = 1
    """An earlier record of its split has the same texts."""
    NEAR_DUPLICATE = 2
    """An earlier record of its split is much like it."""
    CONTAMINATED = 4
    """It is of train, and shares an n-gram with a record of another split."""
    LEAK = 8
    """It is of train, and another split has it, or a near copy of it."""
    IN_TRAIN = 16
    """It is not of train, and train has it too."""
    NEAR_TRAIN = 32
    """It is not of train, and train has a near copy of it."""


class Keys(IntEnum):
    """The kinds of keys."""

    BANDS = 0
    NGRAMS = 1
    SHORT_TEXTS = 2

    def listed(self, keys: Array, splits: Array, places: Array, partitions: int) -> pa.RecordBatch:
        """A row for each key, ready to be grouped. Train's number is 0, and a place is chunk << 32 | row."""
        kinds = np.full(len(keys), self, np.uint8)
        return pa.record_batch(
            {"key": keys, "kind": kinds, "split": splits, "place": places, PARTITION: partition_of(keys, partitions)}
        )

    def among(self, listed: pa.RecordBatch) -> pa.RecordBatch:
        return listed.filter(pa.array(to_numpy(listed["kind"]) == self))


def judge_keys(listed: pa.RecordBatch, drops_leaks: bool) -> pa.RecordBatch:
    """The `verdict` that one partition's keys suggest for a `place`, if it proves to be like the `other`.

    A record is paired only with the first that has its key, so a million records with one key cost no more than others.
    A shared n-gram needs no proof, and its `other` is the place itself.
    """
    key, split, place = _shared(Keys.BANDS.among(listed))
    group, is_train = np.cumsum(run_starts(key)) - 1, split == 0
    is_first = run_starts(key) | run_starts(split)
    found = [(place[~is_first], place[is_first][np.cumsum(is_first) - 1][~is_first], Verdict.NEAR_DUPLICATE)]
    judged, verdict = (is_train, Verdict.LEAK) if drops_leaks else (~is_train, Verdict.NEAR_TRAIN)
    others = _first_of_group(group, place, ~judged)
    found.append((place[judged & (others >= 0)], others[judged & (others >= 0)], verdict))

    key, split, place = _shared(Keys.NGRAMS.among(listed))
    contaminated = place[(split == 0) & (_first_of_group(np.cumsum(run_starts(key)) - 1, place, split > 0) >= 0)]
    found.append((contaminated, contaminated, Verdict.CONTAMINATED))
    return pa.concat_batches(list(_distinct(found)))


def _shared(listed: pa.RecordBatch) -> tuple[Array, Array, Array]:
    """The key, split and place of the rows whose key another has too, sorted in that order."""
    keys = to_numpy(listed["key"])
    order = np.argsort(keys)
    is_first = run_starts(keys[order])
    shared = order[~(is_first & np.append(is_first[1:], True)[: len(keys)])]  # most keys stand alone
    key, split, place = (to_numpy(listed[name])[shared] for name in ("key", "split", "place"))
    order = np.lexsort([place, split, key])
    return key[order], split[order], place[order]


def _first_of_group(group: Array, place: Array, chosen: Array) -> Array:
    """For each row, the place of the first chosen one in its group; -1 if there is none."""
    firsts, rows = np.full(len(group), -1), np.flatnonzero(chosen)
    rows = rows[run_starts(group[rows])]
    firsts[group[rows]] = place[rows]
    return np.asarray(firsts[group])


def _distinct(found: Iterable[tuple[Array, Array, Verdict]]) -> Iterable[pa.RecordBatch]:
    for places, others, verdict in found:
        order = np.lexsort([places, others])
        order = order[run_starts(places[order]) | run_starts(others[order])]
        verdicts = np.full(len(order), verdict, np.uint8)
        yield pa.record_batch({"place": places[order], "other": others[order], "verdict": verdicts})
