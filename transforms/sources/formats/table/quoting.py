"""Where the rows and cells of a quoted table end.

A row is well formed if each cell that opens with a quote closes with one. Where that fails, the row is its first line
alone and the next row starts on the next line, so one stray quote costs one row. The scan and the parser share this
grammar, which is why it does not matter where chunks are cut.
"""

import re
from collections.abc import Iterator
from functools import cache

from ...files.stream import MAX_RECORD_BYTES, last_line_end
from .layout import TableLayout


class _Grammar:
    """The regular expressions that match rows and cells, for one delimiter."""

    def __init__(self, delimiter: str, spaced: bool, escape: str) -> None:
        spaces = " *+" if delimiter != " " else ""
        indent = spaces if spaced else ""
        delimiter = re.escape(delimiter)
        inside, plain, rest = '[^"]*+(?:""[^"]*+)*+', rf"[^{delimiter}\n]*+", f"[^{delimiter}]*+"
        if escape := re.escape(escape):  # before any other character it is text, as in C:\data
            pair = f'{escape}[{escape}"{delimiter}]?+'
            inside = f'(?:[^"{escape}]++|""|{pair})*+'
            plain, rest = rf"(?:[^{delimiter}{escape}\n]++|{pair})*+", f"(?:[^{delimiter}{escape}]++|{pair})*+"
            self.escaped = re.compile(f'"(")|{escape}([{escape}"{delimiter}])')
            self.escaped_plain = re.compile(f'{escape}([{escape}"{delimiter}])')
        cell = rf'(?:{indent}"{inside}"{spaces}|(?!{indent}"){plain})'
        cells = f"(?:{cell}{delimiter})*+"
        row = rf"{cells}{cell}\r*+\n"
        self.row = re.compile(row.encode())
        self.rows = re.compile(f"(?:{row})*+".encode())
        self.contents = re.compile(f'{indent}(?:"({inside})"{spaces}|({rest})){delimiter}')
        self._up_to_fault = re.compile(f'{cells}{indent}"{inside}'.encode())

    def faulty_line(self, data: bytes, start: int, stop: int) -> int:
        """Find the start of the line on which the malformed row at `start` goes wrong.

        Returns `stop` if the row's quote is still open there. A quote that any earlier line leaves open goes wrong at
        the same place, so callers take those lines as rows of their own. That keeps a file full of stray quotes from
        taking quadratic time.
        """
        match = self._up_to_fault.match(data, start, stop)
        return data.rfind(b"\n", 0, match.end() if match else start) + 1


_grammar = cache(_Grammar)


def last_row_end(layout: TableLayout, window: bytes) -> int:
    """Find the offset at which the window's last whole row ends; 0 if none does."""
    grammar = _grammar(layout.delimiter, layout.spaced, layout.escape)
    stop, position = last_line_end(window), 0
    if b'"' not in window:
        return stop
    while (match := grammar.rows.match(window, position, stop)) and (position := match.end()) < stop:
        fault = grammar.faulty_line(window, position, stop)
        may_close_later = fault == stop and (position > 0 or len(window) <= MAX_RECORD_BYTES)
        if may_close_later:
            break
        position = max(fault, window.index(b"\n", position) + 1)
    return position


def split_rows(layout: TableLayout, data: bytes) -> Iterator[tuple[bytes, bool]]:
    """Yield each row with its line end, and whether it is well formed."""
    grammar = _grammar(layout.delimiter, layout.spaced, layout.escape)
    data, position, fault = data if data.endswith(b"\n") else data + b"\n", 0, 0
    while position < len(data):
        end, is_well_formed = data.index(b"\n", position) + 1, True
        if layout.quoting:
            if match := grammar.row.match(data, position, end if position < fault else len(data)):
                end = match.end()
            elif position >= fault:
                fault = grammar.faulty_line(data, position, len(data))
            is_well_formed = bool(match)
        yield data[position:end], is_well_formed
        position = end


def row_text(row: bytes) -> str:
    return row.decode(errors="ignore").rstrip("\r\n").replace("\r\n", "\n")


def split_cells(row: str, layout: TableLayout) -> list[str]:
    grammar = _grammar(layout.delimiter, layout.spaced, layout.escape)
    if layout.escape and layout.escape in row:
        is_open = (len(row) - len(row.rstrip(layout.escape))) % 2  # and so would take the delimiter that is added
        found = grammar.contents.findall(row + layout.escape * is_open + layout.delimiter)
        return [
            grammar.escaped_plain.sub(r"\1", plain) or grammar.escaped.sub(r"\1\2", quoted) for quoted, plain in found
        ]
    if layout.quoting and '"' in row:
        found = grammar.contents.findall(row + layout.delimiter)
        return [plain or quoted.replace('""', '"') for quoted, plain in found]
    cells = row.split(layout.delimiter)
    return [cell.lstrip(" ") for cell in cells] if layout.spaced else cells
