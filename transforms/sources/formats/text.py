"""`format: text`: a record a line, or a record a document. `format: document`: a record a file."""

import json
import re
from functools import partial
from itertools import groupby
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ...core.arrays import to_numpy
from ...core.columns import FIELD, LINE, TEXT
from ...errors import UserError
from ...settings import IsVerbatim, Regex
from ..files.file_ranges import FileRange, Scanner
from ..files.stream import MAX_RECORD_BYTES, TextStream, last_line_end, record_too_large
from ..format import Sample, TextFormat
from ..parsed import Parsed, is_blank, split_lines
from .json.lines import parse_lines

_WIKI_TAG = "^(<doc .*|</doc)>$"


class PlainText(TextFormat):
    """Any file of an unknown extension is read so, unless it plainly has another format."""

    document_separator: Annotated[Regex | None, IsVerbatim()] = Field(
        default=None, description="a record is the text between these lines"
    )

    description = "plain text"
    has_columns = False

    def scan_text(self, stream: TextStream, scanner: Scanner) -> None:
        separator, is_open = self.document_separator, not (self.source.format or self.document_separator)
        if is_open and (other := self._recognize(stream)):
            try:
                other.scan_text(stream, scanner)
            except UserError as error:
                raise UserError(
                    f"{error}. The file looks like {other.description}; if it is plain text, set input.format: text, "
                    "or conll for a word a line"
                ) from None
        elif separator:
            scanner.cut(stream, self.name, partial(last_separator_end, re.compile(separator)))
        else:
            scanner.cut(stream, self.name, layout=_WIKI_TAG if is_open and _is_wikiextractor(stream) else "")

    def parse(self, data: bytes, file_range: FileRange) -> Parsed:
        texts = split_lines(data)
        lines = pa.array(np.arange(len(texts)))
        if self.document_separator:
            lines, texts = _documents(texts.to_pylist(), re.compile(self.document_separator))
        parsed = Parsed({TEXT.text: texts, FIELD + "text": texts, LINE: lines})
        parsed.drop(is_blank(texts))
        if markup := file_range.layout:
            parsed.drop(to_numpy(pc.match_substring_regex(parsed.columns[TEXT.text], markup)))
        return parsed

    def is_linewise(self, data: bytes) -> bool:
        return not self.document_separator

    def sample_text(self, stream: TextStream, head: str) -> Sample:
        if other := self._recognize(stream):
            sample = other.sample_text(stream, head)
            sample.settings["format"] = other.name
            return sample
        return Sample({"document_separator": _WIKI_TAG} if _is_wikiextractor(stream) else {})

    def _recognize(self, stream: TextStream) -> TextFormat | None:
        """The format that the file really has, for `run` and `init` alike; None if it is plain text."""
        head = stream.head()
        return next(
            (
                each
                for each in self.source.formats.values()
                if isinstance(each, TextFormat) and each.recognizes_text(head)
            ),
            None,
        )


def _is_wikiextractor(stream: TextStream) -> bool:
    return stream.peek(8) == b"<doc id="


def _documents(lines: list[str], separator: re.Pattern[str]) -> tuple[pa.Array, pa.Array]:
    """The first line and the text of each document."""
    starts, documents = [], []
    for is_separator, group in groupby(range(len(lines)), lambda number: bool(separator.search(lines[number]))):
        if not is_separator and (filled := [number for number in group if lines[number].strip()]):
            starts.append(filled[0])
            documents.append("\n".join(lines[filled[0] : filled[-1] + 1]))
    return pa.array(starts, pa.int64()), pa.array(documents, pa.string())


def last_separator_end(separator: re.Pattern[str], window: bytes) -> int:
    """The offset past the window's last line that matches; 0 if none does."""
    end = last_line_end(window)
    while end:
        start = window.rfind(b"\n", 0, end - 1) + 1
        if separator.search(window[start : end - 1].decode().removesuffix("\r")):
            break
        end = start
    return end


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
