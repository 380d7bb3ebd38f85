"""CSV and TSV."""

import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array, bounds_of, ordinals, to_numpy, unnest
from ..errors import UserError
from .cells import split_table
from .columns import wanted_columns
from .header import find_columns, find_header, first_rows, loose, spells
from .parsed import Parsed, is_blank
from .pieces import Piece, Scanner, TableLayout, head_of, last_line_end
from .quoting import last_row_end
from .settings import InputSettings
from .stream import TextStream

_BLANK_LINES = re.compile(r"[ \t\r\n]*\n")
_PROSE_COMMA = re.compile(r',(?:[^\S\n]|(?<=\d,)(?=\d{3}(?:,\d{3}){0,4}+[^\d,"\n]))')
"""One before a space, or one within a number that text follows."""
_SWALLOWS_ROWS = (
    "a quoted cell spans lines that look like rows of their own; if a stray quote swallowed them, mend it or "
    "set input.quoting: false"
)
_LOOKS_QUOTED = (
    "cells look CSV-quoted, and their quotes are read as text; set input.quoting to true, or to false to confirm"
)


def scan(stream: TextStream, scanner: Scanner) -> None:
    while blank := _BLANK_LINES.match(head := head_of(stream)):
        stream.take(blank.end())
    if not head.strip():
        return
    if "\r" in head.partition("\n")[0].rstrip():
        stream.end_lines_at_cr()
        head = head_of(stream)
    if "\0" in head.partition("\n")[0]:
        raise UserError(f"{stream.file.path} has NUL bytes in its first line; for UTF-16, set input.encoding")
    layout, header_end = find_header(head.encode(), stream.file, scanner.settings)
    if _has_rows_above_header(stream.take(header_end), layout):
        scanner.warn(
            f"has its header on line {stream.line - 1}, and the full rows above it are left out; "
            "if that line is data, check the column names in input.text and the like"
        )
    scanner.scan.layout = layout
    if scanner.settings.label and not find_columns(layout.header, scanner.settings.label):
        scanner.scan.columns_without_label = layout.header
    scanner.cut(stream, "table", partial(last_row_end, layout) if layout.quoting else last_line_end)


def parse(data: bytes, piece: Piece, settings: InputSettings) -> Parsed:
    layout = piece.layout
    assert layout is not None
    parsed = split_table(data, layout)
    if layout.quoting:
        _warn_of_swallowed_rows(parsed, layout)
    if settings.quoting is None and not layout.quoting and (line := first_quoted_line(data, layout)) is not None:
        parsed.warnings.append((line, _LOOKS_QUOTED))
    _set_aside_odd_rows(parsed, layout)
    bounds, cells = unnest(parsed.columns.pop("_cells"))
    for ours, theirs in wanted_columns(settings).items():
        for index in find_columns(layout.header, theirs):
            parsed.columns[ours] = cells.take(bounds[:-1] + index)
    return parsed


def _has_rows_above_header(top: bytes, layout: TableLayout) -> bool:
    """Titles fill few cells. Full rows suggest that a cell of data merely spells a column's name."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in first_rows(top, layout)]
    return any(count >= filled[-1] for count in filled[:-1])


def _warn_of_swallowed_rows(parsed: Parsed, layout: TableLayout) -> None:
    spans_lines = pc.match_substring(parsed.columns["_raw"], "\n")
    lines, raws = (parsed.columns[name].filter(spans_lines).to_pylist() for name in ("_line", "_raw"))
    width = _width(layout)
    for line, raw in zip(lines, raws, strict=True):
        if _holds_rows(raw, layout, width):
            parsed.warnings.append((line, _SWALLOWS_ROWS))
            return


def _holds_rows(raw: str, layout: TableLayout, width: int) -> bool:
    """Whether most lines of a row that spans several could each be a row."""
    text = _PROSE_COMMA.sub("", raw) if layout.delimiter == "," and not layout.spaced else raw
    counts = [line.count(layout.delimiter) for line in text.split("\n") if line.strip()]
    return 2 * sum(count >= width - 1 for count in counts) > len(counts)


def _width(layout: TableLayout) -> int:
    """Columns up to the last one that has a name."""
    return max(index + 1 for index, name in enumerate(layout.header) if name.strip())


def _set_aside_odd_rows(parsed: Parsed, layout: TableLayout) -> None:
    bounds, cells = unnest(parsed.columns["_cells"])
    widths, filled = np.diff(bounds), ~is_blank(cells)
    is_empty = np.diff(bounds_of(filled)[bounds]) == 0
    overflows = np.diff(bounds_of(filled & (ordinals(widths) >= len(layout.header)))[bounds]) > 0
    misfits = (overflows | (widths < _width(layout))) & ~is_empty
    repeats = _repeats_header(bounds, cells, layout)
    bad = misfits | repeats
    raws = parsed.columns["_raw"].filter(pa.array(bad)).to_pylist()
    reasons = [
        "repeats the header" if repeat else _misfit(width, raw, layout)
        for width, raw, repeat in zip(widths[bad], raws, repeats[bad], strict=True)
    ]
    parsed.drop(is_empty)
    parsed.reject(bad[~is_empty], reasons)


def _repeats_header(bounds: Array, cells: pa.StringArray, layout: TableLayout) -> Array:
    """Files joined with `cat` have these rows. With one column there is no telling."""
    repeats, last = np.zeros(len(bounds) - 1, bool), _width(layout) - 1
    if last and loose(name := layout.header[last].strip()):
        rows = np.flatnonzero(np.diff(bounds) > last)
        for row in rows[to_numpy(pc.equal(pc.utf8_trim_whitespace(cells.take(bounds[rows] + last)), name))]:
            repeats[row] = spells(cells[bounds[row] : bounds[row + 1]].to_pylist(), layout.header)
    return repeats


def _misfit(width: int, raw: str, layout: TableLayout) -> str:
    reason = f"has {width} cell{'s' * (int(width) != 1)} where the table has {len(layout.header)} columns"
    return reason + "; if its cells are quoted set input.quoting: true" * ('"' in raw and not layout.quoting)


def first_quoted_line(data: bytes, layout: TableLayout) -> int | None:
    """Where rows that were read without quoting first show that a CSV writer quoted them, if they do."""
    if b'"' not in data:
        return None
    bounds, cells = unnest(split_table(data, layout).columns["_cells"])
    quoted = to_numpy(pc.match_substring_regex(cells, r'^"([^"]|"")*"$'))
    doubled = quoted & to_numpy(pc.match_substring_regex(cells, r'^".*"".*"$'))
    if doubled.any() or 2 * quoted.sum() > len(bounds) - 1:
        return int(np.searchsorted(bounds, np.argmax(doubled if doubled.any() else quoted), "right")) - 1
    spans_lines = re.search(rb'"(?<![^\t\n]")[^"\t\n]*+\n[^"\t]*+"(?:\t|\r?$)', data, re.MULTILINE)
    return data.count(b"\n", 0, spans_lines.start()) if spans_lines else None
