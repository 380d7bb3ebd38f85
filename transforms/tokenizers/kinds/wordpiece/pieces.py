"""WordPiece's two steps as array work: cutting text into BERT's words, and words into a vocabulary's pieces."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import PreTokenizedString, Regex
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from ....core import Tokens
from ....core.arrays import Array, ordinals, ranges, run_starts, to_numpy, to_row_splits
from ....core.strings import code_points, from_code_points
from ...splitting import respell, split_at
from ...trie import UNKNOWN, Trie

_LETTER, _PUNCTUATION, _SPACE = range(3)
INSIDE_WORD = " "
"""Put before a morpheme that does not start its word, so that training learns it with the prefix, such as `##`."""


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

    row_splits: Array
    starts: Array
    ends: Array
    codes: Array
    sources: Array | None

    def strings(self) -> pa.StringArray:
        lengths = self.ends - self.starts
        return from_code_points(to_row_splits(lengths), self.codes[ranges(self.starts, lengths)])

    def spans(self, starts: Array, ends: Array) -> Array | None:
        """Turn ranges of `codes` into the spans of the original text that they came from."""
        return None if self.sources is None else np.stack([self.sources[starts], self.sources[ends - 1] + 1], axis=1)


def split_bert_words(texts: pa.StringArray, rules: BertRules, offsets: bool) -> BertWords:
    """Normalize the texts, and cut them into words at white space and punctuation, as BERT does."""
    spelling = respell(texts, _speller(rules), offsets)
    codes = np.array(list(map(ord, spelling.alphabet)), np.uint32).take(spelling.indices)
    if rules.strip_accents:
        is_mark = np.array(list(map(unicodedata.combining, spelling.alphabet)), bool).take(spelling.indices)
        for row in np.unique(np.searchsorted(spelling.row_splits, np.flatnonzero(is_mark), "right") - 1):
            place = slice(*spelling.row_splits[row : row + 2])
            codes[place], sources = _normalize_whole(texts[row].as_py(), rules)
            if spelling.sources is not None:
                spelling.sources[place] = sources
    classes = np.array(list(map(_class_of, spelling.alphabet)), np.uint8).take(spelling.indices)
    is_edge = np.ones(len(codes) + 1, bool)
    is_edge[1:-1] = (classes[1:] | classes[:-1]) != _LETTER
    is_edge[spelling.row_splits] = True
    edges = np.flatnonzero(is_edge)
    starts_word = is_edge[:-1] & (classes != _SPACE)
    words = np.flatnonzero(starts_word.take(edges[:-1]))
    row_splits = to_row_splits(starts_word).take(spelling.row_splits)
    return BertWords(row_splits, edges.take(words), edges[1:].take(words), codes, spelling.sources)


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


def split_into_words(texts: pa.StringArray, rules: BertRules) -> Tokens:
    """Cut texts into BERT's words. It gives no spans, as the pieces are not known yet: see `character_spans`."""
    runs = split_at(texts, " ")
    words = split_bert_words(runs.dictionary, rules, offsets=False)
    return runs.refine(Tokens.of_strings(words.row_splits, words.strings()))


def character_spans(texts: pa.StringArray, rules: BertRules, kept: Array | bool) -> tuple[Array, Array]:
    """Find the span of each character of the `kept` words. Returns the row splits and the spans.

    `PieceMatcher.split_words` later joins these into the spans of the pieces.
    """
    words = split_bert_words(texts, rules, offsets=True)
    lengths = (words.ends - words.starts) * kept
    positions = ranges(words.starts, lengths)
    spans = words.spans(positions, positions + 1)
    assert spans is not None
    return to_row_splits(lengths)[words.row_splits], spans


def cut_at_morphemes(texts: pa.StringArray, morphemes: Tokens, rules: BertRules) -> Tokens:
    """Make the words to train on: BERT's words, cut again wherever a morpheme starts.

    Only the morphemes' spans are used. Their forms can be restored stems, which no text would ever match.
    """
    words = split_bert_words(texts, rules, offsets=True)
    assert morphemes.spans is not None and words.sources is not None
    rows = to_row_splits(to_numpy(pc.utf8_length(texts)))
    starts_morpheme = np.zeros(rows[-1], bool)
    starts_morpheme[morphemes.spans[:, 0] + np.repeat(rows[:-1], morphemes.lengths)] = True

    lengths = words.ends - words.starts
    positions, row_splits = ranges(words.starts, lengths), to_row_splits(lengths)[words.row_splits]
    sources = words.sources[positions] + np.repeat(rows[:-1], np.diff(row_splits))
    starts_word = ordinals(lengths) == 0
    is_inner_cut = starts_morpheme[sources] & run_starts(sources) & ~starts_word
    starts = np.flatnonzero(starts_word | is_inner_cut)
    parts = from_code_points(np.append(starts, len(positions)), words.codes[positions])
    marks = pc.if_else(pa.array(is_inner_cut[starts]), INSIDE_WORD, "")
    return Tokens.of_strings(np.searchsorted(starts, row_splits), pc.binary_join_element_wise(marks, parts, ""))


@dataclass(frozen=True)
class PieceMatcher:
    """Cuts words into a vocabulary's `pieces`, which are listed by id."""

    pieces: pa.StringArray
    unknown_id: int
    trie: Trie

    def split_texts(self, texts: pa.StringArray, offsets: bool, rules: BertRules) -> Tokens:
        """Cut texts straight into pieces. Each distinct run of text between spaces is worked on once."""
        runs = split_at(texts, " ", offsets)
        words = split_bert_words(runs.dictionary, rules, offsets)
        row_splits, ids, starts, ends = self.trie.split(words.codes, words.starts, words.ends)
        return runs.refine(self._tokens(row_splits[words.row_splits], ids, words.spans(starts, ends)))

    def split_words(self, words: Tokens, characters: Array | None) -> Tokens:
        """Cut words into pieces. `characters` are the spans of the words' characters, if offsets are wanted."""
        edges, codes = code_points(words.dictionary)
        row_splits, ids, starts, ends = self.trie.split(codes, edges[:-1], edges[1:])
        parts = self._tokens(row_splits, ids, None)
        pieces = words.refine(parts)
        if characters is None:
            return pieces
        sizes = replace(parts, indices=ends - starts).take(words.indices).indices
        last = np.cumsum(sizes) - 1
        return replace(pieces, spans=np.stack([characters[last - sizes + 1, 0], characters[last, 1]], axis=1))

    def _tokens(self, row_splits: Array, ids: Array, spans: Array | None) -> Tokens:
        return Tokens(row_splits, np.where(ids == UNKNOWN, self.unknown_id, ids), self.pieces, spans).compact()
