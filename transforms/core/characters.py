"""A property of characters that is slow to find, and so is remembered for each one that is met."""

from collections.abc import Callable

import numpy as np

from .arrays import Array


class CharacterTable:
    def __init__(self, classify: Callable[[str], int]) -> None:
        """`classify` gives a small number that is not negative."""
        self._classify, self._known = classify, np.full(0x110000, -1, np.int8)

    def look_up(self, codes: Array) -> Array:
        values: Array = self._known.take(codes)
        if (is_new := values < 0).any():
            new = np.unique(codes[is_new])
            self._known[new] = [self._classify(chr(code)) for code in new.tolist()]
            values = self._known.take(codes)
        return values
