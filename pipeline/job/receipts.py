"""Receipts: what workers report of each work item, from which the driver decides and checks."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from malmoi.transforms.batches import Ledger, list_rejects, rejects_of
from malmoi.transforms.errors import LostWorkError
from malmoi.transforms.reading import KeptCensus, LabelCensus, Scan
from malmoi.transforms.storage import StoredFile
from malmoi.transforms.writing.ptransforms import Shard

from ..versions import Sample
from .workspace import Receipts

EXAMPLES_A_CHUNK = 5
_MOST_KINDS = 100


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
class Tally:
    """What is kept of a batch's metadata: its ledger, a few examples for each gate, and counts in place of lists."""

    ledger: Ledger
    examples: dict[str, list[Example]] = field(default_factory=dict)
    reject_kinds: Counter[str] = field(default_factory=Counter)
    warnings: dict[str, str] = field(default_factory=dict)
    """The first warning about each file."""

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> "Tally":
        ledger = Ledger.of(batch)
        rejected = [
            Example(split, each["file"], each["line"], each["reason"][:300], each["raw"][:300])
            for each in islice(list_rejects(batch), EXAMPLES_A_CHUNK)
            for split, counts in ledger.counts.items()
            if counts["records_rejected"]
        ]
        kinds = Counter[str]()
        for each in pc.value_counts(rejects_of(batch)["reason"]):
            kind = _kind_of(each["values"].as_py())
            kinds[kind if kind in kinds or len(kinds) < _MOST_KINDS else "other reasons"] += each["counts"].as_py()
        warnings: dict[str, str] = {}
        for file, line, message in ledger.warnings:
            path, line = ledger.locate(file, line)
            warnings.setdefault(path, f"{path}, line {line}: {message}")
        bare = ledger.model_copy(update={"sources": [], "warnings": []})
        return cls(bare, {"max_rejected_rate": rejected}, kinds, warnings)


@dataclass(frozen=True)
class TokenizedChunk:
    tally: Tally
    was_cached: bool
    labels: LabelCensus
    kept: KeptCensus
    row_bytes: int
    """An estimate of the size of its rows."""


@dataclass(frozen=True)
class ComparedPartition:
    records: int
    duplicates: int
    in_train: Counter[str]
    """How many records of each split train has too."""


@dataclass(frozen=True)
class ArrangedChunk:
    tally: Tally
    rejects: StoredFile | None
    samples: dict[str, list[Sample]]
    taken_numbers: dict[str, list[int]]
    """For each integer column, its real values among those that usually stand for a missing one."""


SCANNED = Receipts("scan", list[Scan])
TOKENIZED = Receipts("tokenize", TokenizedChunk)
COMPARED = Receipts("compare", ComparedPartition)
DEDUPLICATED = Receipts("deduplicate", Tally)
MEASURED = Receipts("measure", Tally)
ARRANGED = Receipts("encode", ArrangedChunk)
WRITTEN = Receipts("write", Shard)


def check_equal(what: str, expected: int, found: int) -> None:
    """Fail if the receipts of two steps disagree."""
    if expected != found:
        raise LostWorkError(f"{expected:,} {what} went in and {found:,} came out")


def add_counts(tallies: Iterable[Tally], splits: list[str]) -> dict[str, Counter[str]]:
    totals = {split: Counter[str]() for split in splits}
    for tally in tallies:
        for split, counts in tally.ledger.counts.items():
            totals[split].update(counts)
    return totals


def add_histograms(tallies: Iterable[Tally], splits: list[str]) -> dict[str, dict[str, Counter[str]]]:
    totals: dict[str, dict[str, Counter[str]]] = {split: {} for split in splits}
    for tally in tallies:
        for split, histograms in tally.ledger.histograms.items():
            for name, histogram in histograms.items():
                totals[split].setdefault(name, Counter()).update(histogram)
    return totals


def _kind_of(reason: str) -> str:
    """A reject's reason without its numbers and quoted values, so that like reasons can be counted together."""
    return re.sub(r"\d+", "N", re.sub(r"""(?<!\w)(['"]).*?\1""", "…", reason[:300]))
