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
from .stems import WORDS, align
from .tokens import Tokens
from .words import split_at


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
    return np.array([span for text, row in rows for span in align(text, row)], np.int32).reshape(-1, 2)


@cache
def _is_text(code: int) -> bool:
    return bool(WORDS.match(chr(code)))
