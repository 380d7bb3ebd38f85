"""Cutting a table's rows into cells, by the quickest way that the text allows. All ways give the same result."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....core.arrays import nest
from ....core.columns import CELLS, LINE, RAW
from ....core.strings import slices
from ...parsed import Parsed, split_lines
from .layout import TableLayout
from .quoting import row_text, split_cells, split_rows

_BAD_QUOTE = (
    "a quote never closes, or text follows the closing quote; if quotes are plain text set input.quoting: false"
)
_ESCAPED_QUOTE = "a quote comes after a backslash; if that marks it as text, set input.escape to the backslash"
_QUOTE, _NEWLINE = b'"\n'


def split_table(data: bytes, layout: TableLayout) -> Parsed:
    if layout.spaced or layout.is_escaped(data):
        return _split_row_by_row(data, layout)
    if layout.quoting and b'"' in data:
        return _split_by_parity(data, layout) or _split_row_by_row(data, layout)
    return _split_plainly(data, layout)


def _split_plainly(data: bytes, layout: TableLayout) -> Parsed:
    """Cut at every line end and delimiter. For text without quoting."""
    rows = split_lines(data)
    if b"\r" in data:  # Python's csv module on Windows often ends rows with CR CR LF
        rows = pc.ascii_rtrim(rows, "\r")
    cells = pc.split_pattern(rows, layout.delimiter)
    return Parsed({LINE: pa.array(np.arange(len(rows))), RAW: rows, CELLS: cells})


def _split_by_parity(data: bytes, layout: TableLayout) -> Parsed | None:
    """Cut quoted text as array work: a delimiter or line end counts only after an even number of quotes.

    That holds only if every quote opens a cell, closes one or is doubled. Returns None for any other text.
    """
    data = (data if data.endswith(b"\n") else data + b"\n").replace(b"\r\n", b"\n")
    raw, delimiter = np.frombuffer(data, np.uint8), ord(layout.delimiter)
    quotes = np.flatnonzero(raw == _QUOTE)
    neighbours = np.append(raw[quotes[::2] - 1], raw[quotes[1::2] + 1])
    if len(quotes) % 2 or b"\r\n" in data or not np.isin(neighbours, [delimiter, _NEWLINE, _QUOTE]).all():
        return None
    marks = np.flatnonzero((raw == delimiter) | (raw == _NEWLINE))
    ends = marks[np.searchsorted(quotes, marks) % 2 == 0]
    starts = np.append(0, ends[:-1] + 1)
    is_quoted = raw[starts] == _QUOTE
    cells = pc.replace_substring(slices(data, starts + is_quoted, ends - is_quoted), '""', '"')
    row_splits = np.append(0, np.flatnonzero(raw[ends] == _NEWLINE) + 1)
    row_starts, row_ends = starts[row_splits[:-1]], ends[row_splits[1:] - 1]
    lines = pa.array(np.searchsorted(marks[raw[marks] == _NEWLINE], row_starts))
    return Parsed({LINE: lines, RAW: slices(data, row_starts, row_ends), CELLS: nest(row_splits, cells)})


def _split_row_by_row(data: bytes, layout: TableLayout) -> Parsed:
    """Cut any text, slowly, by the grammar in `quoting`, and reject the rows whose quotes are malformed."""
    parsed, line = Parsed(), 0
    lines, raws = [], []
    for row, is_well_formed in split_rows(layout, data):
        if is_well_formed:
            lines.append(line)
            raws.append(row_text(row))
        else:
            parsed.add_reject(
                line, _ESCAPED_QUOTE if b'\\"' in row and not layout.escape else _BAD_QUOTE, row_text(row)
            )
        line += row.count(b"\n")
    parsed.columns = {
        LINE: pa.array(lines, pa.int64()),
        RAW: pa.array(raws, pa.string()),
        CELLS: pa.array([split_cells(raw, layout) for raw in raws], pa.list_(pa.string())),
    }
    return parsed
