"""The way back from cleaned text to the original, for offsets."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..batches import optional_column
from ..batches.arrays import SPAN, Array, nest, rows_of, spans_to_arrow, spans_to_numpy, to_numpy, unnest
from ..batches.columns import TextField
from .normalizing import NormalizeSettings, normalize_text, to_normal_form, unusual_rows

_LONGEST_CLUSTER = 32


def trace_origins(originals: pa.StringArray, normalized: pa.StringArray, settings: NormalizeSettings) -> pa.ListArray:
    """The original span of each normalized character; an empty list for a row in which no character moved."""
    rows = np.intersect1d(unusual_rows(originals), np.flatnonzero(to_numpy(pc.not_equal(originals, normalized))))
    spans: list[list[tuple[int, int]]] = [[]] * len(originals)
    for row, text in zip(rows, originals.take(rows).to_pylist(), strict=True):
        if to_normal_form(text, settings.normalize) != text or len(text.lower()) != len(text):
            spans[row] = _trace_text(text, settings)
    return pa.array(spans, pa.list_(SPAN))


def original_offsets(batch: pa.RecordBatch, field: TextField, bounds: Array, spans: Array) -> pa.ListArray:
    """Turn spans in a field's cleaned texts into a column of spans in the records' original texts."""
    if (origins := optional_column(batch, field.origins)) is not None:
        spans = _before_normalizing(spans, np.diff(bounds), origins)
    if (starts := optional_column(batch, field.start)) is not None:
        spans = spans + np.repeat(to_numpy(starts), np.diff(bounds))[:, None]
    return nest(bounds, spans_to_arrow(spans))


def _before_normalizing(spans: Array, lengths: Array, origins: pa.ListArray) -> Array:
    """Move spans in normalized texts to where they were before. Row r has `lengths[r]` of the spans."""
    bounds, traced = unnest(origins)
    if not len(traced):
        return spans
    rows = rows_of(lengths)
    moved = np.flatnonzero(np.diff(bounds)[rows])
    first, last, table = bounds[rows[moved]], bounds[rows[moved] + 1] - 1, spans_to_numpy(traced)
    start, end = first + spans[moved, 0], first + spans[moved, 1]
    result = spans.copy()
    result[moved, 0] = np.where(start > last, table[last, 1], table[np.minimum(start, last), 0])
    result[moved, 1] = np.where(end > start, table[end - 1, 1], result[moved, 0])
    return result


def _trace_text(text: str, settings: NormalizeSettings) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    start = 0
    for end in range(1, len(text) + 1):
        if end == len(text) or _is_apart(text[max(start, end - _LONGEST_CLUSTER) : end], text[end], settings.normalize):
            spans += [(start, end)] * len(normalize_text(text[start:end], settings))
            start = end
    return spans


def _is_apart(before: str, character: str, form: str) -> bool:
    """Whether normalization treats `character` apart from the text before it."""
    if character.isascii() or form == "none":
        return True
    alone = to_normal_form(character, form)
    is_starter = not unicodedata.combining(unicodedata.normalize("NFD", alone)[0])
    return is_starter and to_normal_form(before + character, form) == to_normal_form(before, form) + alone
