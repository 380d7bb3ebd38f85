"""WordPiece's two steps: cutting text into BERT's words, which are counted, and words into a vocabulary's pieces."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....core import Tokens
from ....core.arrays import Array, bounds_of, ordinals, ranges, run_starts, to_numpy
from ....core.strings import code_points, from_code_points
from ...splitting import split_at
from ...trie import UNKNOWN, Trie
from .bert import BertRules, split_bert_words

INSIDE_WORD = " "
"""Put before a morpheme that does not start its word, so that training learns it with the prefix, such as `##`."""


def split_into_words(texts: pa.StringArray, rules: BertRules) -> Tokens:
    """Cut texts into BERT's words. It gives no spans, as the pieces are not known yet: see `character_spans`."""
    runs = split_at(texts, " ")
    words = split_bert_words(runs.dictionary, rules, offsets=False)
    return runs.refine(Tokens.of_strings(words.bounds, words.strings()))


def character_spans(texts: pa.StringArray, rules: BertRules, kept: Array | bool) -> tuple[Array, Array]:
    """Find the span of each character of the `kept` words. Returns the rows' bounds and the spans.

    `PieceMatcher.split_words` later joins these into the spans of the pieces.
    """
    words = split_bert_words(texts, rules, offsets=True)
    lengths = (words.ends - words.starts) * kept
    positions = ranges(words.starts, lengths)
    spans = words.spans(positions, positions + 1)
    assert spans is not None
    return bounds_of(lengths)[words.bounds], spans


def cut_at_morphemes(texts: pa.StringArray, morphemes: Tokens, rules: BertRules) -> Tokens:
    """Make the words to train on: BERT's words, cut again wherever a morpheme starts.

    Only the morphemes' spans are used. Their forms can be restored stems, which no text would ever match.
    """
    words = split_bert_words(texts, rules, offsets=True)
    assert morphemes.spans is not None and words.sources is not None
    rows = bounds_of(to_numpy(pc.utf8_length(texts)))
    starts_morpheme = np.zeros(rows[-1], bool)
    starts_morpheme[morphemes.spans[:, 0] + np.repeat(rows[:-1], morphemes.lengths)] = True

    lengths = words.ends - words.starts
    positions, bounds = ranges(words.starts, lengths), bounds_of(lengths)[words.bounds]
    sources = words.sources[positions] + np.repeat(rows[:-1], np.diff(bounds))
    starts_word = ordinals(lengths) == 0
    is_inner_cut = starts_morpheme[sources] & run_starts(sources) & ~starts_word
    starts = np.flatnonzero(starts_word | is_inner_cut)
    parts = from_code_points(np.append(starts, len(positions)), words.codes[positions])
    marks = pc.if_else(pa.array(is_inner_cut[starts]), INSIDE_WORD, "")
    return Tokens.of_strings(np.searchsorted(starts, bounds), pc.binary_join_element_wise(marks, parts, ""))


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
        bounds, ids, starts, ends = self.trie.split(words.codes, words.starts, words.ends)
        return runs.refine(self._tokens(bounds[words.bounds], ids, words.spans(starts, ends)))

    def split_words(self, words: Tokens, characters: Array | None) -> Tokens:
        """Cut words into pieces. `characters` are the spans of the words' characters, if offsets are wanted."""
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
        return Tokens.of_ids(bounds, np.where(ids == UNKNOWN, self.unknown_id, ids), self.pieces, spans)
