"""WordPiece in two halves: text -> BERT's words, which can be counted; and words -> pieces, given a vocabulary."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array, bounds_of, distinct_indices, ranges, rows_of
from ..strings import code_points
from .bert import BertRules, split_bert_words
from .settings import TokenizerSettings
from .tokens import Tokens
from .trie import UNKNOWN, Trie
from .words import split_at

LONGEST_WORD = 100
INSIDE_WORD = " "
"""Starts a counted morpheme that goes on from another, so that training learns it with the prefix."""


def rules_of(settings: TokenizerSettings) -> BertRules:
    return BertRules(settings.clean_text, settings.handle_chinese_chars, settings.strip_accents, settings.lowercase)


def split_into_words(texts: pa.StringArray, offsets: bool, rules: BertRules) -> Tokens:
    """The first half. It gives no spans, as the pieces are not known yet: see `character_spans`."""
    runs = split_at(texts, " ")
    words = split_bert_words(runs.dictionary, rules, offsets=False)
    return runs.refine(Tokens.of_strings(words.bounds, words.strings()))


def character_spans(texts: pa.StringArray, rules: BertRules) -> tuple[Array, Array]:
    """The span of each character of the texts' words, from which the pieces' follow; and the rows' bounds in them."""
    words = split_bert_words(texts, rules, offsets=True)
    lengths = words.ends - words.starts
    positions = ranges(words.starts, lengths)
    spans = words.spans(positions, positions + 1)
    assert spans is not None
    return bounds_of(lengths)[words.bounds], spans


def mark_morphemes(morphemes: Tokens, rules: BertRules) -> Tokens:
    """Morphemes with spans -> the words to train on: BERT's, cut again at the morphemes' edges."""
    assert morphemes.spans is not None
    words = split_bert_words(morphemes.dictionary, rules, offsets=False)
    inner = Tokens.of_strings(words.bounds, words.strings())
    # A morpheme continues a word if BERT would not part the last character before it from its own first one.
    opens, closes = (_joins(morphemes.dictionary, rules, at_start) for at_start in (True, False))
    touches = (morphemes.spans[1:, 0] == morphemes.spans[:-1, 1]) & (np.diff(rows_of(morphemes.lengths)) == 0)
    continues = np.append(False, touches & opens[morphemes.indices[1:]] & closes[morphemes.indices[:-1]])

    split = inner.take(morphemes.indices)
    indices = split.indices.copy()
    indices[split.bounds[:-1][continues[: len(morphemes.indices)] & (split.lengths > 0)]] += len(inner.dictionary)
    marked = pc.binary_join_element_wise(INSIDE_WORD, inner.dictionary, "")
    return Tokens(split.bounds[morphemes.bounds], indices, pa.concat_arrays([inner.dictionary, marked]))


def _joins(strings: pa.StringArray, rules: BertRules, at_start: bool) -> Array:
    beside_letter = pc.binary_join_element_wise(*(("a", strings) if at_start else (strings, "a")), "")
    alone, together = (split_bert_words(each, rules, offsets=False) for each in (strings, beside_letter))
    return np.asarray(np.diff(alone.bounds) == np.diff(together.bounds))


@dataclass(frozen=True)
class WordPiece:
    """A vocabulary of pieces, by id."""

    pieces: pa.StringArray
    unknown_id: int
    trie: Trie

    @classmethod
    def build(cls, pieces: pa.StringArray, unknown_id: int, prefix: str, longest: int = LONGEST_WORD) -> "WordPiece":
        return cls(pieces, unknown_id, Trie(pieces, prefix, longest))

    def split_texts(self, texts: pa.StringArray, offsets: bool, rules: BertRules) -> Tokens:
        """Both halves at once. Each distinct run of text between spaces is worked on once."""
        runs = split_at(texts, " ", offsets)
        words = split_bert_words(runs.dictionary, rules, offsets)
        bounds, ids, starts, ends = self.trie.split(words.codes, words.starts, words.ends)
        return runs.refine(self._tokens(bounds[words.bounds], ids, words.spans(starts, ends)))

    def split_words(self, words: Tokens, characters: Array | None) -> Tokens:
        """The second half. `characters` are the spans of the words' characters, if offsets are wanted."""
        edges, codes = code_points(words.dictionary)
        bounds, ids, starts, ends = self.trie.split(codes, edges[:-1], edges[1:])
        parts = self._tokens(bounds, ids, None)
        pieces = words.refine(parts)
        if characters is None:
            return pieces
        sizes = replace(parts, indices=ends - starts).take(words.indices).indices
        last = np.cumsum(sizes) - 1
        return replace(pieces, spans=np.stack([characters[last - sizes + 1, 0], characters[last, 1]], axis=1))

    def _tokens(self, bounds: Array, ids: Array, spans: Array | None) -> Tokens:
        used, indices = distinct_indices(np.where(ids == UNKNOWN, self.unknown_id, ids))
        return Tokens(bounds, indices, self.pieces.take(used), spans)
