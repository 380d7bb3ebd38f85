"""What every format's parser returns."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core import REJECTS
from ..core.arrays import Array, to_numpy
from ..core.columns import LINE, RAW
from ..core.strings import find_bytes, slices

TOTALS_AND_UNITS, WHERE = "totals_and_units", "where"
"""The names under which reading counts records as filtered."""
_REJECTS_HELD = 10_000


@dataclass
class Parsed:
    """A range's records as columns under the batch's names, and its rejects. Lines count from 0 in the range."""

    columns: dict[str, pa.Array] = field(default_factory=dict)
    filtered: list[tuple[str, dict[str, pa.Array], Array]] = field(default_factory=list)
    """For each step that has left records out: its name, the columns as it found them, and the mask of those."""
    fields_found: Counter[str] = field(default_factory=Counter)
    """How many of the records, filtered or not, have each field that a condition or template reads."""
    _rejects: list[pa.RecordBatch] = field(default_factory=list)
    _held: list[tuple[int, str, str]] = field(default_factory=list)

    def add_reject(self, line: int, reason: str, raw: str) -> None:
        """Reject a record that is not among the columns."""
        self._held.append((line, reason, raw))
        if len(self._held) == _REJECTS_HELD:  # Python's objects take many times the memory of Arrow's
            self._store_held()

    def reject(self, bad: Array, reasons: Iterable[str] | pa.Array) -> None:
        """Move the rows of this mask to the rejects, given a reason for each."""
        if bad.any():
            mask = pa.array(bad)
            self._store(self.columns[LINE].filter(mask), reasons, self.columns[RAW].filter(mask))
            self.drop(bad)

    def reject_rows(self, reasons: Mapping[int, str]) -> None:
        """Move these rows, which are in order, to the rejects."""
        if reasons:
            self.reject(np.isin(np.arange(len(self.columns[LINE])), list(reasons)), reasons.values())

    def filter_out(self, unwanted: Array, name: str) -> None:
        """Leave records out, and count them under this name."""
        if unwanted.any():
            self.filtered.append((name, dict(self.columns), unwanted))
            self.drop(unwanted)

    def drop(self, unwanted: Array) -> None:
        """Remove rows that are no records, such as blank ones."""
        if unwanted.any():
            wanted = pa.array(~unwanted)
            self.columns = {name: column.filter(wanted) for name, column in self.columns.items()}

    def rejects(self) -> pa.RecordBatch:
        """All rejects, as a table of the schema `REJECTS` in which the file is 0."""
        self._store_held()
        return pa.concat_batches(self._rejects)

    def _store_held(self) -> None:
        self._store(*([each[place] for each in self._held] for place in range(3)))
        self._held.clear()

    def _store(self, *columns: Iterable[object]) -> None:
        lines, reasons, raws = (pa.array(each, kind) for each, kind in zip(columns, REJECTS.types[1:], strict=True))
        self._rejects.append(pa.record_batch([np.zeros(len(lines), np.int32), lines, reasons, raws], REJECTS))


def split_lines(data: bytes) -> pa.StringArray:
    """Cut UTF-8 into its lines, which end at LF or CRLF only."""
    raw = np.frombuffer(data, np.uint8)
    feeds = find_bytes(raw, [b"\n"])
    ends = feeds if data.endswith(b"\n") else np.append(feeds, len(data))
    starts = np.append(0, ends[:-1] + 1)
    return slices(data, starts, ends - ((ends > starts) & (raw[ends - 1] == 13) if data else 0))


def is_blank(texts: pa.StringArray) -> Array:
    return to_numpy(pc.equal(pc.binary_length(pc.utf8_trim_whitespace(texts)), 0))
