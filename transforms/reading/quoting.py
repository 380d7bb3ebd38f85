"""Where the rows of a quoted table end.

A row is well formed if each cell that opens with a quote closes with one. Where that fails, the row is its first line
alone and the next row starts on the next line, so one stray quote costs one row. The scan and the parser share this
grammar, which is why it does not matter where chunks are cut.
"""

import re
from collections.abc import Iterator
from functools import cache

from .pieces import MAX_RECORD_BYTES, TableLayout, last_line_end


@cache
def _grammar(layout: TableLayout) -> tuple[re.Pattern[bytes], re.Pattern[bytes], re.Pattern[bytes]]:
    """Patterns for a row, for a run of rows, and for a row whose quote is still open where the text ends."""
    delimiter = re.escape(layout.delimiter.encode())
    spaces = b" *+" if layout.delimiter != " " else b""
    opened = (spaces if layout.spaced else b"") + b'"'
    inside = b'[^"]*+(?:""[^"]*+)*+'
    cell = b'(?:%b%b"%b|(?!%b)[^%b\\n]*+)' % (opened, inside, spaces, opened, delimiter)
    cells = b"(?:%b%b)*+" % (cell, delimiter)
    row = rb"%b%b\r?\n" % (cells, cell)
    return re.compile(row), re.compile(b"(?:%b)*+" % row), re.compile(cells + opened + inside + rb"\Z")


def last_row_end(layout: TableLayout, window: bytes) -> int:
    _, rows, unfinished = _grammar(layout)
    stop, position = last_line_end(window), 0
    if b'"' not in window:
        return stop
    while (match := rows.match(window, position, stop)) and (position := match.end()) < stop:
        may_close_later = position > 0 or len(window) <= MAX_RECORD_BYTES
        if may_close_later and unfinished.match(window, position, stop):
            break
        position = window.index(b"\n", position) + 1
    return position


def split_rows(layout: TableLayout, data: bytes) -> Iterator[tuple[bytes, bool]]:
    """Each row with its line end, and whether it is well formed."""
    row = _grammar(layout)[0]
    data, position = data if data.endswith(b"\n") else data + b"\n", 0
    while position < len(data):
        match = row.match(data, position) if layout.quoting else None
        end = match.end() if match else data.index(b"\n", position) + 1
        yield data[position:end], bool(match) or not layout.quoting
        position = end
