"""BERT's normalizer and pre-tokenizer as array work, with the character classes of the tokenizers library itself."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
from tokenizers import PreTokenizedString, Regex
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from ....core.arrays import Array, bounds_of, ranges
from ....core.strings import from_code_points
from ...splitting import respell

_LETTER, _PUNCTUATION, _SPACE = range(3)


@dataclass(frozen=True)
class BertRules:
    """`BertNormalizer`'s arguments."""

    clean_text: bool
    handle_chinese_chars: bool
    strip_accents: bool
    lowercase: bool


@dataclass(frozen=True)
class BertWords:
    """Normalized texts, cut into words.

    Word w is the code points `codes[starts[w]:ends[w]]`, and row r has the words `bounds[r]:bounds[r + 1]`. `sources`,
    if asked for, holds the position in the original text that each code point came from.
    """

    bounds: Array
    starts: Array
    ends: Array
    codes: Array
    sources: Array | None

    def strings(self) -> pa.StringArray:
        lengths = self.ends - self.starts
        return from_code_points(bounds_of(lengths), self.codes[ranges(self.starts, lengths)])

    def spans(self, starts: Array, ends: Array) -> Array | None:
        """Turn ranges of `codes` into the spans of the original text that they came from."""
        return None if self.sources is None else np.stack([self.sources[starts], self.sources[ends - 1] + 1], axis=1)


def split_bert_words(texts: pa.StringArray, rules: BertRules, offsets: bool) -> BertWords:
    """Normalize the texts, and cut them into words at white space and punctuation, as BERT does."""
    spelling = respell(texts, _speller(rules), offsets)
    codes = np.array(list(map(ord, spelling.alphabet)), np.uint32).take(spelling.indices)
    if rules.strip_accents:
        is_mark = np.array(list(map(unicodedata.combining, spelling.alphabet)), bool).take(spelling.indices)
        for row in np.unique(np.searchsorted(spelling.bounds, np.flatnonzero(is_mark), "right") - 1):
            place = slice(*spelling.bounds[row : row + 2])
            codes[place], sources = _normalize_whole(texts[row].as_py(), rules)
            if spelling.sources is not None:
                spelling.sources[place] = sources
    classes = np.array(list(map(_class_of, spelling.alphabet)), np.uint8).take(spelling.indices)
    is_edge = np.ones(len(codes) + 1, bool)
    is_edge[1:-1] = (classes[1:] | classes[:-1]) != _LETTER
    is_edge[spelling.bounds] = True
    edges = np.flatnonzero(is_edge)
    words = np.flatnonzero(classes[edges[:-1]] != _SPACE)
    starts = edges[words]
    return BertWords(np.searchsorted(starts, spelling.bounds), starts, edges[words + 1], codes, spelling.sources)


def _normalize_whole(text: str, rules: BertRules) -> tuple[list[int], list[int]]:
    """Normalize one text with the library itself. Returns the code points, and the position that each came from.

    This is for the rare text in which a combining mark is left after accents are stripped. Decomposition reorders
    neighbouring marks, so such a text cannot be normalized one character at a time.
    """
    string = PreTokenizedString(text)
    string.normalize(_normalizer(rules).normalize)
    string.split(lambda _, part: part.split(Regex(r"[\s\S]"), "isolated"))
    splits = string.get_splits()
    return [ord(character) for character, _, _ in splits], [start for _, (start, _), _ in splits]


@cache
def _normalizer(rules: BertRules) -> BertNormalizer:
    return BertNormalizer(**vars(rules))


@cache
def _speller(rules: BertRules) -> Callable[[str], str]:
    return cache(_normalizer(rules).normalize_str)


@cache
def _class_of(character: str) -> int:
    """Classify a character by how many parts BERT's pre-tokenizer makes of it between two letters."""
    return {1: _LETTER, 2: _SPACE, 3: _PUNCTUATION}[len(BertPreTokenizer().pre_tokenize_str(f"a{character}a"))]
