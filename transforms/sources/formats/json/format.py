"""The JSON formats. The scan turns every kind of JSON file into JSON Lines, which one parser reads."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated

from pydantic import Field

from ...columns import wanted_columns
from ...files.file_ranges import FileRange, Scanner
from ...files.stream import TextStream
from ...format import Sample, TextFormat
from ...parsed import Parsed
from .. import JSON_LINES
from .lines import parse_lines
from .nesting import Cursor, Record, read_records
from .sampling import sample_json

RecordsPath = Annotated[str | None, Field(description="the keys that lead to the records")]


class JsonLines(TextFormat):
    records: RecordsPath = None

    description = "JSON"
    extensions = (".jsonl", ".ndjson")

    def scan_text(self, stream: TextStream, scanner: Scanner) -> None:
        scan_json(stream, scanner, self.records, wanted_columns(self.source).values(), expects_lines=True)

    def parse(self, data: bytes, file_range: FileRange) -> Parsed:
        return parse_lines(data, file_range, self.source)

    def is_linewise(self, data: bytes) -> bool:
        return True

    def sample_text(self, stream: TextStream, head: str) -> Sample:
        return sample_json(head)


class Json(TextFormat):
    records: RecordsPath = None

    description = "JSON"
    extensions = (".json",)

    def scan_text(self, stream: TextStream, scanner: Scanner) -> None:
        scan_json(stream, scanner, self.records, wanted_columns(self.source).values(), expects_array=True)

    def recognizes_text(self, head: str) -> bool:
        return bool(re.match(r'\s*+\[?\s*+\{\s*+"', head))

    def sample_text(self, stream: TextStream, head: str) -> Sample:
        return sample_json(head)


def _as_written(records: Iterable[Record]) -> Iterator[str]:
    return (record.raw for record in records)


def scan_json(
    stream: TextStream,
    scanner: Scanner,
    key: str | None,
    fields: Iterable[str] = (),
    to_lines: Callable[[Iterable[Record]], Iterable[str]] = _as_written,
    expects_lines: bool = False,
    expects_array: bool = False,
) -> None:
    """Scan any JSON file. Its first lines show which kind it is; what is expected decides only the doubtful cases.

    `key` is the dotted path of the records, which take those of `fields` that they lack from the objects around them.
    """
    head = stream.head().lstrip()
    is_array = re.match(r"\[\s*[{\]]", head) or (head.startswith("[") and expects_array)
    first_line = head.partition("\n")[0].rstrip()
    # In JSON Lines, a first line that ends like this is more likely one broken record.
    is_unfinished = first_line.endswith(("{", "[", ",")) and not first_line.endswith("},") and not expects_lines
    if key or is_array or first_line == "{" or is_unfinished:
        spool_lines(to_lines(read_records(Cursor(stream), key, fields)), scanner)
    else:
        scanner.cut(stream, JSON_LINES)


def spool_lines(records: Iterable[str], scanner: Scanner) -> None:
    """Add JSON records to a scan, one a line. A record's `line` is then its number."""
    lines: list[bytes] = []
    size, first = 0, 1
    for record in records:
        lines.append(record.replace("\r", "").replace("\n", " ").encode(errors="backslashreplace"))
        size += len(lines[-1])
        if size >= scanner.chunk_bytes:
            scanner.add(b"\n".join(lines), JSON_LINES, first)
            lines, size, first = [], 0, first + len(lines)
    if lines:
        scanner.add(b"\n".join(lines), JSON_LINES, first)
