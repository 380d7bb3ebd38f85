"""`format: document`: a record a file."""

import json

from ..files.file_ranges import FileRange, Scanner
from ..files.stream import MAX_RECORD_BYTES, TextStream, record_too_large
from ..format import TextFormat
from ..parsed import Parsed
from .json.lines import parse_lines


class Document(TextFormat):
    """Each file becomes a line of JSON, so that a chunk's many small files are parsed as one text."""

    description = "a record a file"
    has_columns = False

    def scan_text(self, stream: TextStream, scanner: Scanner) -> None:
        offset = stream.offset if stream.is_verbatim else None
        if len(data := stream.take(MAX_RECORD_BYTES + 1)) > MAX_RECORD_BYTES:
            raise record_too_large(stream.file, 1)
        scanner.add(data, self.name, 1, offset)

    def prepare(self, data: bytes) -> bytes:
        text = data.decode().replace("\r\n", "\n").replace("\r", "\n").strip("\n")
        return json.dumps({"text": text}, ensure_ascii=False).encode()

    def parse(self, data: bytes, file_range: FileRange) -> Parsed:
        return parse_lines(data, file_range, self.source)

    def is_linewise(self, data: bytes) -> bool:
        return True
