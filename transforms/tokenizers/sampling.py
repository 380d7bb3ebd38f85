"""The sample of words that subwords are trained on, which bounds the time and memory of training.

It is a priority sample of at most MAX_WORDS distinct words: the frequent ones with their counts, and a hashed fraction
of the rare ones, weighted up to stand for the rest. Weights are then scaled to at most MAX_REPEATS words in all. A
corpus below both bounds is trained on exactly.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Array, to_numpy
from ..core.strings import hash_tokens

MAX_WORDS = 200_000
MAX_REPEATS = 2_000_000
MAX_PIECES = 600_000
LONGEST_WORD = 100
_REPEATS_PER_TEXT = 20_000


class Sample(NamedTuple):
    """The words in sorted order, each with the count that it stands for."""

    words: pa.StringArray
    weights: Array

    @classmethod
    def of(cls, counts: pa.RecordBatch) -> "Sample":
        words = thin_out(counts).sort_by("token")
        weights = to_numpy(words["count"]).astype(float)
        return cls(words["token"], np.maximum(weights, _priorities(words).min()) if len(words) > MAX_WORDS else weights)

    @property
    def scale(self) -> float:
        """By how much the weights are divided in `texts`."""
        return max(1.0, float(self.weights.sum()) / MAX_REPEATS)

    def texts(self, separator: str) -> Iterator[str]:
        """Texts in which each word is repeated by its weight, since the library's trainers take no counts."""
        repeats = np.diff(np.floor(np.cumsum(self.weights) / self.scale + 0.5), prepend=0).astype(np.int64)
        parts: list[str] = []
        held = 0
        for word, count in zip(self.words.to_pylist(), repeats.tolist(), strict=True):
            parts.append((word + separator) * count)
            held += count
            if held > _REPEATS_PER_TEXT:
                yield "".join(parts)
                parts, held = [], 0
        yield "".join(parts)


def thin_out(counts: pa.RecordBatch) -> pa.RecordBatch:
    """Keep the `MAX_WORDS` words of highest priority, and one more, which sets the sample's threshold."""
    counts = counts.filter(pc.less_equal(pc.utf8_length(counts["token"]), LONGEST_WORD))
    if len(counts) <= MAX_WORDS + 1:
        return counts
    priorities = _priorities(counts)
    return counts.filter(pa.array(priorities >= np.partition(priorities, -MAX_WORDS - 1)[-MAX_WORDS - 1]))


def _priorities(counts: pa.RecordBatch) -> Array:
    """Give each word its priority for sampling: its count divided by a hash of it in (0, 1]."""
    # Use the hash's low bits, since its high bits chose the partition.
    draws = ((hash_tokens(counts["token"]) & 0xFFFFFFFF) + 1) / 2.0**32
    priorities: Array = to_numpy(counts["count"]) / draws
    return priorities
