"""Reading a record's words, as spans of its text, and a tag for each. With spans, each character is a word."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core import Tokens
from ...core.arrays import Array, nest, ranges, spans_to_arrow, to_numpy, to_row_splits, unnest
from ...core.columns import LABEL, TEXT, TOKEN_SEPARATOR, WORDS
from ...tokenizers.splitting import respell, split_words
from ..cells import parse_list, to_class_names, usual_key

WORD_SPANS, IS_BLANK = "_word_spans", "_word_is_blank"
"""Each word's start and end in the text, and whether it is only white space."""
_SPAN_TEXT_KEYS = ("text", "form", "word", "mention", "surface")


def read_words(columns: dict[str, pa.Array], join: str | None, has_spans: bool) -> None:
    """Add the words' columns. Words are those that were given, or else characters or runs between white space."""
    texts = columns[TEXT.text].fill_null("")
    is_given = to_numpy(columns.get(TEXT.is_split, pa.nulls(len(texts), pa.bool_())).fill_null(False))
    given = texts
    if WORDS in columns:
        given, is_given = columns.pop(WORDS), np.ones(len(texts), bool)
    if has_spans:
        texts, is_given = _joined_texts(columns, join), np.zeros(len(texts), bool)
    rest = texts.filter(~is_given)
    found = respell(rest, str, True).tokens() if has_spans or join == "" else split_words(rest, True)
    parts = _columns(found), _columns(_given_words(given.filter(is_given), 1 if join is None else len(join)))
    order = np.argsort(np.argsort(is_given, kind="stable"))
    for name, pair in zip((WORD_SPANS, IS_BLANK), zip(*parts, strict=True), strict=True):
        columns[name] = pa.concat_arrays(pair).take(order)


def _joined_texts(columns: dict[str, pa.Array], join: str | None) -> pa.StringArray:
    """The texts whose characters spans count: those that were given as lists, as they will be joined."""
    texts = columns[TEXT.text].fill_null("")
    joined = pc.replace_substring(texts, TOKEN_SEPARATOR, " " if join is None else join)
    return pc.if_else(columns[TEXT.is_split].fill_null(False), joined, texts) if TEXT.is_split in columns else texts


def _given_words(texts: pa.StringArray, gap: int) -> Tokens:
    row_splits, words = unnest(pc.split_pattern(texts, TOKEN_SEPARATOR))
    sizes = to_numpy(pc.utf8_length(words))
    places = to_row_splits(sizes + gap)
    starts = places[:-1] - np.repeat(places[row_splits[:-1]], np.diff(row_splits))
    has_words = to_numpy(pc.binary_length(texts)) > 0  # an empty list has no word, not an empty one
    lengths = np.diff(row_splits) * has_words
    kept = ranges(row_splits[:-1], lengths)
    return Tokens(to_row_splits(lengths), kept, words, np.stack([starts, starts + sizes], axis=1).take(kept, axis=0))


def _columns(words: Tokens) -> tuple[pa.Array, pa.Array]:
    assert words.spans is not None
    is_blank = to_numpy(pc.equal(pc.utf8_trim_whitespace(words.dictionary), ""))
    return nest(words.row_splits, spans_to_arrow(words.spans)), nest(words.row_splits, is_blank[words.indices])


def read_tags(
    columns: dict[str, pa.Array], join: str | None, has_spans: bool, names: Sequence[str] | None
) -> dict[int, str]:
    """Turn the label cells into lists with a tag for each word. Returns the rows to reject, each with the reason."""
    row_splits, flags = unnest(columns[IS_BLANK])
    counts, is_blank = np.diff(row_splits).tolist(), to_numpy(flags)
    cells = columns[LABEL].to_pylist() if LABEL in columns else [None] * len(counts)
    known = set(names or ())
    texts = _joined_texts(columns, join) if has_spans else columns[TEXT.text]
    rows: list[list[str] | None] = []
    reasons = {}
    for row, (cell, count) in enumerate(zip(cells, counts, strict=True)):
        try:
            if cell is None:
                tags = None
            elif has_spans:
                tags = _tags_of_spans(cell, texts[row].as_py(), is_blank[row_splits[row] : row_splits[row + 1]], known)
            else:
                listed = parse_list(cell)
                tags = to_class_names(cell.split() if listed is None else listed, names, known) or None
                if tags and len(tags) != count:
                    raise ValueError(f"has {len(tags)} tags for {count} words")
        except ValueError as error:
            reasons[row], tags = str(error), None
        rows.append(tags)
    columns[LABEL] = pa.array(rows, pa.list_(pa.string()))
    return reasons


def _tags_of_spans(cell: str, text: str, is_blank: Array, known: set[str]) -> list[str]:
    """A tag for each character. White space at a span's ends is left out, as no token would start on it."""
    length = len(is_blank)
    spans = parse_list(cell) if cell.strip() else []
    if spans is None:
        raise ValueError("its spans are not a list")
    tags, done = ["O"] * length, 0
    for start, end, label in sorted(_as_span(span, text) for span in spans):
        if not 0 <= start < end <= length:
            raise ValueError(f"its span {start} to {end} is empty or lies outside the text of {length} characters")
        if start < done:
            raise ValueError(f"its span {start} to {end} overlaps another")
        if len(filled := start + np.flatnonzero(~is_blank[start:end])):
            start, end = int(filled[0]), int(filled[-1]) + 1
        begin, inside = (f"{label}-{place}" if f"{label}-B" in known else f"{place}-{label}" for place in "BI")
        tags[start:end], done = [begin, *[inside] * (end - start - 1)], end
    if known and (strays := set(tags) - known):
        raise ValueError(f"its label {min(strays)!r} is not in input.label_names")
    return tags


def _as_span(span: Any, text: str) -> tuple[int, int, str]:
    """Also as doccano and spaCy write it, [start, end, label], and with the national corpus's `begin`."""
    parts: Sequence[Any] = span if isinstance(span, list) else ()
    if isinstance(span, dict):
        span = {usual_key(key): value for key, value in span.items() if value is not None}
        parts = span.get("start", span.get("begin")), span.get("end"), span.get("label")
    if (
        len(parts) != 3
        or {type(parts[0]), type(parts[1])} != {int}
        or not isinstance(parts[2], str | int)
        or parts[2] == ""
    ):
        raise ValueError("each of its spans needs a whole start and end, and a label")
    start, end, label = parts
    for stated in (span.get(key) for key in _SPAN_TEXT_KEYS) if isinstance(span, dict) else ():
        if isinstance(stated, str) and _plain(stated) != _plain(text[start:end]):
            raise ValueError(
                f"its span {start} to {end} says {stated!r}, where the text has {text[start:end]!r}; offsets must "
                "count characters, not bytes or UTF-16 units, with the end exclusive"
            )
    return start, end, str(label)


def _plain(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).split()
