"""Counting tokens. Each count comes with the place where its token was first seen, which breaks ties in ranking."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ..core import Batch, Tokens
from ..core.arrays import BLOCK, Array, partition_of, to_numpy
from ..core.columns import PARTITION
from ..core.strings import dictionary_encode, hash_tokens

# Made of nulls, since making an array of Python's values would import pandas.
NO_COUNTS = pa.record_batch(
    {"token": pa.nulls(0, pa.string()), "count": pa.nulls(0, pa.int64()), "first": pa.nulls(0, pa.int64())}
)

_NEVER = np.iinfo(np.int64).max
_ROWS_MERGED_AT_ONCE = 500_000


def counted_columns(batch: Batch) -> list[str]:
    """The columns whose tokens count towards the vocabulary, one for each text field."""
    fields = batch.text_fields("tokens")
    return [field.counted if field.counted in batch else field.tokens for field in fields]


def count_batch(batch: Batch, splits: tuple[str, ...], partitions: int) -> pa.RecordBatch:
    """Count the tokens of these splits. Gives a row for each: `token`, `count`, `first` and `_partition`."""
    fitted = np.zeros(len(batch), bool)
    for split, rows in batch.by_split():
        fitted |= rows & (split in splits)
    chosen = Batch(batch.rows.select(counted_columns(batch))).select(fitted).rows
    texts = [Tokens.of_column(column) for column in chosen.columns]

    # A token's place is its batch's order in the high bits, plus the number of tokens before it in the batch.
    place_of_row = (batch.order << 32) + np.sum([tokens.row_splits[:-1] for tokens in texts], axis=0)
    parts = []
    for tokens in texts:
        counts, first = _count_and_locate(tokens.indices, len(tokens.dictionary))
        seen = np.flatnonzero(counts)
        first = first[seen]
        row = np.searchsorted(tokens.row_splits, first, "right") - 1 if len(texts) > 1 else np.zeros_like(first)
        places = place_of_row[row] + first - tokens.row_splits[row]
        distinct = tokens.dictionary if len(seen) == len(counts) else tokens.dictionary.take(seen)
        partition = partition_of(hash_tokens(distinct), partitions)
        parts.append(pa.record_batch({"token": distinct, "count": counts[seen], "first": places, PARTITION: partition}))
        place_of_row = place_of_row + tokens.lengths
    return pa.concat_batches(parts)


def _count_and_locate(indices: Array, size: int) -> tuple[Array, Array]:
    """Count each index and find its first position. Works in blocks that fit in the processor's cache."""
    counts, first = np.zeros(size, np.int64), np.full(size, _NEVER)
    step = max(BLOCK, size)
    for start in range(0, len(indices), step):
        block = indices[start : start + step].astype(np.intp)
        counts += np.bincount(block, minlength=size)
        np.minimum.at(first, block, np.arange(start, start + len(block)))
    return counts, first


def merge_counts(partition: int, batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    """Add up counts into one row for each token.

    Batches are merged as they arrive, so memory grows only with the number of distinct tokens.
    """
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        held.append(batch.select(NO_COUNTS.schema.names))
        rows += len(batch)
        if rows > _ROWS_MERGED_AT_ONCE + 2 * len(held[0]):
            held = [_merge(held)]
            rows = len(held[0])
    return _merge(held) if held else NO_COUNTS


def _merge(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    rows = pa.concat_batches(batches)
    indices, tokens = dictionary_encode(rows["token"])
    counts = np.zeros(len(tokens), np.int64)
    np.add.at(counts, indices, to_numpy(rows["count"]))
    first = np.full(len(tokens), _NEVER)
    np.minimum.at(first, indices, to_numpy(rows["first"]))
    return pa.record_batch({"token": tokens, "count": counts, "first": first})
