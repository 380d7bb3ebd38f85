"""Morphemes."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array, bounds_of, distinct_indices, ordinals, to_numpy
from ..strings import code_points
from . import analyzer_pool
from .settings import TokenizerSettings
from .tokens import Tokens
from .words import split_at

_WORDS = re.compile(r"[^\x00-\x1f\x7f-\x9f\s]+")


def split_morphemes(texts: pa.StringArray, offsets: bool, settings: TokenizerSettings) -> Tokens:
    tagged = settings.pos_tags or bool(settings.keep_pos)
    tokens = split_at(analyzer_pool.analyze(texts, settings.analyzer, tagged), "\t")
    forms = without_tags(tokens.dictionary) if tagged else tokens.dictionary
    if offsets:
        tokens = replace(tokens, spans=_locate(texts, replace(tokens, dictionary=forms), settings.analyzer))
    if settings.keep_pos:
        prefixes = "|".join(map(re.escape, settings.keep_pos))
        tokens = tokens.keep(to_numpy(pc.match_substring_regex(tokens.dictionary, f"(?i)/({prefixes})[^/]*$")))
    return tokens.rename(forms) if tagged and not settings.pos_tags else tokens


def without_tags(tokens: pa.StringArray) -> pa.StringArray:
    return pc.list_element(pc.split_pattern(tokens, "/", max_splits=1, reverse=True), 0)


def _locate(texts: pa.StringArray, forms: Tokens, analyzer: str) -> Array:
    if analyzer == "mecab":  # its forms, joined, are the text without its spaces
        bounds, codes = code_points(texts)
        distinct, indices = distinct_indices(codes)
        is_text = np.array([_is_text(code) for code in distinct.tolist()], bool)[indices]
        places = ordinals(np.diff(bounds))[is_text].astype(np.int32)
        edges = bounds_of(to_numpy(pc.utf8_length(forms.dictionary))[forms.indices])
        if edges[-1] == len(places):
            return np.stack([places[edges[:-1]], places[edges[1:] - 1] + 1], axis=1)
    rows = zip(texts.to_pylist(), forms.column().to_pylist(), strict=True)
    return np.array([span for text, row in rows for span in _align(text, row)], np.int32).reshape(-1, 2)


@cache
def _is_text(code: int) -> bool:
    return bool(_WORDS.match(chr(code)))


def _align(text: str, forms: list[str]) -> list[tuple[int, int]]:
    """Spans for an analyzer that restores stems (갔다 -> 가, 았, 다): such forms share the letters they came from."""
    places = [place for word in _WORDS.finditer(text) for place in range(*word.span())]
    letters, bare = "".join(text[place] for place in places), [form.replace(" ", "") for form in forms]
    spans: list[tuple[int, int]] = []
    index = cursor = 0
    while index < len(bare):
        if letters.startswith(bare[index], cursor):
            count, end = 1, cursor + len(bare[index])
        else:
            count, end = _next_agreement(letters, cursor, bare, index)
        first = min(cursor, end - 1)  # a form with no letter of its own shares the one before
        spans += [(places[max(first, 0)], places[max(end, 1) - 1] + 1)] * count
        index, cursor = index + count, end
    return spans


def _next_agreement(letters: str, cursor: int, forms: list[str], index: int) -> tuple[int, int]:
    """The fewest forms and letters to pass over before the two agree again, best over two forms."""
    options = []
    for count in range(1, min(8, len(forms) - index) + 1):
        spelt = sum(map(len, forms[index : index + count]))
        for end in range(cursor, min(cursor + spelt + 1, len(letters)) + 1):
            following = forms[index + count : index + count + 2]
            if letters.startswith(following[0], end) if following else end == len(letters):
                doubt = not letters.startswith("".join(following), end)
                options.append((count + abs(end - cursor - spelt / 2) + 2 * doubt + (end == cursor), count, end))
    return min(options)[1:] if options else (1, min(cursor + len(forms[index]), len(letters)))
