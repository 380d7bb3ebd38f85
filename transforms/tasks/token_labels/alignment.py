"""Which word each token belongs to, and back from the tokens' tags to spans of the text."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...core import Batch
from ...core.arrays import Array, rows_of, run_starts, spans_to_numpy, to_numpy, unnest
from ...core.columns import TEXT
from .reading import IS_BLANK, WORD_SPANS
from .tags import Entities, find_entities

_RECORD_SHIFT = 32


class Alignment:
    """A batch's tokens and words, each numbered across all its records.

    A token belongs to the first word that it touches, past any white space that it starts with. Each record's places
    are lifted above those before it, so that one search serves all.
    """

    def __init__(self, batch: Batch) -> None:
        self.token_bounds, self.token_records, (starts, ends) = _lifted(batch[TEXT.offsets])
        self.word_bounds, self.word_records, (self.word_starts, self.word_ends) = _lifted(batch[WORD_SPANS])
        self.words = np.full(len(starts), -1)
        """Each token's word, or -1."""
        self._reach = ends.copy()
        """The end of the last word that each token touches."""
        is_blank = to_numpy(unnest(batch[IS_BLANK])[1])
        for candidates in (np.flatnonzero(is_blank), np.flatnonzero(~is_blank)):
            first = np.searchsorted(self.word_ends[candidates], starts, "right")
            last = np.searchsorted(self.word_starts[candidates], ends) - 1
            touches = (first <= last) & (starts < ends)
            self.words[touches] = candidates[first[touches]]
            self._reach[touches] = self.word_ends[candidates[last[touches]]]

    @cached_property
    def firsts(self) -> Array:
        """The tokens that are the first of their word."""
        inside = np.flatnonzero(self.words >= 0)
        return inside[run_starts(self.words[inside])]

    @property
    def word_ids(self) -> Array:
        """Each token's word, counted within its record; or -1."""
        return np.where(self.words >= 0, self.words - self.word_bounds[self.token_records], -1).astype(np.int32)

    def find_spans(self, tags: Array, names: Sequence[str]) -> tuple[Entities, Array, Array]:
        """The entities that these tags of the tokens mark, by token, and each one's start and end in its text.

        Only a word's first token counts, and none with a negative tag.
        """
        reach = (
            np.maximum.reduceat(np.where(self.words >= 0, self._reach, 0), self.firsts)
            if len(self.firsts)
            else self.firsts
        )
        is_tagged = tags[self.firsts] >= 0
        tokens, reach = self.firsts[is_tagged], reach[is_tagged]
        found = find_entities(tags[tokens], self.token_records[tokens], names)
        by_token = Entities(tokens[found.first], tokens[found.last], found.kinds)
        return by_token, self.word_starts[self.words[by_token.first]], reach[found.last]


def _lifted(column: pa.ListArray) -> tuple[Array, Array, Array]:
    """A column of spans as its bounds, each span's record, and the lifted starts and ends."""
    bounds, spans = unnest(column)
    records = rows_of(np.diff(bounds))
    return bounds, records, (records << _RECORD_SHIFT) + spans_to_numpy(spans).T
