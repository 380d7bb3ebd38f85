"""Byte-level BPE with GPT-2's pre-tokenizer, for all runs at once."""

import json
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer, models, pre_tokenizers

from ...core import Tokens
from ...core.arrays import Array, to_numpy, to_row_splits
from ...core.strings import CharacterTable, byte_alphabet, code_points, utf8
from ..splitting import split_before
from ..trie import KeyIndex

_LETTER, _NUMBER, _OTHER, _SPACE, _DIGIT = 0, 1, 2, 3, 4
"""The last is a flag, for what the pre-tokenizer `Digits` sets apart."""
_CONTRACTIONS = ("s", "t", "m", "d", "re", "ve", "ll")
_LONGEST_WORD = 96
"""In bytes. A place in the word must fit a symbol's seven bits for it."""

# A symbol is one integer. From the highest bits down: the rank of its merge with the next, its place, and its id.
# So a word's least symbol is its best merge, and of equal ones the leftmost.
_RANK_SHIFT, _PLACE_SHIFT = 39, 32
_PLACE_MASK, _ID_MASK = (1 << (_RANK_SHIFT - _PLACE_SHIFT)) - 1, (1 << _PLACE_SHIFT) - 1
_NO_RANK = (1 << (63 - _RANK_SHIFT)) - 1
_NO_MERGE = _NO_RANK << _RANK_SHIFT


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
        self._merges = _Merges(library.model, pieces)
        self._pieces, self._sizes = pieces, to_numpy(pc.utf8_length(pieces))

    def split(self, runs: pa.StringArray, offsets: bool) -> tuple[Array, Tokens]:
        """Takes the runs whose parts are short, and hold only bytes that the model knows."""
        parts = self._cut(runs, offsets)
        row_splits, data = utf8(parts.dictionary)
        is_unfit = np.diff(row_splits) > _LONGEST_WORD
        if self._merges.lacks_byte.any():
            is_unfit[np.searchsorted(row_splits, np.flatnonzero(self._merges.lacks_byte.take(data)), "right") - 1] = (
                True
            )
        is_taken = parts.keep(~is_unfit).lengths == parts.lengths
        if self._adds_space:
            is_taken &= to_numpy(pc.starts_with(runs, " "))
        if not is_taken.all():
            parts = parts.take(np.flatnonzero(is_taken))

        id_at = self._merges.apply(data, row_splits[:-1][~is_unfit], np.diff(row_splits)[~is_unfit])
        places = np.flatnonzero(id_at >= 0)
        ids, token_row_splits = id_at.take(places), np.searchsorted(places, row_splits)
        spans = self._spans(row_splits, data, token_row_splits, ids) if offsets else None
        return is_taken, parts.refine(Tokens.of_ids(token_row_splits, ids, self._pieces, spans))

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

    def _spans(self, row_splits: Array, data: Array, token_row_splits: Array, ids: Array) -> Array:
        """For each token, the characters of its part that it holds a byte of."""
        lengths, edges = np.diff(token_row_splits), to_row_splits(self._sizes[ids])
        firsts = edges[:-1] + np.repeat(row_splits[:-1] - edges[token_row_splits[:-1]], lengths)
        before = to_row_splits(data & 0xC0 != 0x80)  # how many characters start before each byte
        spans = np.stack([before[firsts + 1] - 1, before[firsts + self._sizes[ids]]], axis=1)
        return np.asarray(spans - np.repeat(before[row_splits[:-1]], lengths)[:, None], np.int32)


def _classify(character: str) -> int:
    """By the library's own Unicode tables: by what its pre-tokenizers join the character to."""
    split = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str
    kinds = (kind for kind, before in enumerate("a1!") if len(split(before + character)) == 1)
    return next(kinds, _SPACE) | _DIGIT * (len(pre_tokenizers.Digits(True).pre_tokenize_str("a" + character)) == 2)


_CLASSES = CharacterTable(_classify)


def _starts_word(row_splits: Array, codes: Array, cuts_digits: bool) -> Array:
    """Whether each character starts a match of GPT-2's regular expression. With `cuts_digits`, each digit is a word."""
    classes = _CLASSES.look_up(codes)
    is_cut = np.zeros(len(codes) + 3, bool)  # where the expression sees a text start or end
    is_cut[row_splits] = True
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


class _Merges:
    """Applies the merges to many words at once."""

    def __init__(self, model: models.BPE, pieces: pa.StringArray) -> None:
        """`pieces` are the tokens by id. They include the added ones, which the model itself never gives."""
        pairs = json.loads(model.__getstate__())["merges"]
        left, right = (pa.array([pair[side] for pair in pairs], pa.string()) for side in (0, 1))
        spelt = left, right, pc.binary_join_element_wise(left, right, "")
        ids = to_numpy(pc.index_in(pa.concat_arrays(spelt), pieces).fill_null(-1)).astype(np.int64)
        left_ids, right_ids, self._merged = np.split(ids, 3)
        self._ranks = KeyIndex(left_ids << 32 | right_ids)
        of_byte = list(map(model.token_to_id, byte_alphabet()))
        self.lacks_byte = np.array([each is None for each in of_byte])
        self._of_byte = np.array([each or 0 for each in of_byte], np.int64)
        self._of_two_bytes = self._symbols(np.repeat(self._of_byte, 256), np.tile(self._of_byte, 256))
        seams = pc.binary_join_element_wise(pc.utf8_slice_codeunits(left, -1), pc.utf8_slice_codeunits(right, 0, 1), "")
        self._is_seam = to_numpy(pc.is_in(pa.array(map("".join, product(byte_alphabet(), repeat=2))), seams))

    def may_join(self, before: Array, after: Array) -> Array:
        """Whether any merge joins a piece that ends in the byte `before` to one that starts with the byte `after`."""
        return np.asarray(self._is_seam.take(_two_bytes(before, after)))

    def apply(self, data: Array, starts: Array, sizes: Array) -> Array:
        """Each word's ids, at its first places among the bytes; -1 at all other places.

        Words with equally many symbols are the columns of a matrix. Each makes its best merge, and so joins the next
        shorter ones.
        """
        id_at = np.full(len(data), -1, np.int32)
        order, edges = np.argsort(sizes.astype(np.uint8), kind="stable"), to_row_splits(np.bincount(sizes))
        words, symbols = starts[:0], np.empty(0, np.int64)
        for size in range(len(edges) - 2, 0, -1):
            fresh, places = starts[order[edges[size] : edges[size + 1]]], np.arange(size)[:, None]
            words = np.concatenate([words, fresh])
            symbols = np.hstack([symbols.reshape(size, -1), self._unmerged(data.take(fresh + places))])

            best = (symbols | places << _PLACE_SHIFT).min(axis=0)
            done, going_on = np.flatnonzero(best >= _NO_MERGE), np.flatnonzero(best < _NO_MERGE)
            id_at[words[done] + places] = symbols.take(done, axis=1) & _ID_MASK
            words, symbols = words[going_on], self._merge(symbols.take(going_on, axis=1), best[going_on])
        return id_at

    def _unmerged(self, spelt: Array) -> Array:
        """The symbols for a matrix of bytes."""
        lasts = self._of_byte.take(spelt[-1]) | _NO_MERGE
        return np.vstack([self._of_two_bytes.take(_two_bytes(spelt[:-1], spelt[1:])), lasts])

    def _merge(self, symbols: Array, best: Array) -> Array:
        """Merge each word's best symbol with the next. Gives the matrix, one row shorter, as a flat array."""
        places, last, words = (best >> _PLACE_SHIFT) & _PLACE_MASK, len(symbols) - 2, len(best)
        flat = np.where(np.arange(last + 1)[:, None] < places, symbols[:-1], symbols[1:]).ravel()
        merged = places * words + np.arange(words)
        flat[merged] = self._merged.take(best >> _RANK_SHIFT) | _NO_MERGE
        changed = np.concatenate([merged[places > 0] - words, merged[places < last]])
        flat[changed] = self._symbols(flat.take(changed) & _ID_MASK, flat.take(changed + words) & _ID_MASK)
        return flat

    def _symbols(self, ids: Array, following: Array) -> Array:
        ranks = self._ranks.find(ids << 32 | following) & _NO_RANK  # which is what -1 becomes
        return np.asarray(ranks << _RANK_SHIFT | ids)


def _two_bytes(first: Array, second: Array) -> Array:
    return np.asarray(first.astype(np.uint16) << 8 | second)
