"""Receipts: what workers report of each work item, from which the driver decides and checks."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from malmoi.transforms.batches import Ledger, list_rejects, rejects_of
from malmoi.transforms.errors import LostWorkError
from malmoi.transforms.reading import LabelCensus, Scan
from malmoi.transforms.storage import StoredFile
from malmoi.transforms.writing.ptransforms import Shard

from ..versions import Sample
from .workspace import Receipts

REJECTS_SHOWN = 5


@dataclass(frozen=True)
class Tally:
    """A batch's ledger, with its first rejects, a count of each kind of reject, and its warnings by file."""

    ledger: Ledger
    first_rejects: list[str]
    reject_kinds: Counter[str]
    warnings: dict[str, str]

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> "Tally":
        ledger = Ledger.of(batch)
        shown = list(map(_describe, islice(list_rejects(batch), REJECTS_SHOWN)))
        kinds = Counter[str]()
        for each in pc.value_counts(rejects_of(batch)["reason"]).to_pylist():
            kinds[_kind_of(each["values"])] += each["counts"]
        warnings: dict[str, str] = {}
        for file, line, message in ledger.warnings:
            path, line = ledger.locate(file, line)
            warnings.setdefault(path, f"{path}, line {line}: {message}")
        return cls(ledger.model_copy(update={"sources": [], "warnings": []}), shown, kinds, warnings)


@dataclass(frozen=True)
class TokenizedChunk:
    tally: Tally
    was_cached: bool
    labels: LabelCensus
    kept_columns: str
    """The Arrow schema of the kept columns, in hexadecimal."""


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


def _describe(reject: dict[str, Any]) -> str:
    return f"  {reject['file']}, line {reject['line']}: {reject['reason'][:300]}: {reject['raw'][:100]!r}"


def _kind_of(reason: str) -> str:
    """A reject's reason without its numbers and quoted values, so that like reasons can be counted together."""
    return re.sub(r"\d+", "N", re.sub(r"""(?<!\w)(['"]).*?\1""", "…", reason[:300]))
