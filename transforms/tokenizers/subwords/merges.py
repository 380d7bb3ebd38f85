"""Applying a byte-level BPE's merges to many words at once."""

import json
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import models

from ...core.arrays import Array, bounds_of, to_numpy
from ..readable import byte_alphabet
from ..trie import KeyIndex

LONGEST_WORD = 96
"""In bytes. A place in the word must fit a symbol's seven bits for it."""

# A symbol is one integer. From the highest bits down: the rank of its merge with the next, its place, and its id.
# So a word's least symbol is its best merge, and of equal ones the leftmost.
_RANK_SHIFT, _PLACE_SHIFT = 39, 32
_PLACE_MASK, _ID_MASK = (1 << (_RANK_SHIFT - _PLACE_SHIFT)) - 1, (1 << _PLACE_SHIFT) - 1
_NO_RANK = (1 << (63 - _RANK_SHIFT)) - 1
_NO_MERGE = _NO_RANK << _RANK_SHIFT


class Merges:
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
        order, edges = np.argsort(sizes.astype(np.uint8), kind="stable"), bounds_of(np.bincount(sizes))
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
