"""Tags such as `B-LC`, `LC-B`, `O` and `NOUN`, and the entities that a run of them marks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, run_starts

_OUTSIDE = ("O", "o", "0", "-", "_", "")
_IN_FRONT, _BEHIND = re.compile(r"([BIMESLU])[-_](.+)"), re.compile(r"(.+)[-_]([BIMESLU])")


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
