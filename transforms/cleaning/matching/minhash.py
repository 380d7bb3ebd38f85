"""MinHash. Records that share a band of their signatures are candidates, which their whole signatures then judge."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from math import sqrt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import Array, mix
from ...core.strings import code_points
from .ngrams import window_hashes

HASHES, _SHINGLE = 384, 5
_SHINGLES_AT_ONCE, _HASHES_AT_ONCE = 1 << 13, 16  # so that their products stay in the processor's cache
_MULTIPLIERS = (mix(np.arange(1, HASHES + 1, dtype=np.uint64)) >> 32 | 1).astype(np.uint32)


@cache
def banding(threshold: float) -> tuple[int, int]:
    """How many bands, of how many hashes, find a pair of this similarity about half of the time."""
    shapes = ((HASHES // size, size) for size in range(1, HASHES + 1))
    return min(shapes, key=lambda shape: (abs((1 - threshold ** shape[1]) ** shape[0] - 0.5), shape[0]))


def band_keys(texts: pa.StringArray, threshold: float) -> Array:
    """A hash of each band of each text, as texts × bands."""
    bands, size = banding(threshold)
    keys, weights = np.empty((len(texts), bands), np.uint64), mix(_MULTIPLIERS[: bands * size, None].astype(np.uint64))
    for rows, signatures in _signatures(texts):
        keys[rows] = mix((signatures[: bands * size] * weights).reshape(bands, size, -1).sum(axis=1)).T
    return keys


def sketches(texts: pa.StringArray) -> Array:
    """Each text's signature with a byte for each hash, as texts × hashes."""
    found = np.empty((len(texts), HASHES), np.uint8)
    for rows, signatures in _signatures(texts):
        found[rows] = (signatures * _MULTIPLIERS[0] >> 24).T
    return found


def are_similar(first: Array, second: Array, threshold: float) -> Array:
    """Whether each pair of sketches reaches the threshold, give or take twice the estimate's standard error."""
    margin = 2 * sqrt(threshold * (1 - threshold) / HASHES)
    return np.asarray(np.count_nonzero(first == second, axis=1) >= (threshold - margin) * HASHES)


def _signatures(texts: pa.StringArray) -> Iterator[tuple[slice, Array]]:
    """For a block of texts at a time, each hash function's least hash of each text's shingles, as hashes × texts."""
    row_splits, codes = code_points(pc.utf8_rpad(texts, _SHINGLE, "\0"))
    row_splits, hashes = window_hashes(codes, row_splits, _SHINGLE)
    shingles = (hashes >> 32 | 1).astype(np.uint32)
    edges = np.searchsorted(row_splits, np.arange(0, row_splits[-1] + _SHINGLES_AT_ONCE, _SHINGLES_AT_ONCE))
    for first, last in pairwise(np.unique(edges.clip(0, len(texts))).tolist()):
        block, starts = shingles[row_splits[first] : row_splits[last]], row_splits[first:last] - row_splits[first]
        step = max(1, _HASHES_AT_ONCE * 2 * _SHINGLES_AT_ONCE // max(len(block), 2 * _SHINGLES_AT_ONCE))
        # A hash function multiplies modulo 2**32.
        products = (_MULTIPLIERS[start : start + step, None] * block for start in range(0, HASHES, step))
        yield slice(first, last), np.concatenate([np.minimum.reduceat(each, starts, axis=1) for each in products])
