"""The way back from cleaned text to the original, for offsets."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import SPAN, Array, rows_of, spans_to_numpy, to_numpy, unnest
from .normalizing import fold_text, normalize_text, unusual_rows
from .settings import CleanSettings

_LONGEST_CLUSTER = 32


def trace(originals: pa.StringArray, folded: pa.StringArray, settings: CleanSettings) -> pa.ListArray:
    """The original span of each folded character; an empty list for a row in which no character moved."""
    rows = np.intersect1d(unusual_rows(originals), np.flatnonzero(to_numpy(pc.not_equal(originals, folded))))
    spans: list[list[tuple[int, int]]] = [[]] * len(originals)
    for row, text in zip(rows, originals.take(rows).to_pylist(), strict=True):
        if normalize_text(text, settings.normalize) != text or len(text.lower()) != len(text):
            spans[row] = _trace_text(text, settings)
    return pa.array(spans, pa.list_(SPAN))


def to_original(spans: Array, lengths: Array, origins: pa.ListArray) -> Array:
    """Spans in the cleaned rows, `lengths` of them a row -> spans in the original rows."""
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


def _trace_text(text: str, settings: CleanSettings) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    start = 0
    for end in range(1, len(text) + 1):
        if end == len(text) or _parts(text[max(start, end - _LONGEST_CLUSTER) : end], text[end], settings.normalize):
            spans += [(start, end)] * len(fold_text(text[start:end], settings))
            start = end
    return spans


def _parts(before: str, character: str, form: str) -> bool:
    """Whether normalization treats `character` apart from the text before it."""
    if character.isascii() or form == "none":
        return True
    alone = normalize_text(character, form)
    is_starter = not unicodedata.combining(unicodedata.normalize("NFD", alone)[0])
    return is_starter and normalize_text(before + character, form) == normalize_text(before, form) + alone
