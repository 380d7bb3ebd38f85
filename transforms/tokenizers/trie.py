"""A vocabulary's pieces as a trie, which is walked for all words at once."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Array, ranges, to_numpy, to_row_splits
from ..core.strings import code_points

UNKNOWN = -1

_NO_PIECE = -2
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
        self._edges = KeyIndex(edges := np.concatenate(levels))

        # Most steps are the first of a piece, or lead nowhere. These two tables answer them without the hash table.
        parents, letters = edges >> _CODE_BITS, edges & (1 << _CODE_BITS) - 1
        firsts = np.flatnonzero(parents < _DEAD)
        self._first_states = np.full((_DEAD, letters.max(initial=0) + 2), _DEAD)
        self._first_states[parents[firsts], letters[firsts]] = firsts + _DEAD + 1
        self._child_bits = np.zeros(first_state, np.uint32)
        np.bitwise_or.at(self._child_bits, parents, _bit_of(letters.astype(np.uint32)))

    def split(self, codes: Array, starts: Array, ends: Array) -> tuple[Array, Array, Array, Array]:
        """Cut words into pieces by the longest match, as WordPiece does. Word w is `codes[starts[w]:ends[w]]`.

        Returns the words' row splits, and each piece's id, start and end. A word that cannot be matched to its
        end, or is too long, is one UNKNOWN piece.
        """
        piece_at = np.full(len(codes), _NO_PIECE, np.int32)
        end_at = np.empty(len(codes), np.int32)
        failed = ends - starts > self._longest_word
        positions, limits, root = starts[~failed], ends[~failed], _WORD_START
        while len(positions):
            ids, stops = self._longest_match(codes, positions, limits, root)
            piece_at[positions], end_at[positions] = ids, stops
            failed[np.searchsorted(starts, positions[ids == UNKNOWN], "right") - 1] = True
            going_on = np.flatnonzero((ids != UNKNOWN) & (stops < limits))
            positions, limits, root = stops.take(going_on), limits.take(going_on), _CONTINUATION
        piece_at[ranges(starts[failed], ends[failed] - starts[failed])] = _NO_PIECE
        piece_at[starts[failed]], end_at[starts[failed]] = UNKNOWN, ends[failed]
        is_piece = piece_at != _NO_PIECE
        found = np.flatnonzero(is_piece)
        row_splits = to_row_splits(is_piece).take(np.append(starts, len(codes)))
        return row_splits, piece_at.take(found), found, end_at.take(found)

    def matches(self, codes: Array, limits: Array) -> Iterator[tuple[Array, Array]]:
        """For the lengths 1, 2 and so on: where a piece of that length starts, and its id. None passes its limit."""
        for starts, ids in self._walk(codes, np.arange(len(codes)), limits, _WORD_START):
            hits = np.flatnonzero(ids != UNKNOWN)
            yield starts.take(hits), ids.take(hits)

    def _longest_match(self, codes: Array, positions: Array, limits: Array, root: int) -> tuple[Array, Array]:
        """Find the longest piece that starts at each position. Returns its id, or UNKNOWN, and its end."""
        steps = self._walk(codes, positions, limits, root)
        longest, stops = next(steps)[1], positions + 1
        for length, (walkers, ids) in enumerate(steps, 2):
            hits = np.flatnonzero(ids != UNKNOWN)
            winners = walkers.take(hits)
            longest[winners], stops[winners] = ids.take(hits), positions.take(winners) + length
        return longest, stops

    def _walk(self, codes: Array, positions: Array, limits: Array, root: int) -> Iterator[tuple[Array, Array]]:
        """Walk from each position, a code point at a time.

        After each step, gives the indices of the walks that took it, and the id of what each has spelt, or UNKNOWN.
        """
        walkers = np.arange(len(positions))
        states = self._first_states[root].take(codes.take(positions), mode="clip")
        while len(walkers):
            yield walkers, self._piece_of.take(states)
            positions = positions + 1
            letters = codes.take(positions, mode="clip")
            alive = np.flatnonzero((self._child_bits.take(states) & _bit_of(letters) != 0) & (positions < limits))
            walkers, positions, limits = walkers.take(alive), positions.take(alive), limits.take(alive)
            # Edge i leads to the i-th state behind the fixed ones, and a missing edge to _DEAD.
            states = self._edges.find(states.take(alive) << _CODE_BITS | letters.take(alive)) + (_DEAD + 1)


def _bit_of(codes: Array) -> Array:
    """One of 32 bits for each code point. A state has no child whose bit it lacks."""
    return np.asarray(np.uint32(1) << (codes & 31))
