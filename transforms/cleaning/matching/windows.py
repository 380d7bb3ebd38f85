"""Hashing the runs of neighbouring values in each row: of characters for MinHash, and of words for n-grams."""

import numpy as np

from ...core.arrays import Array, bounds_of, mix, ranges

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def window_hashes(values: Array, bounds: Array, size: int) -> tuple[Array, Array]:
    """Hash each `size` neighbouring values of a row. Gives the rows' bounds among the hashes, and those."""
    lengths = np.diff(bounds)
    count = max(len(values) - size + 1, 0)
    hashes = values[:count].astype(np.uint64)
    for step in range(1, size if count else 0):
        hashes *= MULTIPLIER
        hashes += values[step : step + count]
    counts = np.maximum(lengths - size + 1, 0)
    return bounds_of(counts), mix(hashes[ranges(bounds[:-1], counts)])
