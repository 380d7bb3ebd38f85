"""The CSV and TSV entries of `FORMATS`."""

import re
from functools import partial

from ....batches.arrays import unnest
from ....batches.columns import CELLS, LABEL
from ....errors import UserError
from ...columns import wanted_columns
from ...format import Sample, TextFormat
from ...names import find_columns
from ...parsed import Parsed
from ...pieces import Piece, Scanner
from ...stream import TextStream, last_line_end
from ..conll import Conll
from .cells import split_table
from .header import find_header
from .layout import TableLayout, TableSettings
from .odd_rows import first_quoted_line, has_rows_above_header, set_aside_odd_rows, warn_of_swallowed_rows
from .quoting import last_row_end
from .sampling import sample_table, table_delimiter

_BLANK_LINES = re.compile(r"[ \t\r\n]*\n")
_LOOKS_QUOTED = (
    "cells look CSV-quoted, and their quotes are read as text; set input.quoting to true, or to false to confirm"
)


class Csv(TextFormat[TableSettings]):
    name = "csv"
    description = "a table"
    extensions: tuple[str, ...] = (".csv",)
    settings = TableSettings
    usual_delimiter = ","

    def scan_text(self, stream: TextStream, scanner: Scanner, settings: TableSettings) -> None:
        while blank := _BLANK_LINES.match(head := stream.head()):
            stream.take(blank.end())
        if not head.strip():
            return
        if "\r" in head.partition("\n")[0].rstrip():
            stream.end_lines_at_cr()
            head = stream.head()
        if "\0" in head.partition("\n")[0]:
            raise UserError(f"{stream.file.path} has NUL bytes in its first line; for UTF-16, set input.encoding")
        layout, header_end = find_header(head.encode(), stream.file.path, self.usual_delimiter, settings)
        if has_rows_above_header(stream.take(header_end), layout):
            scanner.warn(
                f"has its header on line {stream.line - 1}, and the full rows above it are left out; "
                "if that line is data, check the column names in input.text and the like"
            )
        if (label := wanted_columns(settings).get(LABEL)) and not find_columns(layout.header, label):
            scanner.scan.columns_without_label = layout.header
        cutter = partial(last_row_end, layout) if layout.quoting else last_line_end
        scanner.cut(stream, self.name, cutter, layout.to_json())

    def parse(self, data: bytes, piece: Piece, settings: TableSettings) -> Parsed:
        layout = TableLayout.from_json(piece.layout)
        parsed = split_table(data, layout)
        if layout.quoting:
            warn_of_swallowed_rows(parsed, layout)
        if settings.quoting is None and not layout.quoting and (line := first_quoted_line(data, layout)) is not None:
            parsed.warnings.append((line, _LOOKS_QUOTED))
        set_aside_odd_rows(parsed, layout)
        bounds, cells = unnest(parsed.columns.pop(CELLS))
        for ours, theirs in wanted_columns(settings).items():
            for index in find_columns(layout.header, theirs):
                parsed.columns[ours] = cells.take(bounds[:-1] + index)
        return parsed

    def is_linewise(self, data: bytes, settings: TableSettings) -> bool:
        return b'"' not in data

    def recognizes_text(self, head: str) -> bool:
        return table_delimiter(head) not in (None, "\t")

    def sample_text(self, stream: TextStream, head: str) -> Sample:
        if (conll := Conll()).recognizes_text(head):  # corpora of tags often call it .tsv
            return conll.sample_text(stream, head)
        return sample_table(head.encode(), self.usual_delimiter)


class Tsv(Csv):
    name = "tsv"
    extensions = (".tsv", ".tab")
    usual_delimiter = "\t"

    def recognizes_text(self, head: str) -> bool:
        return table_delimiter(head) == "\t"
