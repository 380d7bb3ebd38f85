"""What each `max_length` would keep of the records, and which one to recommend."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from malmoi.transforms.batches.arrays import Array

_MULTIPLE = 8


class LengthChoice(NamedTuple):
    """Shares of the records that fit whole, of the tokens that fit, and of the positions left to padding."""

    length: int
    records: float
    tokens: float
    padding: float


@dataclass(frozen=True)
class Lengths:
    """`counts[i]` records have the length `values[i]`; the values ascend. `target` percent of them should fit."""

    values: Array
    counts: Array
    target: int

    @classmethod
    def of(cls, histograms: Iterable[Mapping[str, int]], in_windows: bool = False) -> "Lengths":
        """A record that does not fit loses nothing in windows, so fewer need to."""
        total = Counter[int]()
        for histogram in histograms:
            total.update({int(length): count for length, count in histogram.items()})
        values, counts = np.array(sorted(total.items()) or [(0, 1)]).T
        return cls(values, counts, 95 if in_windows else 99)

    def percentile(self, percent: float) -> int:
        """By nearest rank, as `max_length: p99` is."""
        below = np.cumsum(self.counts)
        return int(self.values[np.searchsorted(100 * below, percent * below[-1])])

    @property
    def recommended(self) -> int:
        return max(-(-self.percentile(self.target) // _MULTIPLE), 1) * _MULTIPLE

    def choice(self, length: int) -> LengthChoice:
        records, tokens = self.counts.sum(), self.values @ self.counts
        kept = np.minimum(self.values, length) @ self.counts
        fitting = self.counts[self.values <= length].sum()
        return LengthChoice(length, fitting / records, kept / tokens if tokens else 1, 1 - kept / (records * length))

    def choices(self, current: int | None) -> dict[int, list[str]]:
        """The lengths worth comparing, in order, each with what singles it out."""
        named = {"median": 50, "p90": 90, "p95": 95, "longest": 100}
        lengths = {name: self.percentile(percent) for name, percent in named.items()}
        lengths |= {"recommended": self.recommended, "this version": current or 0}
        return {
            length: [name for name in lengths if lengths[name] == length]
            for length in sorted(set(lengths.values()) - {0})
        }
