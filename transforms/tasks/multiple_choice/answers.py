"""Reading which choice a label names: by its place, as `1`, `B` or `②` do, or by its text."""

import re
import unicodedata
from typing import NamedTuple

MAX_CHOICES = 64
_PLACE = re.compile(r"\(?(?:(?P<number>-?[0-9]{1,9})(?:\.0+)?번?|(?P<letter>[a-zA-Z])|(?P<circled>[①-⑳]))[.)]?")
_NO_LABEL = {"", "-1", "-1.0", "nan"}


class Answer(NamedTuple):
    """What one record tells. An index or number is -1 where there is none."""

    choices: int = 0
    longest: int = -1
    by_place: int = -1
    by_text: int = -1
    number: int = -1
    """The label, if it is a number."""
    is_doubtful: bool = False
    """Whether choices look like places too, as `2` or `B` do, so that only other records can tell what is meant."""


def read_answer(choices: list[str], label: str, first_number: int) -> Answer:
    """Raises ValueError if the choices are unfit, or the label names none of them in any way."""
    if not 2 <= len(choices) <= MAX_CHOICES:
        raise ValueError(f"needs a list of 2 to {MAX_CHOICES} choices, and has {len(choices):,}")
    if not all(choices):
        raise ValueError(f"its choice {choices.index('') + 1} is empty, and a later one is not")
    found = _PLACE.fullmatch(label)
    number = int(found["number"]) if found and found["number"] else -1
    place = -1 if not found else number - first_number if found["number"] else _place_of_sign(found)
    by_place, by_text = place if 0 <= place < len(choices) else -1, _index_of(label, choices)
    if max(by_place, by_text) < 0 and label.lower() not in _NO_LABEL:
        hint = "; if the labels count from 1, set input.label_start: 1" * (number == len(choices))
        raise ValueError(
            f"its label {label!r} is neither the place nor the text of one of {len(choices)} choices{hint}"
        )
    lengths = list(map(len, choices))
    longest = lengths.index(max(lengths)) if lengths.count(max(lengths)) == 1 else -1
    return Answer(len(choices), longest, by_place, by_text, number, bool(found) and any(map(_PLACE.fullmatch, choices)))


def _place_of_sign(found: re.Match[str]) -> int:
    return ord(found["letter"].lower()) - ord("a") if found["letter"] else ord(found["circled"]) - ord("①")


def _index_of(label: str, choices: list[str]) -> int:
    """Of the choice that has this very text, or else has it in another case or spacing."""
    if label in choices:
        return choices.index(label)
    wanted, *spelt = (unicodedata.normalize("NFC", " ".join(each.casefold().split())) for each in (label, *choices))
    return spelt.index(wanted) if wanted in spelt else -1
