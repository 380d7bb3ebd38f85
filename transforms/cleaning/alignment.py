"""The way back from cleaned text to the original, for offsets.

A text's *origins* are the original span of each of its characters; or an empty list, if no character has moved.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ..core import Batch
from ..core.arrays import Array, nest, ranges, rows_of, spans_to_arrow, spans_to_numpy, to_numpy, to_row_splits, unnest
from ..core.columns import TextField

Stretch = tuple[int, int, int | None]
"""A start and an end in a text, and how many characters take their place. With None they stay as they are."""


def retrace(
    texts: pa.StringArray, origins: pa.ListArray | None, rows: Array, stretches: Iterable[list[Stretch]]
) -> pa.ListArray:
    """The origins of the texts' characters, once each of these rows is made anew of some stretches of itself."""
    listed = [np.array([(a, b, -1 if size is None else size) for a, b, size in each], np.int64) for each in stretches]
    if origins is None:
        origins = nest(np.zeros(len(texts) + 1, np.int64), spans_to_arrow(np.empty((0, 2))))
    if not listed:
        return origins
    starts, ends, sizes = np.concatenate(listed).T
    is_copy = sizes < 0
    sizes = np.where(is_copy, ends - starts, sizes)
    spans = np.repeat(np.stack([starts, ends], axis=1), sizes, axis=0)
    copied = np.repeat(is_copy, sizes)
    spans[copied] = ranges(starts[is_copy], sizes[is_copy])[:, None] + np.arange(2)

    row_splits = to_row_splits(sizes)[to_row_splits(np.array(list(map(len, listed))))]
    traced = nest(row_splits, spans_to_arrow(_in_original(spans, np.diff(row_splits), origins.take(rows))))
    places = np.arange(len(texts))
    places[rows] = len(texts) + np.arange(len(rows))
    return pa.concat_arrays([origins, traced]).take(places)


def original_offsets(batch: Batch, field: TextField, row_splits: Array, spans: Array) -> pa.ListArray:
    """Turn spans in a field's cleaned texts into a column of spans in the records' original texts."""
    if (origins := batch.get(field.origins)) is not None:
        spans = _in_original(spans, np.diff(row_splits), origins)
    if (starts := batch.get(field.start)) is not None:
        spans = spans + np.repeat(to_numpy(starts), np.diff(row_splits))[:, None]
    return nest(row_splits, spans_to_arrow(spans))


def _in_original(spans: Array, lengths: Array, origins: pa.ListArray) -> Array:
    """Move spans in cleaned texts to where they were before. Row r has `lengths[r]` of the spans."""
    row_splits, traced = unnest(origins)
    if not len(traced):
        return spans
    rows = rows_of(lengths)
    moved = np.flatnonzero(np.diff(row_splits)[rows])
    first, last, table = row_splits[rows[moved]], row_splits[rows[moved] + 1] - 1, spans_to_numpy(traced)
    start, end = first + spans[moved, 0], first + spans[moved, 1]
    result = spans.copy()
    result[moved, 0] = np.where(start > last, table[last, 1], table[np.minimum(start, last), 0])
    result[moved, 1] = np.maximum(np.where(end > start, table[end - 1, 1], 0), result[moved, 0])
    return result
