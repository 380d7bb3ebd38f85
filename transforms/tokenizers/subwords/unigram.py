"""Unigram behind SentencePiece's `▁`: Viterbi's search over the trie, for all runs at once."""

import json
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from ...core import Tokens
from ...core.arrays import Array, ordinals, ranges, to_row_splits
from ...core.strings import CharacterTable, code_points
from ..trie import Trie

WORD_MARK = "▁"
_LONGEST_WORD, _UNKNOWN_PENALTY = 120, 10.0
_PLAIN_BLOCKS = ((0x21, 0x2FF), (0x370, 0x52F), (0x2010, 0x2BFF), (0x3001, 0x30FF), (0x4E00, 0x9FFF), (0xAC00, 0xD7A3))
"""In these, no letter, number, mark of punctuation or symbol joins its neighbour when text is normalized."""
_LOCAL_NORMALIZERS = (
    {"type": "NFC"},
    {"type": "NFKC"},
    {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "},
    {"type": "Strip", "strip_left": False, "strip_right": True},
)
METASPACE = {"type": "Metaspace", "replacement": WORD_MARK, "prepend_scheme": "always", "split": True}


class Unigram:
    needs_runs = gives_offsets = True

    @staticmethod
    def takes(library: Tokenizer, normalizers: list[dict[str, Any]], steps: list[dict[str, Any]]) -> bool:
        return (
            all(token.special for token in library.get_added_tokens_decoder().values())
            and all(each["type"] == "Precompiled" or each in _LOCAL_NORMALIZERS for each in normalizers)
            and steps in ([METASPACE], [{"type": "WhitespaceSplit"}, METASPACE])
        )

    def __init__(self, library: Tokenizer, pieces: pa.StringArray, steps: list[dict[str, Any]]) -> None:
        def is_plain(character: str) -> bool:
            in_block = any(first <= ord(character) <= last for first, last in _PLAIN_BLOCKS)
            is_apart = in_block and unicodedata.category(character)[0] in "LNPS" and character != WORD_MARK
            return is_apart and (not normalizer or normalizer.normalize_str(character) == character)

        normalizer, model = library.normalizer, json.loads(library.model.__getstate__())
        self._plain, self._keeps_space = CharacterTable(is_plain), len(steps) == 1
        self._scores = np.array([score for _, score in model["vocab"]])
        self._pieces, self._trie = pieces, Trie(pieces[: len(self._scores)])
        self._unknown = None if model["byte_fallback"] else model["unk_id"]

    def split(self, runs: pa.StringArray, offsets: bool) -> tuple[Array, Tokens]:
        """Takes the runs that are one word of plain characters, behind at most one space."""
        row_splits, codes = code_points(runs)
        has_space = (np.append(codes, 0)[row_splits[:-1]] == 32) & (np.diff(row_splits) > 0)
        sizes = np.diff(row_splits) - has_space
        is_taken = (
            (np.diff(to_row_splits(self._plain.look_up(codes))[row_splits]) == sizes)
            & (sizes > 0)
            & (sizes < _LONGEST_WORD)
        )
        is_taken &= self._unknown is not None
        has_space, edges = has_space[is_taken], to_row_splits(sizes[is_taken] + 1)
        words = codes.take(ranges(row_splits[1:][is_taken] - np.diff(edges), np.diff(edges)), mode="clip")
        words[edges[:-1]] = ord(WORD_MARK)

        starts, ids = self._best_pieces(words, edges)
        token_row_splits, spans = np.searchsorted(starts, edges), None
        if offsets:  # the mark stands for the space where there is one and it is kept, and else for the first letter
            counts = np.diff(token_row_splits)
            own = np.stack([starts, np.append(starts, len(words))[1:]], axis=1) - np.repeat(edges[:-1], counts)[:, None]
            spaces = np.repeat(has_space, counts)[:, None]
            spans = np.where(spaces & self._keeps_space, own, spaces + np.maximum(own - 1, [0, 1])).astype(np.int32)
        return is_taken, Tokens(token_row_splits, ids, self._pieces, spans)

    def _best_pieces(self, codes: Array, edges: Array) -> tuple[Array, Array]:
        """The start and id of each piece on each word's likeliest path. Of equal paths the longer last piece wins."""
        if not len(codes):
            return np.empty(0, np.int64), np.empty(0, np.int32)
        matches = list(self._trie.matches(codes, np.repeat(edges[1:], np.diff(edges))))
        is_unknown = np.ones(len(codes), bool)
        is_unknown[matches[0][0]] = False
        unknown = np.flatnonzero(is_unknown)
        starts = np.concatenate([unknown, *(each for each, _ in matches)])
        ids = np.concatenate([np.full(len(unknown), self._unknown, np.int32), *(each for _, each in matches)])
        lasts = starts + np.repeat([0, *range(len(matches))], [len(unknown), *(len(each) for each, _ in matches)])
        scores = self._scores[ids]
        scores[: len(unknown)] = self._scores.min() - _UNKNOWN_PENALTY

        # By the last character of a path: its score, and the match that it ends with.
        best, last_match = np.full(len(codes), -np.inf), np.empty(len(codes), np.int64)
        places = ordinals(np.diff(edges)).astype(np.uint8)[starts]
        for place, chosen in enumerate(np.split(np.argsort(places, kind="stable"), np.cumsum(np.bincount(places)))):
            totals, ends = scores[chosen] + (best[starts[chosen] - 1] if place else 0), lasts[chosen]
            better = np.flatnonzero(totals > best[ends])
            best[ends[better]], last_match[ends[better]] = totals[better], chosen[better]

        id_at, ends = np.full(len(codes), -1, np.int32), edges[1:] - 1
        while len(ends):
            chosen = last_match[ends]
            id_at[starts[chosen]] = ids[chosen]
            ends = starts[chosen[places[chosen] > 0]] - 1
        found = np.flatnonzero(id_at >= 0)
        ids = id_at[found]
        is_fused = (ids == self._unknown) & (np.roll(ids, 1) == self._unknown) & (codes[found] != ord(WORD_MARK))
        return found[~is_fused], ids[~is_fused]
