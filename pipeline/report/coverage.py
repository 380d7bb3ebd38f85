"""How much text each vocabulary size covers, and which `max_size` to recommend."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from malmoi.transforms.batches.arrays import Array, bounds_of, to_numpy
from malmoi.transforms.vocabulary import Vocabulary

_ONCE_IN = 1_000_000


@dataclass(frozen=True)
class Coverage:
    """`distinct[i]` tokens were each seen `counts[i]` times; the counts descend. `fixed` ids are in any vocabulary."""

    counts: Array
    distinct: Array
    fixed: int

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "Coverage | None":
        """None where nothing was counted, as for a pretrained tokenizer."""
        scheme, spectrum = vocabulary.scheme, vocabulary.census.spectrum
        fixed = len(scheme.reserved) + scheme.buckets
        if spectrum and scheme.wordpiece_prefix:  # its census is of whole words, and its alphabet cannot be cut
            letters = pc.utf8_length(pc.replace_substring(vocabulary.tokens, scheme.wordpiece_prefix, ""))
            is_learnt = (to_numpy(letters) > 1) & ~np.isin(np.arange(len(vocabulary)), scheme.reserved)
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
        """A token earns an id if it comes once in a million, and at least twice, unless none does."""
        return min(max(2, -(-self.tokens // _ONCE_IN)), int(self.counts[0]))

    @property
    def recommended(self) -> int:
        return self.size(self.least_count)

    def size(self, least_count: int = 1) -> int:
        """The ids needed for all tokens that were seen so often."""
        return self.fixed + int(self.distinct[self.counts >= least_count].sum())

    def count_at(self, rank: int) -> int:
        """Of the token with this rank, from 1; past the last token, of that one."""
        return int(self.counts[np.searchsorted(np.cumsum(self.distinct)[:-1], rank)])

    def counted(self, size: int) -> float:
        """The share of the counted tokens that have an id."""
        return self._share(size, bounds_of(self.counts * self.distinct))

    def expected(self, size: int) -> float:
        """The share in new text, by leaving one out: seen once less, the rarest tokens would lose their ids."""
        uses = self.counts * self.distinct
        has_rivals = np.append(self.counts[1:], 0) == self.counts - 1
        return self._share(size, np.append(0, np.cumsum(uses) - uses * has_rivals))

    def _share(self, size: int, covered: Array) -> float:
        return float(np.interp(size - self.fixed, bounds_of(self.distinct), covered)) / self.tokens

    def choices(self, current: int) -> dict[int, list[str]]:
        """The sizes worth comparing, in order, each with what singles it out."""
        sizes = {"all tokens": self.size(), "recommended": self.recommended, "this version": current}
        rounded = [size for size in (1_000, 10_000, 100_000) if self.fixed < size < self.size()]
        return {size: [name for name in sizes if sizes[name] == size] for size in sorted({*sizes.values(), *rounded})}
