"""Tags such as `B-LC`, the entities that they mark, and the word that each token belongs to."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...core import Batch
from ...core.arrays import Array, rows_of, run_starts, spans_to_numpy, to_numpy, unnest
from ...core.columns import TEXT
from .reading import IS_BLANK, WORD_SPANS

_OUTSIDE = ("O", "o", "0", "-", "_", "")
_IN_FRONT, _BEHIND = re.compile(r"([BIMESLU])[-_](.+)"), re.compile(r"(.+)[-_]([BIMESLU])")
_RECORD_SHIFT = 32


class Entities(NamedTuple):
    """Each entity's first and last position in the run of tags, and the index of its kind."""

    first: Array
    last: Array
    kinds: Array


def parse_tag(tag: str) -> tuple[str, str | None]:
    """A tag's place in its entity, and the entity's kind or None. One such as `NOUN` is an entity by itself: S."""
    if tag in _OUTSIDE:
        return "O", None
    if match := _IN_FRONT.fullmatch(tag):
        return match[1], match[2]
    if match := _BEHIND.fullmatch(tag):
        return match[2], match[1]
    return (tag, "") if tag in ("B", "I") else ("S", tag)


def continuing(tag: str) -> str:
    """The tag with its B turned to I."""
    if parse_tag(tag)[0] != "B":
        return tag
    return "I" + tag[1:] if _IN_FRONT.fullmatch(tag) else tag[:-1] + "I"


def implied_tags(seen: list[str]) -> list[str]:
    """Each B's I, so that the classes are the same with `label_all_tokens`, and with longer entities.

    A bare I serves for all. Tags that are numbers get the numbers between them, and so keep their value.
    """
    if seen and all(map(re.compile(r"\d{1,3}").fullmatch, seen)):
        return list(map(str, range(max(map(int, seen)))))
    return [] if "I" in seen else list(map(continuing, seen))


def kinds_of(names: Sequence[str]) -> list[str]:
    return sorted({kind for _, kind in map(parse_tag, names) if kind is not None})


def find_entities(tags: Array, records: Array, names: Sequence[str]) -> Entities:
    """The entities in these indices of `names`, as conlleval finds them: an I with nothing to continue starts one."""
    parsed, numbers = list(map(parse_tag, names)), {kind: number for number, kind in enumerate(kinds_of(names))}
    kinds = np.array([-1 if kind is None else numbers[kind] for _, kind in parsed], np.int64)[tags]
    if "I" in names:  # it has no kind of its own, and continues the entity before it
        continues = (tags == list(names).index("I")) & ~run_starts(records)
        before = kinds[np.maximum.accumulate(np.where(continues, 0, np.arange(len(tags))))]
        kinds = np.where(before >= 0, before, kinds)
    opens, closes = (np.array([place in each for place, _ in parsed], bool)[tags] for each in ("BSU", "ELSU"))
    is_edge = np.ones(len(tags) + 1, bool)
    is_edge[1:-1] = opens[1:] | closes[:-1] | (kinds[1:] != kinds[:-1]) | (records[1:] != records[:-1])
    first, last = (np.flatnonzero(edges & (kinds >= 0)) for edges in (is_edge[:-1], is_edge[1:]))
    return Entities(first, last, kinds[first])


class Alignment:
    """A batch's tokens and words, each numbered across all its records.

    A token belongs to the first word that it touches, past any white space that it starts with. Each record's places
    are lifted above those before it, so that one search serves all.
    """

    def __init__(self, batch: Batch) -> None:
        self.token_row_splits, self.token_records, (starts, ends) = _lifted(batch[TEXT.offsets])
        self.word_row_splits, self.word_records, (self.word_starts, self.word_ends) = _lifted(batch[WORD_SPANS])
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
        return np.where(self.words >= 0, self.words - self.word_row_splits[self.token_records], -1).astype(np.int32)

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
    """A column of spans as its row splits, each span's record, and the lifted starts and ends."""
    row_splits, spans = unnest(column)
    records = rows_of(np.diff(row_splits))
    return row_splits, records, (records << _RECORD_SHIFT) + spans_to_numpy(spans).T
