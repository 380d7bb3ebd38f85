"""What each `max_length` and each vocabulary size would keep of the text, and which to recommend."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from malmoi.transforms.core.arrays import Array, to_numpy, to_row_splits
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

_MULTIPLE = 8
_ONCE_IN = 1_000_000


class LengthChoice(NamedTuple):
    """The effect of one `max_length`, as fractions: records that fit whole, tokens kept, and positions padded."""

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


@dataclass(frozen=True)
class Coverage:
    """The distribution of token counts, which tells how much text a vocabulary of any size would cover.

    `distinct[i]` tokens were each seen `counts[i]` times, and the counts descend. `fixed` is the number of ids that a
    vocabulary has at any size: the reserved ones, the buckets and a trained kind's alphabet.
    """

    counts: Array
    distinct: Array
    fixed: int

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "Coverage | None":
        """Take the counts from a vocabulary. Returns None if nothing was counted, as for a pretrained tokenizer."""
        special_tokens, spectrum = vocabulary.special_tokens, vocabulary.stats.spectrum
        fixed = len(special_tokens.reserved) + special_tokens.buckets
        if spectrum and (
            special_tokens.wordpiece_prefix or special_tokens.model
        ):  # the spectrum is of words, so use the pieces' counts
            prefix, pieces = special_tokens.wordpiece_prefix, vocabulary.tokens
            letters = pc.utf8_length(pc.replace_substring(pieces, prefix, "") if prefix else pieces)
            is_learnt = (to_numpy(letters) > 1) & ~np.isin(np.arange(len(vocabulary)), special_tokens.reserved)
            counts, distinct = np.unique(vocabulary.counts[is_learnt & (vocabulary.counts > 0)], return_counts=True)
            spectrum, fixed = dict(zip(counts, distinct, strict=True)), int((~is_learnt).sum())
        if not spectrum:
            return None
        counts, distinct = np.array(sorted(spectrum.items(), reverse=True)).T
        return cls(counts, distinct, fixed)

    @property
    def tokens(self) -> int:
        return int(self.counts @ self.distinct)

    @property
    def least_count(self) -> int:
        """The count that a token needs to be in the recommended vocabulary.

        That is one in a million tokens and at least 2, but never more than the commonest token's count.
        """
        return min(max(2, -(-self.tokens // _ONCE_IN)), int(self.counts[0]))

    @property
    def recommended(self) -> int:
        return self.size(self.least_count)

    def size(self, least_count: int = 1) -> int:
        """The vocabulary size that holds every token seen at least `least_count` times."""
        return self.fixed + int(self.distinct[self.counts >= least_count].sum())

    def count_at(self, rank: int) -> int:
        """The count of the token with this rank, from 1. A rank past the end gives the last token's count."""
        return int(self.counts[np.searchsorted(np.cumsum(self.distinct)[:-1], rank)])

    def counted(self, size: int) -> float:
        """The fraction of the counted text's tokens that have an id in a vocabulary of this size."""
        return self._fraction(size, to_row_splits(self.counts * self.distinct))

    def expected(self, size: int) -> float:
        """Estimate the fraction of new text's tokens that would have an id in a vocabulary of this size.

        This is a leave-one-out estimate: with one occurrence fewer, the rarest tokens would lose their ids.
        """
        uses = self.counts * self.distinct
        has_rivals = np.append(self.counts[1:], 0) == self.counts - 1
        return self._fraction(size, np.append(0, np.cumsum(uses) - uses * has_rivals))

    def _fraction(self, size: int, covered: Array) -> float:
        return float(np.interp(size - self.fixed, to_row_splits(self.distinct), covered)) / self.tokens

    def choices(self, current: int) -> dict[int, list[str]]:
        """The sizes to compare in the report, ascending, each with its labels, such as "recommended"."""
        sizes = {"all tokens": self.size(), "recommended": self.recommended, "this version": current}
        rounded = [size for size in (1_000, 10_000, 100_000) if self.fixed < size < self.size()]
        return {size: [name for name in sizes if sizes[name] == size] for size in sorted({*sizes.values(), *rounded})}
