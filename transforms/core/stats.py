"""The counts that account for a batch's records."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Excerpt(NamedTuple):
    """The start of a record's texts, or else of their tokens.

    `file` and `line` are as `_file` and `_line` until the job reports them, and then the file's name and its line.
    """

    split: str
    file: int | str
    line: int
    texts: list[str | list[str]]


@dataclass(frozen=True)
class Example:
    """A record that counts towards a gate, for the report on a failed run."""

    split: str
    file: str
    line: int
    reason: str
    text: str


@dataclass(frozen=True)
class Stats:
    """A step fills a new one, and adds it to its batch's."""

    counts: dict[str, Counter[str]] = field(default_factory=dict)
    """Split -> counts such as `records_read`."""
    histograms: dict[str, dict[str, Counter[str]]] = field(default_factory=dict)
    """Split -> histograms such as `lengths`. In `filtered`, each cleaning step counts the records that it left out."""
    problems: Counter[str] = field(default_factory=Counter)
    """What the tokenizer found in the texts, for it to warn of."""
    excerpts: dict[str, list[Excerpt]] = field(default_factory=dict)
    """For the report: the first records that each cleaning step left out."""
    examples: dict[str, list[Example]] = field(default_factory=dict)
    """For each gate, the records that count most towards it."""
    location_records: list[int] = field(default_factory=list)
    """How many records were read from each of the batch's locations, rejects included."""
    unlabelled_locations: list[int] = field(default_factory=list)
    """The locations that have records, and none with a label."""
    files_read: dict[str, str] = field(default_factory=dict)
    """What the user's functions have read: each file's hash, by its path."""

    def add(self, split: str, name: str, amount: int) -> None:
        self.counts.setdefault(split, Counter())[name] += amount

    def add_to_histogram(self, split: str, name: str, amounts: Iterable[tuple[object, int]]) -> None:
        histogram = self.histograms.setdefault(split, {}).setdefault(name, Counter())
        for value, amount in amounts:
            histogram[str(value)] += amount

    def __add__(self, other: "Stats") -> "Stats":
        histograms = {split: _add_each(self.histograms.get(split, {}), own) for split, own in other.histograms.items()}
        return Stats(
            _add_each(self.counts, other.counts),
            self.histograms | histograms,
            _add(self.problems, other.problems),
            self.excerpts | {name: self.excerpts.get(name, []) + own for name, own in other.excerpts.items()},
            self.examples | {name: self.examples.get(name, []) + own for name, own in other.examples.items()},
            self.location_records + other.location_records,
            self.unlabelled_locations + other.unlabelled_locations,
            self.files_read | other.files_read,
        )


def _add(first: Counter[str], second: Counter[str]) -> Counter[str]:
    """Unlike `+`, this keeps the counts of 0."""
    total = first.copy()
    total.update(second)
    return total


def _add_each(first: Mapping[str, Counter[str]], second: Mapping[str, Counter[str]]) -> dict[str, Counter[str]]:
    return {**first, **{key: _add(first.get(key, Counter()), counts) for key, counts in second.items()}}
