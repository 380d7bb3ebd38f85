"""What every format's parser returns."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array, to_numpy
from ..strings import from_utf8

PRESPLIT_SEPARATOR = "\x1f"
"""Joins the tokens of a cell that came as a list. It is white space to every other step."""


@dataclass
class Parsed:
    """Columns under our names, with `_line` (from 0) and `_raw`; and the (line, reason, raw) of malformed rows."""

    columns: dict[str, pa.Array]
    rejects: list[tuple[int, str, str]] = field(default_factory=list)
    warnings: list[tuple[int, str]] = field(default_factory=list)

    def reject(self, bad: Array, reasons: list[str]) -> None:
        if bad.any():
            mask = pa.array(bad)
            lines, raws = (self.columns[name].filter(mask).to_pylist() for name in ("_line", "_raw"))
            self.rejects += zip(lines, reasons, raws, strict=True)
            self.drop(bad)

    def drop(self, unwanted: Array) -> None:
        if unwanted.any():
            wanted = pa.array(~unwanted)
            self.columns = {name: column.filter(wanted) for name, column in self.columns.items()}


def split_lines(data: bytes) -> pa.StringArray:
    """UTF-8 -> its lines, which end at LF or CRLF only."""
    raw = np.frombuffer(data, np.uint8)
    feeds = np.flatnonzero(raw == 10)
    ends = feeds if data.endswith(b"\n") else np.append(feeds, len(data))
    starts = np.append(0, ends[:-1] + 1)
    return slices(data, starts, ends - ((ends > starts) & (raw[ends - 1] == 13) if data else 0))


def slices(data: bytes, starts: Array, stops: Array) -> pa.StringArray:
    """Ranges of UTF-8, in order. They alternate with the gaps between them, so that one take drops those."""
    bounds = np.column_stack([starts, stops]).ravel()
    return from_utf8(bounds, data).take(np.arange(0, len(bounds), 2))


def is_blank(texts: pa.StringArray) -> Array:
    return to_numpy(pc.equal(pc.binary_length(pc.utf8_trim_whitespace(texts)), 0))
