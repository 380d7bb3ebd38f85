"""The ledger: a batch's place in the corpus, and the counts that account for its records."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .arrays import Array, to_numpy
from .columns import FILE, LINE, SOURCE_FILE, SOURCE_LINE, TOKEN_SEPARATOR
from .metadata import Metadata, text_fields
from .rows import rows_by_split, select_rows, with_columns

EXCERPTS = 3
_CHARACTERS_SHOWN, _TOKENS_SHOWN = 200, 60


class Source(NamedTuple):
    """A stretch of an input file. `name` is its path below the folder that all input shares."""

    path: str
    name: str
    first_line: int
    sheet: str = ""
    """Set where several sheets of a workbook are read."""

    @property
    def place(self) -> str:
        """The path, with any sheet."""
        return self._with_sheet(self.path)

    @property
    def short_place(self) -> str:
        """The name, with any sheet."""
        return self._with_sheet(self.name)

    def _with_sheet(self, file: str) -> str:
        return f"{file}[{self.sheet}]" if self.sheet else file


class Excerpt(NamedTuple):
    """The start of a record's texts, or else of their tokens. `file` and `line` are as `_file` and `_line`."""

    split: str
    file: int
    line: int
    texts: list[str | list[str]]


class Ledger(Metadata):
    """Travels with its batch, so that no step needs a second output for its counts."""

    KEY = b"malmoi.ledger"

    order: int = 0
    """The batch's place among all batches."""
    part: int = 0
    """Where a batch's rows had to be cut into several batches: which of these this is. Part 0 has all the counts."""
    sources: list[Source] = []
    source_records: list[int] = []
    """How many records were read from each source, rejects included."""
    unlabelled_sources: list[int] = []
    """The sources that have records, and none with a label."""
    counts: dict[str, Counter[str]] = {}
    """Split -> counts such as `records_read`."""
    histograms: dict[str, dict[str, Counter[str]]] = {}
    """Split -> histograms such as `lengths`. In `filtered`, each cleaning step counts the records that it left out."""
    problems: Counter[str] = Counter()
    """What the tokenizer found in the texts, for it to warn of."""
    files_read: dict[str, str] = {}
    """What the user's functions have read: each file's hash, by its path."""
    excerpts: dict[str, list[Excerpt]] = {}
    """For the report: the first records that each cleaning step left out."""

    def locate(self, file: int, line: int) -> tuple[str, int]:
        """Values of `_file` and `_line` -> the file's path, and the line in it."""
        return (self.sources[file].place, self.sources[file].first_line + line) if self.sources else ("", line)

    def add(self, split: str, name: str, amount: int) -> None:
        self.counts.setdefault(split, Counter())[name] += amount

    def add_to_histogram(self, split: str, name: str, amounts: Iterable[tuple[object, int]]) -> None:
        histogram = self.histograms.setdefault(split, {}).setdefault(name, Counter())
        for value, amount in amounts:
            histogram[str(value)] += amount

    def tally(self, batch: pa.RecordBatch, name: str, amounts: Array | int = 1) -> None:
        """Add each row's amount to the count `name` of the row's split."""
        for split, rows in rows_by_split(batch):
            self.add(split, name, int(np.broadcast_to(amounts, len(rows))[rows].sum()))

    def tally_values(self, batch: pa.RecordBatch, name: str, values: Array) -> None:
        """Add each row's value to the histogram `name` of the row's split."""
        for split, rows in rows_by_split(batch):
            distinct, counts = np.unique(values[rows], return_counts=True)
            self.add_to_histogram(split, name, zip(distinct.tolist(), counts.tolist(), strict=True))

    def add_excerpts(self, batch: pa.RecordBatch, name: str, chosen: Array) -> None:
        """Keep the start of the first few records of this mask, in each split."""
        for split, rows in rows_by_split(batch) if FILE in batch.schema.names else ():
            for row in np.flatnonzero(chosen & rows)[:EXCERPTS].tolist():
                texts = [
                    batch[field.text][row].as_py()[:_CHARACTERS_SHOWN].replace(TOKEN_SEPARATOR, " ")
                    for field in text_fields(batch, "text")
                ] or [
                    batch[field.tokens][row].values[:_TOKENS_SHOWN].to_pylist()
                    for field in text_fields(batch, "tokens")
                ]
                excerpt = Excerpt(split, batch[FILE][row].as_py(), batch[LINE][row].as_py(), texts)
                self.excerpts.setdefault(name, []).append(excerpt)


def filter_out(batch: pa.RecordBatch, unwanted: Array, step: str, with_excerpts: bool = True) -> pa.RecordBatch:
    """Leave records out, and count them under the name of the cleaning step that does so."""
    if not unwanted.any():
        return batch
    ledger = Ledger.of(batch)
    ledger.add_excerpts(batch, step, unwanted & with_excerpts)
    for split, rows in rows_by_split(batch):
        if count := int(np.count_nonzero(unwanted & rows)):
            ledger.add(split, "records_filtered", count)
            ledger.add_to_histogram(split, "filtered", [(step, count)])
    return ledger.attach(select_rows(batch, ~unwanted))


def with_provenance(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Add the columns `source` and `line` to a batch that was read from files."""
    sources, files = Ledger.of(batch).sources, to_numpy(batch[FILE])
    names = pa.array([source.short_place for source in sources], pa.string()).take(files)
    lines = np.array([source.first_line for source in sources], np.int64)[files] + to_numpy(batch[LINE])
    return with_columns(batch, {SOURCE_FILE.name: names, SOURCE_LINE.name: lines})
