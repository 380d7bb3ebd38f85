"""Byte-level BPE with GPT-2's pre-tokenizer, for all runs at once."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer, models, pre_tokenizers

from ...core import Tokens
from ...core.arrays import Array, bounds_of, to_numpy
from ...core.strings import CharacterTable, code_points, utf8
from ..splitting import split_before
from .merges import LONGEST_WORD, Merges

_LETTER, _NUMBER, _OTHER, _SPACE, _DIGIT = 0, 1, 2, 3, 4
"""The last is a flag, for what the pre-tokenizer `Digits` sets apart."""
_CONTRACTIONS = ("s", "t", "m", "d", "re", "ve", "ll")


class ByteLevelBpe:
    @staticmethod
    def takes(library: Tokenizer, normalizers: list[dict[str, Any]], steps: list[dict[str, Any]]) -> bool:
        model, (*first, last) = library.model, steps or [{}]
        if not isinstance(model, models.BPE) or normalizers or last.get("type") != "ByteLevel" or not last["use_regex"]:
            return False
        is_plain = not (
            model.continuing_subword_prefix or model.end_of_word_suffix or model.ignore_merges or model.dropout
        )
        return is_plain and (
            not first or (first == [{"type": "Digits", "individual_digits": True}] and not last["add_prefix_space"])
        )

    def __init__(self, library: Tokenizer, pieces: pa.StringArray, steps: list[dict[str, Any]]) -> None:
        self._cuts_digits, self._adds_space = len(steps) > 1, steps[-1]["add_prefix_space"]
        self._merges = Merges(library.model, pieces)
        self._pieces, self._sizes = pieces, to_numpy(pc.utf8_length(pieces))

    def split(self, runs: pa.StringArray, offsets: bool) -> tuple[Array, Tokens]:
        """Takes the runs whose parts are short, and hold only bytes that the model knows."""
        parts = self._cut(runs, offsets)
        bounds, data = utf8(parts.dictionary)
        is_unfit = np.diff(bounds) > LONGEST_WORD
        if self._merges.lacks_byte.any():
            is_unfit[np.searchsorted(bounds, np.flatnonzero(self._merges.lacks_byte.take(data)), "right") - 1] = True
        is_taken = parts.keep(~is_unfit).lengths == parts.lengths
        if self._adds_space:
            is_taken &= to_numpy(pc.starts_with(runs, " "))
        if not is_taken.all():
            parts = parts.take(np.flatnonzero(is_taken))

        id_at = self._merges.apply(data, bounds[:-1][~is_unfit], np.diff(bounds)[~is_unfit])
        places = np.flatnonzero(id_at >= 0)
        ids, token_bounds = id_at.take(places), np.searchsorted(places, bounds)
        spans = self._spans(bounds, data, token_bounds, ids) if offsets else None
        return is_taken, parts.refine(Tokens.of_ids(token_bounds, ids, self._pieces, spans))

    def _cut(self, runs: pa.StringArray, offsets: bool) -> Tokens:
        """Cut runs into words, and those again between characters that no merge can join.

        The two sides of such a place are merged independently. In a script that the model hardly knows, that leaves
        few distinct parts of very many distinct words.
        """
        data = utf8(runs)[1]
        characters = np.flatnonzero(data & 0xC0 != 0x80)
        is_cut = _starts_word(*code_points(runs), self._cuts_digits)
        is_cut |= ~self._merges.may_join(data.take(characters - 1), data.take(characters))
        return split_before(runs, characters[is_cut], offsets)

    def _spans(self, bounds: Array, data: Array, token_bounds: Array, ids: Array) -> Array:
        """For each token, the characters of its part that it holds a byte of."""
        lengths, edges = np.diff(token_bounds), bounds_of(self._sizes[ids])
        firsts = edges[:-1] + np.repeat(bounds[:-1] - edges[token_bounds[:-1]], lengths)
        before = bounds_of(data & 0xC0 != 0x80)  # how many characters start before each byte
        spans = np.stack([before[firsts + 1] - 1, before[firsts + self._sizes[ids]]], axis=1)
        return np.asarray(spans - np.repeat(before[bounds[:-1]], lengths)[:, None], np.int32)


def _classify(character: str) -> int:
    """By the library's own Unicode tables: by what its pre-tokenizers join the character to."""
    split = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str
    kinds = (kind for kind, before in enumerate("a1!") if len(split(before + character)) == 1)
    return next(kinds, _SPACE) | _DIGIT * (len(pre_tokenizers.Digits(True).pre_tokenize_str("a" + character)) == 2)


_CLASSES = CharacterTable(_classify)


def _starts_word(bounds: Array, codes: Array, cuts_digits: bool) -> Array:
    """Whether each character starts a match of GPT-2's regular expression. With `cuts_digits`, each digit is a word."""
    classes = _CLASSES.look_up(codes)
    is_cut = np.zeros(len(codes) + 3, bool)  # where the expression sees a text start or end
    is_cut[bounds] = True
    if cuts_digits:
        digits = np.flatnonzero(classes & _DIGIT)
        is_cut[digits] = is_cut[digits + 1] = True
    classes = classes & ~_DIGIT
    starts = is_cut.copy()
    starts[1 : len(codes)] |= classes[1:] != classes[:-1]
    # White space leaves its last character to what follows, which takes it if it is a plain space.
    lasts = np.flatnonzero((classes[:-1] == _SPACE) & (classes[1:] != _SPACE) & ~is_cut[1 : len(codes)])
    starts[lasts] = True
    starts[lasts + 1] = codes[lasts] != 32
    quotes = np.flatnonzero(starts[: len(codes)] & (codes == ord("'")))
    for ending in _CONTRACTIONS if len(quotes) else ():
        found = quotes
        for step, letter in enumerate(ending, 1):
            found = found[~is_cut[found + step] & (codes.take(found + step, mode="clip") == ord(letter))]
        starts[found + 1], starts[found + len(ending) + 1] = False, True
    return starts[: len(codes)]
