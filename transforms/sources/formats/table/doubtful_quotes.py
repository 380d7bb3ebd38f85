"""Telling the quotes that enclose cells from those that are text, by a table's content."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import pyarrow.compute as pc

from ....core import Location
from ....core.columns import CELLS, LINE, RAW
from ....errors import UserError
from ...contents import is_number
from ...parsed import Parsed
from .layout import TableLayout

_OPENING_QUOTE = re.compile(rb'"(?<![^\t\n]")(?:([^"]*+(?:""[^"]*+)*+)"(?=[\t\r\n]|\Z))?')
_ROWS_COMPARED, _MANY_LINES = 1000, 5
_PROSE_COMMA = re.compile(r',(?:[^\S\n]|(?<=\d,)(?=\d{3}(?:,\d{3}){0,4}+[^\d,"\n]))')
"""A comma that is probably no delimiter: one before a space, or a thousands separator in running text."""


@dataclass
class QuoteCount:
    """The cells that start with a quote, in as much of a file as has been seen."""

    needed: int = 0
    """Those that are valid CSV, and hold what a program must quote: a quote, a tab or a line break."""
    needless: int = 0
    """The other valid ones. Some programs quote every text, and Excel quotes one with a comma."""
    with_comma: int = 0
    invalid: int = 0
    lines: int = 0

    def add(self, rows: bytes) -> None:
        self.lines += rows.count(b"\n")
        for match in _OPENING_QUOTE.finditer(rows):
            if (cell := match[1]) is None or (b"\n" in cell and b"\t" in cell and b'"' not in cell):
                self.invalid += 1  # the second kind is two stray quotes, with rows between them
            elif re.search(rb'["\t\n]', cell):
                self.needed += 1
            else:
                self.needless += 1
                self.with_comma += b"," in cell

    @property
    def is_quoted(self) -> bool:
        quotes_all_texts = 2 * self.needless > self.lines
        is_excel = self.with_comma == self.needless and not self.invalid
        return self.needed + self.needless * (quotes_all_texts or is_excel) > self.invalid


def is_csv_quoted(head: bytes) -> bool:
    count = QuoteCount()
    count.add(head)
    return count.is_quoted


def refuse_swallowed_rows(parsed: Parsed, layout: TableLayout, location: Location) -> None:
    """Stop at the first quoted cell whose lines look like the table's other rows."""
    spans_lines = pc.match_substring(parsed.columns[RAW], "\n")
    if layout.escape or not spans_lines.true_count:
        return
    lines, raws = (parsed.columns[name].filter(spans_lines).to_pylist() for name in (LINE, RAW))
    suspects = {line: rows for line, raw in zip(lines, raws, strict=True) if (rows := _as_rows(raw, layout))}
    top = parsed.columns[CELLS][:_ROWS_COMPARED].to_pylist()
    columns = [[cell for row in top if (cell := row[edge].strip()) and "\n" not in cell] for edge in (0, -1)]
    # A program that quotes cells also doubles the quotes in them. Where one has been at work, more proof is needed.
    is_quoted_by_program = pc.match_substring(parsed.columns[RAW], '"').true_count > 2 * len(suspects)
    for line, rows in suspects.items():
        edges = zip(({row[0] for row in rows[1:]}, {row[-1] for row in rows[:-1]}), columns, strict=True)
        fits = [fit for cells, column in edges if (fit := _fit_column(cells, column)) is not None]
        if layout.width == 1:
            is_swallowed = not is_quoted_by_program and len(rows) > _MANY_LINES and 2 * len(lines) < len(spans_lines)
        elif is_quoted_by_program:
            is_swallowed = len(rows) > 2 and all(len(row) == len(layout.header) for row in rows) and any(fits)
        else:
            is_swallowed = all(fits)
        if is_swallowed:
            raise UserError(
                f"{location.path}, line {location.first_line + line}: a quoted cell spans lines that look like rows of "
                "their own. If its quotes are text, set input.quoting: false; if it is one cell, input.quoting: true"
            )


def _as_rows(raw: str, layout: TableLayout) -> list[list[str]]:
    """The lines of a row that have enough cells to be rows of their own, if those are most."""
    text = _PROSE_COMMA.sub("", raw) if layout.delimiter == "," and not layout.spaced else raw
    lines = [line.split(layout.delimiter) for line in text.split("\n") if line.strip()]
    rows = [cells for cells in lines if len(cells) >= layout.width]
    return rows if len(rows) > 1 and 2 * len(rows) > len(lines) else []


def _fit_column(cells: set[str], column: list[str]) -> bool | None:
    """Whether these cells could be of a column of numbers or of classes; None if it is neither."""
    if _are_numbers(column):
        return _are_numbers(cells)
    return not cells.isdisjoint(column) if column and 2 * len(set(column)) <= len(column) else None


def _are_numbers(cells: Collection[str]) -> bool:
    return bool(cells) and all(map(is_number, cells))
