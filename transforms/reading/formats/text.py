"""`format: text`: a record a line, or a record a document."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from ...batches.columns import LINE, TEXT
from ...settings import IsVerbatim, Regex
from ..format import EncodingSettings, Format, Sample, TextFormat
from ..parsed import Parsed, is_blank, split_lines
from ..pieces import Piece, Scanner
from ..stream import TextStream, last_line_end


class PlainTextSettings(EncodingSettings):
    document_separator: Annotated[Regex | None, IsVerbatim()] = Field(
        default=None, description="a record is the text between these lines"
    )


@dataclass
class PlainText(TextFormat[PlainTextSettings]):
    """Any file of an unknown extension is read so. `others` gives the formats that it may really have."""

    others: Callable[[], Iterable[Format[Any]]]

    name = "text"
    description = "plain text"
    settings = PlainTextSettings
    has_columns = False

    def scan_text(self, stream: TextStream, scanner: Scanner, settings: PlainTextSettings) -> None:
        head = stream.head()
        if damage := _damage(head):
            scanner.warn(damage)
        elif not settings.format and (other := self._lookalike(head)):
            scanner.warn(
                f"looks like {other.description} but is read as plain text; "
                f"set input.format to {other.name}, or to text to confirm"
            )
        separator = settings.document_separator
        scanner.cut(
            stream, self.name, partial(last_separator_end, re.compile(separator)) if separator else last_line_end
        )

    def parse(self, data: bytes, piece: Piece, settings: PlainTextSettings) -> Parsed:
        texts = split_lines(data)
        lines = pa.array(np.arange(len(texts)))
        if settings.document_separator:
            lines, texts = _documents(texts.to_pylist(), re.compile(settings.document_separator))
        parsed = Parsed({TEXT.text: texts, LINE: lines})
        parsed.drop(is_blank(texts))
        return parsed

    def is_linewise(self, data: bytes, settings: PlainTextSettings) -> bool:
        return not settings.document_separator

    def sample_text(self, stream: TextStream, head: str) -> Sample:
        if other := self._lookalike(head):
            sample = other.sample_text(stream, head)
            sample.settings["format"] = other.name
            return sample
        is_wikiextractor = head.startswith("<doc ")
        return Sample({"document_separator": "^(<doc .*|</doc)>$"} if is_wikiextractor else {})

    def _lookalike(self, head: str) -> TextFormat[Any] | None:
        return next(
            (each for each in self.others() if isinstance(each, TextFormat) and each.recognizes_text(head)), None
        )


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


def _damage(head: str) -> str | None:
    """A warning, if the text's first lines show that it was saved in a way that will be misread."""
    if "\r" in head.rstrip() and "\n" not in head:
        return "ends its lines with CR alone, so it is read as one record; save it with LF or CRLF line ends"
    if head.count("\0") > len(head) // 4:
        return "is full of NUL bytes; if it is UTF-16, set input.encoding to utf-16-le or utf-16-be"
    return None
