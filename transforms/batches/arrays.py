"""Ragged arrays: NumPy views of Arrow lists, and index arithmetic in place of loops."""

from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Array = npt.NDArray[Any]

SPAN = pa.list_(pa.int32(), 2)


def bounds_of(lengths: Array) -> Array:
    """Row lengths -> the n + 1 positions at which rows start and end."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def ranges(starts: Array, lengths: Array) -> Array:
    """`range(start, start + length)` for each pair, joined."""
    bounds = bounds_of(lengths)
    positions = np.repeat(starts - bounds[:-1], lengths)
    positions += np.arange(bounds[-1])
    return positions


def ordinals(lengths: Array) -> Array:
    """Each value's position within its row."""
    return ranges(np.zeros(len(lengths), np.int64), lengths)


def rows_of(lengths: Array) -> Array:
    """Each value's row."""
    return np.repeat(np.arange(len(lengths)), lengths)


def run_starts(values: Array) -> Array:
    """True where a value differs from the one before it."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def distinct_indices(values: Array) -> tuple[Array, Array]:
    """Small integers -> the distinct ones, and each value's index among them. As `np.unique`, without sorting."""
    seen = np.zeros(int(values.max(initial=0)) + 1, bool)
    seen[values] = True
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int32) - 1).take(values)


def to_numpy(array: pa.Array) -> Array:
    values: Array = array.to_numpy(zero_copy_only=False)
    return values


def unnest(lists: pa.Array) -> tuple[Array, pa.Array]:
    """A list array -> its bounds, from 0, and its values."""
    if pa.types.is_fixed_size_list(lists.type):
        return np.arange(len(lists) + 1) * lists.type.list_size, lists.flatten()
    offsets = to_numpy(lists.offsets).astype(np.int64)
    return offsets - offsets[0], lists.values[offsets[0] : offsets[-1]]


def nest(bounds: Array, values: Array | pa.Array) -> pa.ListArray:
    return pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), values)


def spans_to_arrow(spans: Array) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(pa.array(spans.astype(np.int32, copy=False).ravel()), type=SPAN)


def spans_to_numpy(spans: pa.FixedSizeListArray) -> Array:
    return to_numpy(spans.flatten()).reshape(-1, 2)


def take_values(values: pa.Array, positions: Array) -> pa.Array:
    """As Arrow's `take`, but spans go through NumPy, which moves them several times as fast."""
    if values.type == SPAN:
        return spans_to_arrow(spans_to_numpy(values).take(positions, axis=0))
    return values.take(positions)


def row_bytes(column: pa.Array) -> Array:
    """Roughly how much memory each row of a column takes."""
    kind = column.type
    if pa.types.is_struct(kind):
        return np.asarray(sum(map(row_bytes, column.flatten()), np.zeros(len(column), np.int64)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        bounds, values = unnest(column)
        return np.diff(bounds_of(row_bytes(values))[bounds])
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return to_numpy(pc.binary_length(column).fill_null(0)).astype(np.int64) + 4
    return np.full(len(column), column.nbytes // (len(column) or 1))


def mix(values: Array) -> Array:
    """SplitMix64's finalizer: a bijection on uint64 that looks random."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    mixed: Array = values ^ (values >> 31)
    return mixed


def partition_of(hashes: Array, partitions: int) -> Array:
    """uint64 hashes -> partitions, in the hashes' order."""
    return (((hashes >> 32) * np.uint64(partitions)) >> 32).astype(np.uint16)
