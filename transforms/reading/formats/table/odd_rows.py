"""Finding the rows of a table that are malformed, or that suggest that the table is being misread."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....batches.arrays import Array, bounds_of, ordinals, to_numpy, unnest
from ....batches.columns import CELLS, LINE, RAW
from ...names import loose
from ...parsed import Parsed, is_blank
from .cells import split_table
from .header import first_rows, is_header_row
from .layout import TableLayout

_PROSE_COMMA = re.compile(r',(?:[^\S\n]|(?<=\d,)(?=\d{3}(?:,\d{3}){0,4}+[^\d,"\n]))')
"""A comma that is probably no delimiter: one before a space, or a thousands separator in running text."""
_SWALLOWS_ROWS = (
    "a quoted cell spans lines that look like rows of their own; if a stray quote swallowed them, mend it or "
    "set input.quoting: false"
)


def has_rows_above_header(top: bytes, layout: TableLayout) -> bool:
    """Whether a row above the header has as many filled cells, which suggests that the header is really data.

    A title above a table fills only a few cells. `top` is the file up to the end of the header.
    """
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in first_rows(top, layout)]
    return any(count >= filled[-1] for count in filled[:-1])


def warn_of_swallowed_rows(parsed: Parsed, layout: TableLayout) -> None:
    """Warn of the first quoted cell that seems to hold whole rows, as happens after a stray quote."""
    spans_lines = pc.match_substring(parsed.columns[RAW], "\n")
    lines, raws = (parsed.columns[name].filter(spans_lines).to_pylist() for name in (LINE, RAW))
    width = _width(layout)
    for line, raw in zip(lines, raws, strict=True):
        if _holds_rows(raw, layout, width):
            parsed.warnings.append((line, _SWALLOWS_ROWS))
            return


def _holds_rows(raw: str, layout: TableLayout, width: int) -> bool:
    """Whether most lines of a multi-line row have enough delimiters to be rows of their own."""
    text = _PROSE_COMMA.sub("", raw) if layout.delimiter == "," and not layout.spaced else raw
    counts = [line.count(layout.delimiter) for line in text.split("\n") if line.strip()]
    return 2 * sum(count >= width - 1 for count in counts) > len(counts)


def _width(layout: TableLayout) -> int:
    """The number of columns, up to the last one that has a name."""
    return max(index + 1 for index, name in enumerate(layout.header) if name.strip())


def set_aside_odd_rows(parsed: Parsed, layout: TableLayout) -> None:
    """Drop the empty rows, and reject those that have the wrong number of cells or repeat the header."""
    bounds, cells = unnest(parsed.columns[CELLS])
    widths, filled = np.diff(bounds), ~is_blank(cells)
    is_empty = np.diff(bounds_of(filled)[bounds]) == 0
    overflows = np.diff(bounds_of(filled & (ordinals(widths) >= len(layout.header)))[bounds]) > 0
    misfits = (overflows | (widths < _width(layout))) & ~is_empty
    repeats = _repeats_header(bounds, cells, layout)
    bad = misfits | repeats
    raws = parsed.columns[RAW].filter(pa.array(bad)).to_pylist()
    reasons = [
        "repeats the header" if repeat else _misfit(width, raw, layout)
        for width, raw, repeat in zip(widths[bad], raws, repeats[bad], strict=True)
    ]
    parsed.drop(is_empty)
    parsed.reject(bad[~is_empty], reasons)


def _repeats_header(bounds: Array, cells: pa.StringArray, layout: TableLayout) -> Array:
    """Whether each row repeats the header, as in files joined with `cat`. Never true in a one-column table."""
    repeats, last = np.zeros(len(bounds) - 1, bool), _width(layout) - 1
    if last and loose(name := layout.header[last].strip()):
        rows = np.flatnonzero(np.diff(bounds) > last)
        for row in rows[to_numpy(pc.equal(pc.utf8_trim_whitespace(cells.take(bounds[rows] + last)), name))]:
            repeats[row] = is_header_row(cells[bounds[row] : bounds[row + 1]].to_pylist(), layout.header)
    return repeats


def _misfit(width: int, raw: str, layout: TableLayout) -> str:
    """The reason for rejecting a row that has the wrong number of cells."""
    reason = f"has {width} cell{'s' * (int(width) != 1)} where the table has {len(layout.header)} columns"
    return reason + "; if its cells are quoted set input.quoting: true" * ('"' in raw and not layout.quoting)


def first_quoted_line(data: bytes, layout: TableLayout) -> int | None:
    """Find the first line that looks CSV-quoted in text that is read without quoting; None if there is none."""
    if b'"' not in data:
        return None
    bounds, cells = unnest(split_table(data, layout).columns[CELLS])
    quoted = to_numpy(pc.match_substring_regex(cells, r'^"([^"]|"")*"$'))
    doubled = quoted & to_numpy(pc.match_substring_regex(cells, r'^".*"".*"$'))
    if doubled.any() or 2 * quoted.sum() > len(bounds) - 1:
        return int(np.searchsorted(bounds, np.argmax(doubled if doubled.any() else quoted), "right")) - 1
    spans_lines = re.search(rb'"(?<![^\t\n]")[^"\t\n]*+\n[^"\t]*+"(?:\t|\r?$)', data, re.MULTILINE)
    return data.count(b"\n", 0, spans_lines.start()) if spans_lines else None
