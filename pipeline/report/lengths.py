"""What each `max_length` would keep of the records, and which one to recommend."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from malmoi.transforms.core.arrays import Array

_MULTIPLE = 8


class LengthChoice(NamedTuple):
    """The effect of one `max_length`, as shares: records that fit whole, tokens kept, and positions padded."""

    length: int
    records: float
    tokens: float
    padding: float


@dataclass(frozen=True)
class Lengths:
    """A histogram of the records' lengths: `counts[i]` records have the length `values[i]`, and the values ascend.

    `target` is the percentage of records that the recommended length should hold whole.
    """

    values: Array
    counts: Array
    target: int

    @classmethod
    def of(cls, histograms: Iterable[Mapping[str, int]], in_windows: bool = False) -> "Lengths":
        """Add up the splits' histograms. With windows the target is lower, as a long record then loses no tokens."""
        total = Counter[int]()
        for histogram in histograms:
            total.update({int(length): count for length, count in histogram.items()})
        values, counts = np.array(sorted(total.items()) or [(0, 1)]).T
        return cls(values, counts, 95 if in_windows else 99)

    def percentile(self, percent: float) -> int:
        """The length at this percentile, by the nearest-rank method that `max_length: p99` uses too."""
        below = np.cumsum(self.counts)
        return int(self.values[np.searchsorted(100 * below, percent * below[-1])])

    @property
    def recommended(self) -> int:
        """The length at the target percentile, rounded up to a multiple of 8."""
        return max(-(-self.percentile(self.target) // _MULTIPLE), 1) * _MULTIPLE

    def choice(self, length: int) -> LengthChoice:
        records, tokens = self.counts.sum(), self.values @ self.counts
        kept = np.minimum(self.values, length) @ self.counts
        fitting = self.counts[self.values <= length].sum()
        return LengthChoice(length, fitting / records, kept / tokens if tokens else 1, 1 - kept / (records * length))

    def choices(self, current: int | None) -> dict[int, list[str]]:
        """The lengths to compare in the report, ascending, each with its labels, such as "median"."""
        named = {"median": 50, "p90": 90, "p95": 95, "longest": 100}
        lengths = {name: self.percentile(percent) for name, percent in named.items()}
        lengths |= {"recommended": self.recommended, "this version": current or 0}
        return {
            length: [name for name in lengths if lengths[name] == length]
            for length in sorted(set(lengths.values()) - {0})
        }
