"""Helpers for ragged arrays: NumPy views of Arrow lists, and index arithmetic in place of loops.

A ragged array is held as flat `values` and `row_splits`: row r is `values[row_splits[r]:row_splits[r + 1]]`.
"""

import math
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Array = npt.NDArray[Any]

SPAN = pa.list_(pa.int32(), 2)
_FEW_VALUES = 500
BLOCK = 1 << 16
"""So many values fit in the processor's cache."""


def to_row_splits(lengths: Array) -> Array:
    """Turn the lengths of n rows into their n + 1 row splits: [2, 3] gives [0, 2, 5]."""
    row_splits = np.zeros(len(lengths) + 1, np.int64)
    row_splits[1:] = lengths  # NumPy sums several times as fast if it need not convert on the way
    np.cumsum(row_splits, out=row_splits)
    return row_splits


def ranges(starts: Array, lengths: Array, kind: type = np.int64) -> Array:
    """Concatenate `range(start, start + length)` for each start and length. `kind` is the type of the result."""
    row_splits = to_row_splits(lengths)
    positions: Array = np.repeat((starts - row_splits[:-1]).astype(kind, copy=False), lengths)
    positions += np.arange(row_splits[-1], dtype=kind)
    return positions


def ordinals(lengths: Array) -> Array:
    """Number the values within each row: the lengths [2, 3] give [0, 1, 0, 1, 2]."""
    return ranges(np.zeros(len(lengths), np.int64), lengths)


def rows_of(lengths: Array) -> Array:
    """Give each value the index of its row: the lengths [2, 3] give [0, 0, 1, 1, 1]."""
    return np.repeat(np.arange(len(lengths)), lengths)


def run_starts(values: Array) -> Array:
    """True where a value differs from the one before it."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def distinct_indices(values: Array) -> tuple[Array, Array]:
    """Return the distinct values, and each value's index among them.

    This is `np.unique(values, return_inverse=True)` for small non-negative integers, without the cost of sorting.
    """
    if len(values) <= _FEW_VALUES:
        distinct = np.array(sorted(set(values.tolist())), np.int64)
        return distinct, np.searchsorted(distinct, values).astype(np.int32)
    seen = count_indices(values, int(values.max()) + 1) > 0
    distinct = np.flatnonzero(seen)
    return distinct, gather((np.cumsum(seen) - 1).astype(index_type(len(distinct))), values)


def index_type(entries: int) -> type[np.signedinteger]:
    """The type of the indices into a dictionary of so many entries."""
    return np.int16 if entries < 2**15 else np.int32


def count_indices(indices: Array, size: int) -> Array:
    """How often each number below `size` occurs. NumPy widens them to 64 bits first, so it gets a block at a time."""
    step, counts = max(BLOCK, 2 * size), np.zeros(size, np.int64)
    for start in range(0, len(indices), step):
        counts += np.bincount(indices[start : start + step], minlength=size)
    return counts


def gather(values: Array, positions: Array) -> Array:
    """`values[positions]`, for positions that are known to be in range. Arrow neither widens nor checks them."""
    if len(positions) <= _FEW_VALUES:
        return values.take(positions)
    return to_numpy(pc.take(values, positions, boundscheck=False))


def to_numpy(array: pa.Array) -> Array:
    values: Array = array.to_numpy(zero_copy_only=False)
    return values


def to_mask(positions: Array, size: int) -> pa.BooleanArray:
    """A mask that is true at these positions. NumPy packs bits 20 times as fast as Arrow."""
    mask = np.zeros(size, bool)
    mask[positions] = True
    return pa.Array.from_buffers(pa.bool_(), size, [None, pa.py_buffer(np.packbits(mask, bitorder="little"))])


def from_mask(mask: pa.BooleanArray) -> Array:
    """The positions at which a mask without nulls is true. The inverse of `to_mask`."""
    first, skipped = divmod(mask.offset, 8)
    bits = np.frombuffer(mask.buffers()[1] or b"", np.uint8)[first:]
    return np.flatnonzero(np.unpackbits(bits, count=skipped + len(mask), bitorder="little")[skipped:].view(bool))


def unnest(lists: pa.Array) -> tuple[Array, pa.Array]:
    """Split an Arrow list array into its row splits, which start at 0, and its flat values."""
    if pa.types.is_fixed_size_list(lists.type):
        return np.arange(len(lists) + 1) * lists.type.list_size, lists.flatten()
    offsets = to_numpy(lists.offsets).astype(np.int64)
    return offsets - offsets[0], lists.values[offsets[0] : offsets[-1]]


def nest(row_splits: Array, values: Array | pa.Array) -> pa.ListArray:
    """Build an Arrow list array from row splits and flat values. The inverse of `unnest`."""
    return pa.ListArray.from_arrays(pa.array(row_splits, pa.int32()), values)


def list_by_row(columns: list[pa.Array]) -> pa.ListArray:
    """Each row's values in these columns, as a list."""
    count = len(columns[0])
    by_row = np.arange(len(columns) * count).reshape(len(columns), -1).T.ravel()
    return nest(np.arange(count + 1) * len(columns), pa.concat_arrays(columns).take(by_row))


def innermost(lists: pa.Array) -> pa.Array:
    """Of lists of lists, the inner ones. Plain lists stay as they are."""
    return unnest(lists)[1] if pa.types.is_nested(lists.type.value_type) else lists


def spans_to_arrow(spans: Array) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(pa.array(spans.astype(np.int32, copy=False).ravel()), type=SPAN)


def spans_to_numpy(spans: pa.FixedSizeListArray) -> Array:
    return to_numpy(spans.flatten()).reshape(-1, 2)


def take_values(values: pa.Array, positions: Array) -> pa.Array:
    """Take the values at positions that are known to be in range."""
    if values.type == SPAN:  # which NumPy moves several times as fast
        return spans_to_arrow(spans_to_numpy(values).take(positions, axis=0))
    return pc.take(values, positions, boundscheck=False)


def take_rows(row_splits: Array, values: Array, rows: Array) -> tuple[Array, Array]:
    """The row splits and values of these rows. Arrow copies each row as bytes, which spares an index for each value."""
    size = values.itemsize * math.prod(values.shape[1:])
    buffers = [
        None,
        pa.py_buffer(row_splits.astype(np.int64) * size),
        pa.py_buffer(np.ascontiguousarray(values).ravel()),
    ]
    _, edges, data = pa.Array.from_buffers(pa.large_binary(), len(row_splits) - 1, buffers).take(rows).buffers()
    edges = np.frombuffer(edges, np.int64, len(rows) + 1)
    taken = np.frombuffer(data, values.dtype, edges[-1] // values.itemsize)
    return edges // size, taken.reshape(-1, *values.shape[1:])


def row_bytes(column: pa.Array) -> Array:
    """Roughly how much memory each row of a column takes."""
    kind = column.type
    if isinstance(column, pa.ExtensionArray):
        return row_bytes(column.storage)
    if pa.types.is_struct(kind):
        return np.asarray(sum(map(row_bytes, column.flatten()), np.zeros(len(column), np.int64)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        row_splits, values = unnest(column)
        return np.diff(to_row_splits(row_bytes(values))[row_splits])
    if pa.types.is_dictionary(kind):  # as it will be once it is decoded
        return np.append(row_bytes(column.dictionary), 0)[to_numpy(column.indices.fill_null(-1))]
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return to_numpy(pc.binary_length(column).fill_null(0)).astype(np.int64) + 4
    return np.full(len(column), column.nbytes // (len(column) or 1))


def mix(values: Array) -> Array:
    """Scramble uint64 values one to one, so that they look random. This is SplitMix64's finalizer."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    mixed: Array = values ^ (values >> 31)
    return mixed


def partition_of(hashes: Array, partitions: int) -> Array:
    """Assign each uint64 hash to a partition. Each partition is one range of hashes, and the ranges ascend."""
    return (((hashes >> 32) * np.uint64(partitions)) >> 32).astype(np.uint16)
