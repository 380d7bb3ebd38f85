"""Task results: what workers report of each work item, from which the driver decides and checks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

import pyarrow.compute as pc

from malmoi.transforms.core import EXCERPTS, Batch, Stats, list_rejects
from malmoi.transforms.core.stats import Example, Excerpt
from malmoi.transforms.errors import LostWorkError
from malmoi.transforms.sinks.shards import Shard
from malmoi.transforms.sources.files.file_ranges import Scan
from malmoi.transforms.sources.kept import KeptStats
from malmoi.transforms.sources.labels.stats import LabelStats
from malmoi.transforms.storage import StoredFile

from ..versions.statistics import Sample
from .exchange import ChunkResults, TaskResults

EXAMPLES_A_CHUNK, _EXAMPLES_A_SPLIT = 5, 20
SAMPLE_ROWS = 5
TOKENS_LISTED = {"known": 30, "unknown": 30, "tokens": 500, "characters": 1500, "sample_hashes": 500}
"""The histograms that have no bound, each with how many of the commonest a version's statistics list."""
_MOST_TOKENS, _MOST_KINDS = 5_000, 100


@dataclass(frozen=True)
class Totals(Stats):
    """What is reported of batches' stats, with their excerpts' files by name."""

    reject_kinds: Counter[str] = field(default_factory=Counter)
    chunk_records: list[dict[str, int]] = field(default_factory=list)
    """For each chunk in turn, the count `records` of each of its splits."""

    @classmethod
    def of(cls, batch: Batch) -> "Totals":
        def located(excerpt: Excerpt) -> Excerpt:
            location = batch.locations[int(excerpt.file)]
            return excerpt._replace(file=location.short_place, line=location.first_line + excerpt.line)

        stats, kinds = batch.stats, Counter[str]()
        rejected = [
            Example(split, each["file"], each["line"], each["reason"][:300], each["raw"][:300])
            for each in islice(list_rejects(batch), EXAMPLES_A_CHUNK)
            for split, counts in stats.counts.items()
            if counts["records_rejected"]
        ]
        for each in pc.value_counts(batch.rejects["reason"]):
            kind = _kind_of(each["values"].as_py())
            kinds[kind if kind in kinds or len(kinds) < _MOST_KINDS else "other reasons"] += each["counts"].as_py()
        return cls(
            stats.counts,
            stats.histograms,
            stats.problems,
            excerpts={name: list(map(located, own)) for name, own in stats.excerpts.items()},
            examples=stats.examples | {"max_rejected_rate": rejected},
            files_read=stats.files_read,
            reject_kinds=kinds,
            chunk_records=[{split: counts["records"] for split, counts in stats.counts.items()}],
        )

    @classmethod
    def merge(cls, parts: Sequence["Totals"]) -> "Totals":
        """The sum, with only the first few records and the commonest tokens."""
        total = sum(parts, Stats())
        for histograms in total.histograms.values():
            for name in TOKENS_LISTED.keys() & histograms.keys():
                histograms[name] = Counter(dict(histograms[name].most_common(_MOST_TOKENS)))
        return cls(
            total.counts,
            total.histograms,
            total.problems,
            excerpts={name: _first_of_each_split(own, EXCERPTS) for name, own in total.excerpts.items()},
            examples={gate: _first_of_each_split(own, _EXAMPLES_A_SPLIT) for gate, own in total.examples.items()},
            files_read=total.files_read,
            reject_kinds=sum((part.reject_kinds for part in parts), Counter[str]()),
            chunk_records=[records for part in parts for records in part.chunk_records],
        )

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

    chunk: int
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
        )


@dataclass(frozen=True)
class ArrangedChunks:
    totals: Totals
    rejects: list[StoredFile]
    """The files of the rejected records, and of the filtered ones."""
    samples: dict[str, list[Sample]]
    of_new_files: dict[str, Totals] = field(default_factory=dict)
    """On a night, the part of `totals` that each group of new files has."""

    @classmethod
    def merge(cls, parts: Sequence["ArrangedChunks"]) -> "ArrangedChunks":
        total = cls(Totals.merge([part.totals for part in parts]), [], {})
        for part in parts:
            total.rejects.extend(part.rejects)
            for split, samples in part.samples.items():
                total.samples[split] = [*total.samples.get(split, []), *samples][:SAMPLE_ROWS]
        for group in dict.fromkeys(group for part in parts for group in part.of_new_files):
            own = [part.of_new_files[group] for part in parts if group in part.of_new_files]
            total.of_new_files[group] = Totals.merge(own)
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
FINGERPRINTED = TaskResults("fingerprint", StoredFile)
WRITTEN = TaskResults("write", Shard)


def check_equal(what: str, expected: int, found: int) -> None:
    """Fail if the results of two steps disagree."""
    if expected != found:
        raise LostWorkError(f"{expected:,} {what} went in and {found:,} came out")


def _first_of_each_split(records: list[Any], most: int) -> list[Any]:
    seen: dict[str, Iterator[int]] = defaultdict(count)
    return [record for record in records if next(seen[record.split]) < most]


def without_quotes(message: str, but: str = "") -> str:
    """A message without the values that it quotes, but for those that stand as strings in this JSON."""

    def hide(quoted: re.Match[str]) -> str:
        return quoted[0] if f'"{quoted[0][1:-1]}"' in but else "…"

    return re.sub("(?:…, )+…", "…", re.sub(r"""(?<!\w)(['"])(?:\\.|.)*?(\1|$)""", hide, message))


def _kind_of(reason: str) -> str:
    """A reject's reason without its numbers and quoted values, so that like reasons can be counted together."""
    return re.sub(r"\d+", "N", without_quotes(reason[:300]))
