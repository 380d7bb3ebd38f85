"""Task results: what workers report of each work item, from which the driver decides and checks."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pyarrow.compute as pc

from malmoi.transforms.core import EXCERPTS, Batch, list_rejects
from malmoi.transforms.errors import LostWorkError
from malmoi.transforms.sinks.shards import Shard
from malmoi.transforms.sources.files.file_ranges import Scan
from malmoi.transforms.sources.kept import KeptStats
from malmoi.transforms.sources.labels.stats import LabelStats
from malmoi.transforms.storage import StoredFile

from ..versions.manifest import Sample
from .exchange import ChunkResults, TaskResults

EXAMPLES_A_CHUNK, _EXAMPLES_A_SPLIT = 5, 20
SAMPLE_ROWS = 5
TOKENS_LISTED = {"known": 30, "unknown": 30, "tokens": 500}
"""The histograms of tokens, each with how many of the commonest a version's statistics list."""
_MOST_TOKENS, _MOST_KINDS = 5_000, 100


@dataclass(frozen=True)
class Example:
    """A record that counts towards a gate, for the report on a failed run."""

    split: str
    file: str
    line: int
    reason: str
    text: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}: {self.text[:100]!r}"


@dataclass(frozen=True)
class LocatedExcerpt:
    """An excerpt, with the name of its file and the line in it."""

    split: str
    file: str
    line: int
    texts: list[str | list[str]]


@dataclass(frozen=True)
class Totals:
    """What is kept of batches' stats: their counts, and a few examples for each gate."""

    counts: dict[str, Counter[str]] = field(default_factory=dict)
    histograms: dict[str, dict[str, Counter[str]]] = field(default_factory=dict)
    problems: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[Example]] = field(default_factory=dict)
    reject_kinds: Counter[str] = field(default_factory=Counter)
    chunk_records: list[dict[str, int]] = field(default_factory=list)
    """For each chunk in turn, the count `records` of each of its splits."""
    excerpts: dict[str, list[LocatedExcerpt]] = field(default_factory=dict)

    @classmethod
    def of(cls, batch: Batch) -> "Totals":
        stats = batch.stats
        rejected = [
            Example(split, each["file"], each["line"], each["reason"][:300], each["raw"][:300])
            for each in islice(list_rejects(batch), EXAMPLES_A_CHUNK)
            for split, counts in stats.counts.items()
            if counts["records_rejected"]
        ]
        kinds = Counter[str]()
        for each in pc.value_counts(batch.rejects["reason"]):
            kind = _kind_of(each["values"].as_py())
            kinds[kind if kind in kinds or len(kinds) < _MOST_KINDS else "other reasons"] += each["counts"].as_py()
        records = [{split: counts["records"] for split, counts in stats.counts.items()}]
        examples = {"max_rejected_rate": rejected}
        excerpts = {
            name: [
                LocatedExcerpt(split, batch.locations[file].short_place, batch.locate(file, line)[1], texts)
                for split, file, line, texts in listed
            ]
            for name, listed in stats.excerpts.items()
        }
        return cls(stats.counts, stats.histograms, stats.problems, examples, kinds, records, excerpts)

    @classmethod
    def merge(cls, parts: Sequence["Totals"]) -> "Totals":
        total = cls()
        for part in parts:
            for split, counts in part.counts.items():
                total.counts.setdefault(split, Counter()).update(counts)
            for split, histograms in part.histograms.items():
                for name, histogram in histograms.items():
                    total.histograms.setdefault(split, {}).setdefault(name, Counter()).update(histogram)
            for gate, examples in part.examples.items():
                _extend_by_split(total.examples.setdefault(gate, []), examples, _EXAMPLES_A_SPLIT)
            for name, excerpts in part.excerpts.items():
                _extend_by_split(total.excerpts.setdefault(name, []), excerpts, EXCERPTS)
            total.problems.update(part.problems)
            total.reject_kinds.update(part.reject_kinds)
            total.chunk_records.extend(part.chunk_records)
        for histograms in total.histograms.values():
            for name in TOKENS_LISTED.keys() & histograms.keys():
                histograms[name] = Counter(dict(histograms[name].most_common(_MOST_TOKENS)))
        return total

    def total(self, name: str) -> int:
        """A count over all splits."""
        return sum(counts[name] for counts in self.counts.values())

    def counts_of(self, split: str) -> Counter[str]:
        return self.counts.get(split, Counter())

    def histogram(self, split: str, name: str) -> Counter[str]:
        return self.histograms.get(split, {}).get(name, Counter())


@dataclass(frozen=True)
class OddRange:
    """A range of a file whose records are all rejected, or all lack a label."""

    split: str
    place: str
    records: int
    reason: str | None
    """Why the first was rejected; None if they lack a label."""


@dataclass(frozen=True)
class TokenizedChunks:
    totals: Totals
    fresh: int
    """How many of the chunks were not in the cache."""
    train_labels: LabelStats
    other_labels: LabelStats
    """Of the files of other splits than train."""
    kept: list[KeptStats]
    row_bytes: int
    """An estimate of the size of their rows."""
    odd_ranges: list[OddRange]
    files_read: dict[str, str]
    """What the user's functions have read: each file's hash, by its path."""

    @classmethod
    def merge(cls, parts: Sequence["TokenizedChunks"]) -> "TokenizedChunks":
        return cls(
            Totals.merge([part.totals for part in parts]),
            sum(part.fresh for part in parts),
            LabelStats.merge([part.train_labels for part in parts]),
            LabelStats.merge([part.other_labels for part in parts]),
            list(dict.fromkeys(stats for part in parts for stats in part.kept)),
            sum(part.row_bytes for part in parts),
            [file_range for part in parts for file_range in part.odd_ranges],
            {path: digest for part in parts for path, digest in part.files_read.items()},
        )


@dataclass(frozen=True)
class ArrangedChunks:
    totals: Totals
    rejects: list[StoredFile]
    samples: dict[str, list[Sample]]
    taken_numbers: dict[str, set[int]]
    """For each integer column, its real values among those that usually stand for a missing one."""

    @classmethod
    def merge(cls, parts: Sequence["ArrangedChunks"]) -> "ArrangedChunks":
        total = cls(Totals.merge([part.totals for part in parts]), [], {}, {})
        for part in parts:
            total.rejects.extend(part.rejects)
            for split, samples in part.samples.items():
                total.samples[split] = [*total.samples.get(split, []), *samples][:SAMPLE_ROWS]
            for name, numbers in part.taken_numbers.items():
                total.taken_numbers.setdefault(name, set()).update(numbers)
        return total


HASHED = TaskResults("hash", list[Scan])
SCANNED = TaskResults("scan", list[Scan])
TOKENIZED = ChunkResults("tokenize", TokenizedChunks)
COMPARED = TaskResults("compare", tuple[int, int])  # records, and verdicts
LISTED = TaskResults("list", int)  # keys
JUDGED = TaskResults("judge", tuple[int, int, int])  # keys, candidate pairs, and contaminated records
CHECKED = TaskResults("check", tuple[int, int])  # candidate pairs, and those that are similar
DEDUPLICATED = ChunkResults("deduplicate", Totals)
MEASURED = ChunkResults("measure", Totals)
ARRANGED = ChunkResults("encode", ArrangedChunks)
WRITTEN = TaskResults("write", Shard)


def check_equal(what: str, expected: int, found: int) -> None:
    """Fail if the results of two steps disagree."""
    if expected != found:
        raise LostWorkError(f"{expected:,} {what} went in and {found:,} came out")


def _extend_by_split(kept: list[Any], more: list[Any], most: int) -> None:
    """Add records to a list, as long as it has fewer than `most` of their split."""
    for record in more:
        if sum(each.split == record.split for each in kept) < most:
            kept.append(record)


def _kind_of(reason: str) -> str:
    """A reject's reason without its numbers and quoted values, so that like reasons can be counted together."""
    return re.sub(r"\d+", "N", re.sub(r"""(?<!\w)(['"]).*?\1""", "…", reason[:300]))
