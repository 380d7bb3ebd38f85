"""`format: csv` and `format: tsv`."""

import re
from dataclasses import replace
from functools import partial
from typing import ClassVar, cast

from ...files.file_ranges import FileRange, Scanner
from ...files.stream import TextStream, last_line_end
from ...format import Sample, TextFormat
from ...parsed import Parsed
from .. import CONLL
from .cells import split_table
from .doubtful_quotes import QuoteCount, is_csv_quoted, refuse_swallowed_rows
from .header import find_header
from .layout import DelimitedFormat, TableLayout
from .quoting import last_row_end
from .rows import ends_in_totals, note_label, take_columns
from .sampling import sample_table, table_delimiter

_BLANK_LINES = re.compile(r"[ \t\r\n]*\n")


class Csv(DelimitedFormat):
    description = "a table"
    extensions: ClassVar[tuple[str, ...]] = (".csv",)
    usual_delimiter: ClassVar[str] = ","

    def scan_text(self, stream: TextStream, scanner: Scanner) -> None:
        if "\r" in stream.head().partition("\n")[0].strip():  # its cells may have more LFs than it has rows
            stream.end_lines_at_cr()
        while stream.line < (self.header_line or 1) and (line := stream.peek(1 << 20).find(b"\n") + 1):
            stream.take(line)
        while blank := _BLANK_LINES.match(head := stream.head()):
            stream.take(blank.end())
        if not head.strip():
            return
        layout, header_end = find_header(head.encode(), stream, self.usual_delimiter, self)
        stream.take(header_end)
        note_label(layout.header, scanner, self.source)
        if self.quoting is None and not layout.quoting:
            self._cut_finding_quotes(stream, scanner, layout)
        else:
            cutter = partial(last_row_end, layout) if layout.quoting else last_line_end
            scanner.cut(stream, self.name, cutter, layout.to_json())

    def _cut_finding_quotes(self, stream: TextStream, scanner: Scanner, layout: TableLayout) -> None:
        """Only the whole file shows whether its cells are quoted, so it is cut where rows end in either case."""
        count, guess = QuoteCount(), replace(layout, quoting=is_csv_quoted(stream.head().encode()))
        scanner.cut(stream, self.name, partial(last_row_end, replace(layout, quoting=True)), guess.to_json(), count.add)
        if count.is_quoted != guess.quoting:
            scanner.change_layout(replace(layout, quoting=count.is_quoted).to_json())

    def parse(self, data: bytes, file_range: FileRange) -> Parsed:
        layout = TableLayout.from_json(file_range.layout)
        parsed = split_table(data, layout)
        if layout.quoting and self.quoting is None:
            refuse_swallowed_rows(parsed, layout, file_range.location)
        return take_columns(parsed, layout, self.source)

    def is_linewise(self, data: bytes) -> bool:
        return b'"' not in data and not ends_in_totals(data)

    def recognizes_text(self, head: str) -> bool:
        return table_delimiter(head) not in (None, "\t")

    def sample_text(self, stream: TextStream, head: str) -> Sample:
        if (conll := cast(TextFormat, self.source.formats[CONLL])).recognizes_text(
            head
        ):  # corpora of tags often call it .tsv
            return conll.sample_text(stream, head)
        return sample_table(head.encode(), self.usual_delimiter)


class Tsv(Csv):
    extensions = (".tsv", ".tab")
    usual_delimiter = "\t"

    def recognizes_text(self, head: str) -> bool:
        return table_delimiter(head) == "\t"
