"""A vocabulary's pieces as a trie, which is walked for all words at once."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Array, ranges, to_numpy, to_row_splits
from ..core.strings import code_points

UNKNOWN = -1

_WORD_START, _CONTINUATION, _DEAD = range(3)
_CODE_BITS = 21


class KeyIndex:
    """A hash table that finds the places of many distinct, non-negative int64 keys at once, by linear probing."""

    def __init__(self, keys: Array) -> None:
        self._bits = max(len(keys), 2).bit_length() + 2
        self._keys = np.append(keys, -1)  # the last stands for a free slot, whose place is -1
        self._places = np.full(1 << self._bits, -1, np.int32)
        waiting, slots = np.arange(len(keys)), self._slots(keys)
        while len(waiting):
            is_free = self._places[slots] < 0
            self._places[slots[is_free]] = waiting[is_free]
            has_lost = self._places[slots] != waiting
            waiting, slots = waiting[has_lost], (slots[has_lost] + 1) % len(self._places)

    def find(self, keys: Array) -> Array:
        """Each key's place, or -1."""
        slots = self._slots(keys)
        places: Array = self._places.take(slots).astype(np.int64)
        clashes = np.flatnonzero((places >= 0) & (self._keys.take(places) != keys))
        while len(clashes):
            slots[clashes] += 1
            found = places[clashes] = self._places.take(slots[clashes], mode="wrap")
            clashes = clashes[(found >= 0) & (self._keys[found] != keys[clashes])]
        return places

    def _slots(self, keys: Array) -> Array:
        return ((keys.view(np.uint64) * 0x9E3779B97F4A7C15) >> (64 - self._bits)).view(np.int64)


class Trie:
    """A trie of the pieces, stored as a hash table so that NumPy can walk it for many words at once.

    An edge is a state and a code point packed into one integer. The table maps it to the next state.
    """

    def __init__(self, pieces: pa.StringArray, prefix: str | None = None, longest_word: int = 0) -> None:
        """A piece's id is its place in `pieces`. The other arguments are WordPiece's, for `split`."""
        self._longest_word = longest_word
        row_splits, codes = code_points(pieces)
        continuations = np.flatnonzero([] if prefix is None else to_numpy(pc.starts_with(pieces, prefix)))
        ids = np.concatenate([np.arange(len(pieces)), continuations])
        positions = np.concatenate([row_splits[:-1], row_splits[continuations] + len(prefix or "")])
        states = np.repeat([_WORD_START, _CONTINUATION], [len(pieces), len(continuations)])

        levels, first_state = [np.empty(0, np.int64)], _DEAD + 1
        growing = np.flatnonzero(positions < row_splits[ids + 1])
        while len(growing):
            edges, index = np.unique(states[growing] << _CODE_BITS | codes[positions[growing]], return_inverse=True)
            states[growing] = first_state + index
            positions[growing] += 1
            levels.append(edges)
            first_state += len(edges)
            growing = growing[positions[growing] < row_splits[ids[growing] + 1]]
        self._piece_of = np.full(first_state, UNKNOWN, np.int32)
        self._piece_of[states] = ids
        self._piece_of[: _DEAD + 1] = UNKNOWN
        self._edges, self._has_children = KeyIndex(edges := np.concatenate(levels)), np.zeros(first_state, bool)
        self._has_children[edges >> _CODE_BITS] = True

    def split(self, codes: Array, starts: Array, ends: Array) -> tuple[Array, Array, Array, Array]:
        """Cut words into pieces by the longest match, as WordPiece does. Word w is `codes[starts[w]:ends[w]]`.

        Returns the words' row splits, and each piece's id, start and end. A word that cannot be matched to its
        end, or is too long, is one UNKNOWN piece.
        """
        piece_at = np.full(len(codes), UNKNOWN - 1, np.int32)
        end_at = np.empty(len(codes), np.int32)
        failed = ends - starts > self._longest_word
        words = np.flatnonzero(~failed)
        positions, root = starts[words], _WORD_START
        while len(words):
            limits = ends[words]
            ids, stops = self._longest_match(codes, positions, limits, root)
            piece_at[positions], end_at[positions] = ids, stops
            failed[words[ids == UNKNOWN]] = True
            going_on = np.flatnonzero((ids != UNKNOWN) & (stops < limits))
            words, positions, root = words[going_on], stops[going_on], _CONTINUATION
        piece_at[ranges(starts[failed], (ends - starts)[failed])] = UNKNOWN - 1
        piece_at[starts[failed]], end_at[starts[failed]] = UNKNOWN, ends[failed]
        is_piece = piece_at >= UNKNOWN
        found = np.flatnonzero(is_piece)
        return to_row_splits(is_piece)[np.append(starts, len(codes))], piece_at[found], found, end_at[found]

    def _longest_match(self, codes: Array, positions: Array, limits: Array, root: int) -> tuple[Array, Array]:
        """Find the longest piece that starts at each position. Returns its id, or UNKNOWN, and its end."""
        ids, stops = np.full(len(positions), UNKNOWN, np.int32), positions.copy()
        walkers, states = np.arange(len(positions)), np.full(len(positions), root)
        while len(walkers):
            states = self._step(states, codes[positions])
            positions = positions + 1
            pieces = self._piece_of[states]
            hits = np.flatnonzero(pieces != UNKNOWN)
            ids[walkers[hits]], stops[walkers[hits]] = pieces[hits], positions[hits]
            alive = np.flatnonzero(self._has_children[states] & (positions < limits))
            walkers, states, positions, limits = walkers[alive], states[alive], positions[alive], limits[alive]
        return ids, stops

    def matches(self, codes: Array, limits: Array) -> Iterator[tuple[Array, Array]]:
        """For the lengths 1, 2 and so on: where a piece of that length starts, and its id. None passes its limit."""
        starts = positions = np.arange(len(codes))
        states = np.full(len(codes), _WORD_START)
        while len(starts):
            states, positions = self._step(states, codes[positions]), positions + 1
            pieces = self._piece_of[states]
            hits = np.flatnonzero(pieces != UNKNOWN)
            yield starts[hits], pieces[hits]
            alive = np.flatnonzero(self._has_children[states] & (positions < limits))
            starts, states, positions, limits = starts[alive], states[alive], positions[alive], limits[alive]

    def _step(self, states: Array, codes: Array) -> Array:
        """The states that these code points lead to. Edge i leads to the i-th after the fixed states."""
        return np.asarray(self._edges.find(states << _CODE_BITS | codes) + (_DEAD + 1))
