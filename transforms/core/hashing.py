"""A hash table that NumPy can search for many keys at once."""

import numpy as np

from .arrays import Array


class KeyIndex:
    """Finds the places of distinct, non-negative int64 keys. It uses linear probing."""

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
