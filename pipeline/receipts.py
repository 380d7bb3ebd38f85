"""What each kind of task reports."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from malmoi.transforms.batches import Ledger, Reject
from malmoi.transforms.reading.labels import LabelCensus
from malmoi.transforms.reading.pieces import Scan
from malmoi.transforms.writing.shards import Shard, StoredFile

from .manifest import Sample
from .workspace import Receipts

REJECTS_SHOWN = 5


@dataclass(frozen=True)
class Tally:
    """A batch's ledger, with only the first of its rejects and a count of their kinds."""

    ledger: Ledger
    reasons: Counter[str]

    @classmethod
    def of(cls, ledger: Ledger) -> "Tally":
        reasons = Counter(map(_kind_of, ledger.rejects))
        shown = [reject._replace(raw=reject.raw[:100]) for reject in ledger.rejects[:REJECTS_SHOWN]]
        return cls(ledger.model_copy(update={"rejects": shown, "sources": []}), reasons)


@dataclass(frozen=True)
class Tokenized(Tally):
    """`kept_columns` is their Arrow schema, in hexadecimal."""

    was_cached: bool
    labels: LabelCensus
    kept_columns: str


@dataclass(frozen=True)
class Compared:
    records: int
    duplicates: int
    in_train: Counter[str]


@dataclass(frozen=True)
class Arranged(Tally):
    rejects: StoredFile | None
    samples: dict[str, list[Sample]]


SCANNED = Receipts("scan", list[Scan])
TOKENIZED = Receipts("tokenize", Tokenized)
COMPARED = Receipts("compare", Compared)
DEDUPLICATED = Receipts("deduplicate", Tally)
MEASURED = Receipts("measure", Tally)
ARRANGED = Receipts("encode", Arranged)
WRITTEN = Receipts("write", Shard)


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


def _kind_of(reject: Reject) -> str:
    return re.sub(r"\d+", "N", re.sub(r"""(?<!\w)(['"]).*?\1""", "…", reject.reason[:300]))
