"""Packing documents into full rows.

The documents first become a stream: a batch with one row for each token, so that any range of tokens is a slice.
Those that must stay whole are instead fitted into rows as into bins.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ..core import with_columns
from ..core.arrays import Array, from_mask, nest, ordinals, run_starts, to_mask, to_numpy, to_row_splits, unnest
from ..core.columns import (
    ATTENTION_MASK,
    DOCUMENT_IDS,
    IGNORED,
    LABELS,
    POSITION_IDS,
    RECORD,
    SEQ_LENGTHS,
    STARTS_DOCUMENT,
    Column,
)


def to_stream(documents: pa.RecordBatch, columns: Iterable[Column]) -> pa.RecordBatch:
    """Join arranged documents into a stream of tokens. Only the columns with a value for each token go along."""
    row_splits = unnest(documents["input_ids"])[0]
    names = [column.name for column in columns if column.is_per_token and column.name in documents.schema.names]
    stream = {name: unnest(documents[name])[1] for name in names}
    stream[STARTS_DOCUMENT] = to_mask(row_splits[:-1][np.diff(row_splits) > 0], int(row_splits[-1]))
    return pa.record_batch(stream)


def to_rows(stream: pa.RecordBatch, length: int, first_row: int = 0) -> pa.RecordBatch:
    """Cut a stream of tokens into rows of `length`, and add `document_ids`, which count from 0 in each row."""
    row_splits = np.append(np.arange(0, len(stream), length), len(stream))
    # Each stretch between two edges is one document's part of one row.
    edges = np.sort(np.append(row_splits, from_mask(stream[STARTS_DOCUMENT])))  # `union1d` would hash them
    edges = edges[run_starts(edges)]
    documents = ordinals(np.diff(np.searchsorted(edges, row_splits))).astype(np.int32)
    rows = {name: nest(row_splits, stream[name]) for name in stream.schema.names if name != STARTS_DOCUMENT}
    rows[DOCUMENT_IDS.name] = nest(row_splits, np.repeat(documents, np.diff(edges)))
    return pa.record_batch(rows | {RECORD: first_row + np.arange(len(row_splits) - 1)})


def pack_whole(documents: pa.RecordBatch, length: int, columns: Iterable[Column], first_row: int = 0) -> pa.RecordBatch:
    """Fit documents of at most `length` tokens into few rows, and add `document_ids` and `position_ids`."""
    lengths = np.diff(unnest(documents["input_ids"])[0])
    bins = _best_fit(lengths, length)
    order = np.argsort(bins, kind="stable")
    sizes, lengths = np.bincount(bins), lengths[order]
    row_splits = to_row_splits(lengths)[to_row_splits(sizes)]
    names = [column.name for column in columns if column.is_per_token and column.name in documents.schema.names]
    rows = {name: nest(row_splits, unnest(documents[name].take(order))[1]) for name in names}
    rows[DOCUMENT_IDS.name] = nest(row_splits, np.repeat(ordinals(sizes), lengths).astype(np.int32))
    rows[POSITION_IDS.name] = nest(row_splits, ordinals(lengths).astype(np.int32))
    return pa.record_batch(rows | {RECORD: first_row + np.arange(len(sizes))})


def keep_documents_apart(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Give packed, padded rows the columns with which trainers let no document see or predict another.

    transformers goes by `position_ids`, but only where there is no `attention_mask`, and TRL by `seq_lengths`.
    """
    row_splits, documents = unnest(rows[DOCUMENT_IDS.name])
    is_first = run_starts(to_numpy(documents))
    is_first[row_splits[:-1]] = True
    firsts = np.flatnonzero(is_first)
    lengths = np.diff(firsts, append=len(is_first)).astype(np.int32)
    labels = np.where(is_first, np.int32(IGNORED), to_numpy(unnest(rows[LABELS.name])[1]))

    def like_ids(values: Array) -> pa.Array:
        return nest(row_splits, values).cast(rows[DOCUMENT_IDS.name].type)

    columns = {
        LABELS.name: like_ids(labels),
        POSITION_IDS.name: like_ids(ordinals(lengths).astype(np.int32)),
        SEQ_LENGTHS.name: nest(np.searchsorted(firsts, row_splits), lengths),
        ATTENTION_MASK.name: None,
    }
    return with_columns(rows, columns)


def _best_fit(lengths: Array, space: int) -> Array:
    """Each document's row. The longest go first, each into the fullest row that holds it; rows follow their first."""
    bins = np.zeros(len(lengths), np.int64)
    open_rows: list[tuple[int, int]] = []  # each as the space that is left, and its number
    count = 0
    order = np.argsort(-lengths, kind="stable")
    for document, length in zip(order.tolist(), lengths[order].tolist(), strict=True):
        if (place := bisect_left(open_rows, (length, 0))) < len(open_rows):
            left, row = open_rows.pop(place)
        else:
            left, row, count = space, count, count + 1
        bins[document] = row
        if left > length:
            insort(open_rows, (left - length, row))
    firsts = np.unique(bins, return_index=True)[1]
    return np.asarray(np.argsort(np.argsort(firsts))[bins])
