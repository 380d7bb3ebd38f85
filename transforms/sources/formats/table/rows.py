"""Making records of a table's rows, without those that are empty or malformed."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....core.arrays import Array, bounds_of, ordinals, to_numpy, unnest
from ....core.columns import CELLS, LABEL, RAW
from ...columns import wanted_columns
from ...files.file_ranges import Scanner
from ...names import find_columns, loose
from ...parsed import Parsed, is_blank
from ...source import Source
from .header import is_header_row
from .layout import TableLayout
from .totals import leave_out_totals


def note_label(header: Sequence[str], scanner: Scanner, source: Source) -> None:
    if (label := wanted_columns(source).get(LABEL)) and not find_columns(header, label):
        scanner.note_lack_of_label(header)


def take_columns(parsed: Parsed, layout: TableLayout, source: Source) -> Parsed:
    """Replace the rows' cells by the wanted columns."""
    _set_aside_odd_rows(parsed, layout)
    bounds, cells = unnest(parsed.columns[CELLS])
    for ours, theirs in wanted_columns(source).items():
        for index in find_columns(layout.header, theirs):
            parsed.columns[ours] = cells.take(bounds[:-1] + index)
    leave_out_totals(parsed)
    del parsed.columns[CELLS]
    return parsed


def _set_aside_odd_rows(parsed: Parsed, layout: TableLayout) -> None:
    """Drop the empty rows, and reject those that have the wrong number of cells or repeat the header."""
    bounds, cells = unnest(parsed.columns[CELLS])
    widths, filled = np.diff(bounds), ~is_blank(cells)
    is_empty = np.diff(bounds_of(filled)[bounds]) == 0
    overflows = np.diff(bounds_of(filled & (ordinals(widths) >= len(layout.header)))[bounds]) > 0
    misfits = (overflows | (widths < layout.width)) & ~is_empty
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
    repeats, last = np.zeros(len(bounds) - 1, bool), layout.width - 1
    if last and loose(name := layout.header[last].strip()):
        rows = np.flatnonzero(np.diff(bounds) > last)
        for row in rows[to_numpy(pc.equal(pc.utf8_trim_whitespace(cells.take(bounds[rows] + last)), name))]:
            repeats[row] = is_header_row(cells[bounds[row] : bounds[row + 1]].to_pylist(), layout.header)
    return repeats


def _misfit(width: int, raw: str, layout: TableLayout) -> str:
    """The reason for rejecting a row that has the wrong number of cells."""
    reason = f"has {width} cell{'s' * (int(width) != 1)} where the table has {len(layout.header)} columns"
    return reason + "; if its cells are quoted set input.quoting: true" * ('"' in raw and not layout.quoting)
