"""Reading a split's rows: as a rank's batches, in order or shuffled and from any batch on, or with TensorFlow."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from malmoi.transforms import storage
from malmoi.transforms.core import rebatch
from malmoi.transforms.core.arrays import Array, mix, to_row_splits

_GROUPS_MIXED = 8
"""How many row groups are in memory at once when shuffling. Each has about a million positions at most."""
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Shards:
    """A split's Parquet files, each with its number of rows, and the columns to read."""

    paths: list[str]
    sizes: list[int]
    schema: pa.Schema

    @property
    def rows(self) -> int:
        return sum(self.sizes)

    def read(self, start: int, stop: int) -> Iterator[pa.RecordBatch]:
        """These rows of the split, in order."""
        for shard, first, last in _overlaps(self.sizes, start, stop):
            with storage.open_read(self.paths[shard], in_order=False) as stream:
                file = pq.ParquetFile(stream, pre_buffer=False)
                for group, begin, end in _overlaps(_group_sizes(file), first, last):
                    yield from self._read_group(file, group)[begin:end].to_batches()

    def read_shuffled(self, start: int, stop: int, seed: object, skip: int) -> Iterator[pa.RecordBatch]:
        """These rows of the shuffled split, but for the first `skip`.

        The row groups are put in a new order, and the rows in each. Then the range's groups are mixed a few at a time.
        """
        groups = []
        for path in self.paths:
            with storage.open_read(path, in_order=False) as stream:
                groups += [(path, *each) for each in enumerate(_group_sizes(pq.ParquetFile(stream)))]
        groups = [groups[index] for index in _permutation(len(groups), seed)]
        parts = list(_overlaps([size for _, _, size in groups], start, stop))
        for mixed in (parts[at : at + _GROUPS_MIXED] for at in range(0, len(parts), _GROUPS_MIXED)):
            size = sum(last - first for _, first, last in mixed)
            if skip < size:
                batches = []
                for index, first, last in mixed:
                    path, group, rows = groups[index]
                    with storage.open_read(path, in_order=False) as stream:
                        table = self._read_group(pq.ParquetFile(stream, pre_buffer=False), group)
                    batches += table.take(np.sort(_permutation(rows, seed, index)[first:last])).to_batches()
                held, order = pa.concat_batches(batches), _permutation(size, seed, mixed[0])
                del batches, table
                yield from (held.take(order[at : at + _ROWS_AT_ONCE]) for at in range(skip, size, _ROWS_AT_ONCE))
                del held
            skip = max(skip - size, 0)

    def _read_group(self, file: Any, group: int) -> pa.Table:
        names = self.schema.names
        return file.read_row_group(group, names, use_threads=False).select(names).cast(self.schema)


def load_batches(
    shards: Shards, size: int, rank: int, world_size: int, seed: object | None, skip: int
) -> Iterator[pa.RecordBatch]:
    """One rank's batches. The ranks' parts differ by a row at most, and so their batches could differ by one.

    A rank that would be a batch short cuts one in two. Where that cannot be, it repeats a row.
    """
    start, stop = (shards.rows * edge // world_size for edge in (rank, rank + 1))
    count = -(-shards.rows // (world_size * size))
    if stop - start < count:
        start = min(start, shards.rows - count)
        stop = start + count
    edges = np.minimum(np.arange(count + 1) * size, stop - start)
    if count > 1 and edges[-2] == edges[-1] and size > 1:
        edges[-2] -= 1
    sizes = [last - first for first, last in pairwise(edges[skip:].tolist()) if last > first]
    if sizes:
        done = int(edges[skip])
        rows = shards.read(start + done, stop) if seed is None else shards.read_shuffled(start, stop, seed, done)
        yield from _cut(rebatch(rows, size), sizes)


def _cut(batches: Iterable[pa.RecordBatch], sizes: list[int]) -> Iterator[pa.RecordBatch]:
    """Cut the batches further, to these sizes."""
    remaining = iter(sizes)
    for batch in batches:
        while len(batch):
            size = next(remaining)
            yield batch[:size]
            batch = batch[size:]


def _group_sizes(file: Any) -> list[int]:
    return [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]


def _overlaps(sizes: list[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """For parts of these sizes laid end to end: each that the range touches, with the range inside it."""
    for index, (first, last) in enumerate(pairwise(to_row_splits(np.array(sizes, np.int64)).tolist())):
        if max(start, first) < min(stop, last):
            yield index, max(start, first) - first, min(stop, last) - first


def _permutation(count: int, *seed: object) -> Array:
    """By a hash, since NumPy's generators may change between its releases."""
    key = np.frombuffer(hashlib.sha256(str(seed).encode()).digest()[:8], "<u8")
    return np.argsort(mix(mix(np.arange(count, dtype=np.uint64)) ^ key))


def feature_spec(schema: pa.Schema, missing_value: Callable[[str], int]) -> dict[str, Any]:
    """`missing_value` gives, by its name, what an integer feature has where it has no value."""
    features = (feature for field in schema for feature in _features(field.name, field.type, []))
    return {name: _feature(kind, shape, missing_value(name)) for name, kind, shape in features}


def _features(
    name: str, kind: pa.DataType, shape: list[int] | None
) -> Iterator[tuple[str, pa.DataType, list[int] | None]]:
    """The name, type and shape of each feature of one column. `shape` is None once any list is ragged."""
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _features(f"{name}.{field.name}", field.type, shape)
    elif pa.types.is_nested(kind):
        is_fixed = shape is not None and pa.types.is_fixed_size_list(kind)
        yield from _features(name, kind.value_type, [*(shape or []), kind.list_size] if is_fixed else None)
    else:
        yield name, kind, shape


def _feature(kind: pa.DataType, shape: list[int] | None, missing_integer: int) -> Any:
    import tensorflow as tf

    missing: object
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        dtype, missing = tf.int64, missing_integer
    elif pa.types.is_floating(kind):
        dtype, missing = tf.float32, float("nan")
    else:
        dtype, missing = tf.string, ""
    if shape is None:
        return tf.io.RaggedFeature(dtype)
    return tf.io.FixedLenFeature(shape, dtype, None if shape else missing)
