"""CSV and TSV."""

import csv
import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import bounds_of, ordinals, to_numpy, unnest
from ..errors import UserError
from .columns import wanted_columns
from .header import find_columns, find_header, split_cells
from .parsed import Parsed, is_blank, split_lines
from .pieces import Piece, Scanner, TableLayout, head_of, last_line_end
from .quoting import last_row_end, split_rows
from .settings import InputSettings
from .stream import TextStream

_BAD_QUOTE = (
    "a quote never closes, or text follows the closing quote; if quotes are plain text set input.quoting: false"
)


def scan(stream: TextStream, scanner: Scanner) -> None:
    head = head_of(stream)
    if not head.strip():
        head = head_of(stream, 1 << 20)
    if not head.strip():
        return
    if "\r" in head.partition("\n")[0].rstrip():
        stream.end_lines_at_cr()
        head = head_of(stream)
    if "\0" in head.partition("\n")[0]:
        raise UserError(f"{stream.file.path} has NUL bytes in its first line; for UTF-16, set input.encoding")
    layout, header_end = find_header(head.encode(), stream.file, scanner.settings)
    stream.take(header_end)
    scanner.scan.layout = layout
    scanner.cut(stream, "table", partial(last_row_end, layout) if layout.quoting else last_line_end)


def parse(data: bytes, piece: Piece, settings: InputSettings) -> Parsed:
    layout = piece.layout
    assert layout is not None
    needs_csv = (layout.quoting and b'"' in data) or layout.spaced
    parsed = _split_with_csv(data, layout) if needs_csv else _split_plainly(data, layout)
    if settings.quoting is None and not layout.quoting:
        _warn_of_quoting(parsed, data, layout)
    _set_aside_odd_rows(parsed, layout, has_header=not settings.columns)
    bounds, cells = unnest(parsed.columns.pop("_cells"))
    for ours, theirs in wanted_columns(settings).items():
        for index in find_columns(layout.header, theirs):
            parsed.columns[ours] = cells.take(bounds[:-1] + index)
    return parsed


def _split_plainly(data: bytes, layout: TableLayout) -> Parsed:
    rows = split_lines(data)
    cells = pc.split_pattern(rows, layout.delimiter)
    return Parsed({"_line": pa.array(np.arange(len(rows))), "_raw": rows, "_cells": cells})


def _split_with_csv(data: bytes, layout: TableLayout) -> Parsed:
    parsed, line = Parsed({}), 0
    lines, raws, cells = [], [], []
    for row, is_well_formed in split_rows(layout, data):
        raw = row.decode().replace("\r\n", "\n")[:-1]
        try:
            if not is_well_formed:
                raise csv.Error(_BAD_QUOTE)
            cells.append(split_cells(raw, layout))
            lines.append(line)
            raws.append(raw)
        except csv.Error as error:
            parsed.rejects.append((line, str(error), raw))
        if (spanned := row.count(b"\n")) > 1 and not parsed.warnings and _holds_rows(raw, layout):
            parsed.warnings.append((line, _swallowing(spanned)))
        line += spanned
    parsed.columns = {
        "_line": pa.array(lines, pa.int64()),
        "_raw": pa.array(raws, pa.string()),
        "_cells": pa.array(cells, pa.list_(pa.string())),
    }
    return parsed


def _holds_rows(raw: str, layout: TableLayout) -> bool:
    """Whether the lines of a row that spans several could each be a row."""
    lines = [line for line in raw.split("\n") if line.strip()]
    return 2 * sum(line.count(layout.delimiter) >= _width(layout) - 1 for line in lines) > len(lines)


def _swallowing(lines: int) -> str:
    return (
        f"a quoted cell spans {lines} lines that look like rows of their own; if a stray quote swallowed them, "
        "set input.quoting: false"
    )


def _width(layout: TableLayout) -> int:
    """Columns up to the last one that has a name."""
    return max(index + 1 for index, name in enumerate(layout.header) if name.strip())


def _set_aside_odd_rows(parsed: Parsed, layout: TableLayout, has_header: bool) -> None:
    bounds, cells = unnest(parsed.columns["_cells"])
    widths, filled = np.diff(bounds), ~is_blank(cells)
    is_empty = np.diff(bounds_of(filled)[bounds]) == 0
    overflows = np.diff(bounds_of(filled & (ordinals(widths) >= len(layout.header)))[bounds]) > 0
    misfits = (overflows | (widths < _width(layout))) & ~is_empty
    repeats = np.zeros(len(widths), bool)
    if has_header and _width(layout) > 1:
        repeats = to_numpy(pc.equal(parsed.columns["_raw"], layout.delimiter.join(layout.header)))
    bad = misfits | repeats
    reasons = [
        "repeats the header" if repeat else f"has {width} cells where the table has {len(layout.header)} columns"
        for width, repeat in zip(widths[bad], repeats[bad], strict=True)
    ]
    parsed.drop(is_empty)
    parsed.reject(bad[~is_empty], reasons)


def _warn_of_quoting(parsed: Parsed, data: bytes, layout: TableLayout) -> None:
    if b'"' not in data:
        return
    bounds, cells = unnest(parsed.columns["_cells"])
    opens = to_numpy(pc.starts_with(cells, '"'))
    quoted = to_numpy(pc.match_substring_regex(cells, r'^"([^"]|"")*"$'))
    doubled = quoted & to_numpy(pc.match_substring_regex(cells, r'^".*"".*"$'))
    spans_lines = re.search(rb'(?:^|\t)"[^"\t\n]*+\n[^"\t]*+"(?:\t|\r?$)', data, re.MULTILINE)
    if spans_lines or doubled.any() or 2 * quoted.sum() > len(bounds) - 1:
        row = int(np.searchsorted(bounds, np.argmax(doubled if doubled.any() else opens), "right")) - 1
        message = "cells look CSV-quoted, and their quotes are read as text; set input.quoting to true, or to false"
        parsed.warnings.append((row, message + " to confirm"))
