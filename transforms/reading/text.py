"""Plain text: a record a line, or a record a document."""

import re
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa

from .parsed import Parsed, is_blank, split_lines
from .pieces import Piece, Scanner, head_of, last_line_end
from .settings import InputSettings
from .stream import TextStream


def scan(stream: TextStream, scanner: Scanner) -> None:
    head = head_of(stream)
    if suspicion := _damage(head) or (not scanner.settings.format and _other_format(head)):
        scanner.warn(suspicion)
    separator = scanner.settings.document_separator
    scanner.cut(stream, "text", partial(_last_separator_end, re.compile(separator)) if separator else last_line_end)


def parse(data: bytes, piece: Piece, settings: InputSettings) -> Parsed:
    texts = split_lines(data)
    lines = pa.array(np.arange(len(texts)))
    if settings.document_separator:
        lines, texts = _documents(texts.to_pylist(), re.compile(settings.document_separator))
    parsed = Parsed({"text": texts, "_line": lines})
    parsed.drop(is_blank(texts))
    return parsed


def _documents(lines: list[str], separator: re.Pattern[str]) -> tuple[pa.Array, pa.Array]:
    starts, documents = [], []
    for is_separator, group in groupby(range(len(lines)), lambda number: bool(separator.search(lines[number]))):
        if not is_separator and (filled := [number for number in group if lines[number].strip()]):
            starts.append(filled[0])
            documents.append("\n".join(lines[filled[0] : filled[-1] + 1]))
    return pa.array(starts, pa.int64()), pa.array(documents, pa.string())


def _last_separator_end(separator: re.Pattern[str], window: bytes) -> int:
    end = last_line_end(window)
    while end:
        start = window.rfind(b"\n", 0, end - 1) + 1
        if separator.search(window[start : end - 1].decode().removesuffix("\r")):
            break
        end = start
    return end


def looks_like_json(head: str) -> bool:
    return bool(re.match(r'\s*+\[?\s*+\{\s*+"', head))


def table_delimiter(head: str) -> str | None:
    """The delimiter under which the text's first lines are plainly a table."""
    lines = [line for line in head.split("\n", 50)[:50] if line.strip()]
    for delimiter in "\t,;|" if len(lines) >= 3 else "":
        if delimiter not in lines[0] or not (delimiter == "\t" or _are_names(lines[0].split(delimiter))):
            continue
        rows = lines if delimiter == "\t" else [re.sub('"[^"]*"', "", line) for line in lines]
        if sum(row.count(delimiter) == rows[0].count(delimiter) for row in rows) > 0.7 * len(rows):
            is_indented = lines[0].startswith(delimiter) and lines[1].startswith(delimiter)
            return None if is_indented else delimiter
    return None


def _are_names(cells: list[str]) -> bool:
    names = [name for cell in cells if (name := cell.strip().strip('"'))]
    return len(names) > 1 and all(re.fullmatch(r"[\w.-]*\w", name) for name in names)


def _damage(head: str) -> str | None:
    if "\r" in head.rstrip() and "\n" not in head:
        return "ends its lines with CR alone, so it is read as one record; save it with LF or CRLF line ends"
    if head.count("\0") > len(head) // 4:
        return "is full of NUL bytes; if it is UTF-16, set input.encoding to utf-16-le or utf-16-be"
    return None


def _other_format(head: str) -> str | None:
    if looks_like_json(head):
        return "looks like JSON but is read as plain text; set input.format to jsonl or json, or to text to confirm"
    if delimiter := table_delimiter(head):
        kind = "tsv" if delimiter == "\t" else "csv"
        return f"looks like a table but is read as plain text; set input.format to {kind}, or to text to confirm"
    return None
