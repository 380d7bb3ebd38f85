"""A file's format and first records, found with no settings to go by."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from . import parquet
from .files import InputFile
from .header import MAX_TITLE_ROWS, first_rows, layouts_to_try, loose
from .json_array import Cursor
from .json_lines import MAX_DEPTH
from .pieces import TableLayout, head_of
from .quoting import split_rows
from .settings import InputSettings
from .stream import HashingReader, TextStream
from .table import first_quoted_line
from .text import looks_like_json, table_delimiter

_HEAD_BYTES = 1 << 20
_RECORDS = 500
_JSON_TOKENS = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")\s*+(:)?|[\[\]{}]')


@dataclass
class Sample:
    """`settings` are those of the `input` section that reading the file takes. Plain text has no `columns`."""

    settings: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, list[Any]] | None = None
    head: str = ""


def take_sample(file: InputFile, encoding: str) -> Sample:
    with file.open() as stored:
        if file.is_parquet:
            batches = islice(parquet.read_batches(stored, file), 1)
            return Sample(columns=_by_column([row for batch in batches for row in batch[:_RECORDS].to_pylist()]))
        stream = TextStream(file, HashingReader(stored), encoding)
        head = head_of(stream, _HEAD_BYTES)
        if "\n" not in head.rstrip():
            head = head.replace("\r", "\n")
        if file.format == "text" and looks_like_json(head):
            sample = _sample_json(stream, head)
            sample.settings["format"] = "json"
            return sample
        if file.format in ("json", "jsonl"):
            return _sample_json(stream, head)
    if file.format != "text":
        return _sample_table(file, head.encode())
    if not (delimiter := table_delimiter(head)):
        return Sample(head=head)
    file = replace(file, format="tsv" if delimiter == "\t" else "csv")
    sample = _sample_table(file, head.encode())
    sample.settings["format"] = file.format
    return sample


def _sample_json(stream: TextStream, head: str) -> Sample:
    key = _key_of_records(head)
    lines = [line for line in head.split("\n", _RECORDS)[:_RECORDS] if line.strip()]
    records = [] if key or head.lstrip().startswith("[") else list(_objects(lines))
    if 2 * len(records) < max(len(lines), 1):
        records = [value for value, _ in islice(Cursor(stream).records(key.split(".") if key else []), _RECORDS)]
    return Sample({"records": key} if key else {}, _by_column(records))


def _objects(lines: list[str]) -> Iterator[Any]:
    for line in lines:
        with suppress(ValueError, RecursionError):
            yield json.loads(line)


def _key_of_records(head: str) -> str | None:
    """In a text that is one object, the dotted path of the array with the most objects in it."""
    sizes: Counter[str] = Counter()
    path: list[str | None] = []  # the current key of each open object, and None for each open array
    for token in _JSON_TOKENS.finditer(head):
        if token[0] in "]}":
            del path[-1:]
            if not path and head[token.end() :].strip():
                return None
        elif token[0] in "[{":
            if len(path) > MAX_DEPTH:
                break
            if token[0] == "{" and len(path) > 1 and path[-1] is None and all(path[:-1]):
                sizes[".".join(map(str, path[:-1]))] += 1
            path.append("" if token[0] == "{" else None)
        elif token[2] and path:
            path[-1] = next(_objects([token[1]]), "")
    return max(sizes, key=sizes.__getitem__, default=None)


def _by_column(records: list[Any]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for record in records:
        for name, value in _leaves(record) if isinstance(record, dict) else ():
            columns.setdefault(name, []).append(value)
    return columns


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < MAX_DEPTH:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _sample_table(file: InputFile, head: bytes) -> Sample:
    layouts = [layout for layout in layouts_to_try(file, InputSettings()) if not layout.spaced]
    layout = max(layouts, key=lambda each: _evenness(head, each))
    settings: dict[str, Any] = {}
    if file.format == "tsv" and (layout.quoting or first_quoted_line(head, layout) is not None):
        rows_checked = islice(split_rows(replace(layout, quoting=True), head), _RECORDS)
        layout = replace(layout, quoting=all(is_well_formed for _, is_well_formed in rows_checked))
        settings["quoting"] = layout.quoting
    rows = [cells for _, cells in islice(first_rows(head, layout), _RECORDS)]
    if not _evenness(head, layout)[0]:  # one column, in which a comma is text
        rows = [[layout.delimiter.join(cells)] for cells in rows]
    if not rows:
        return Sample(settings, {})
    width = _usual_width(rows)
    rows = [[cell.strip() for cell in cells] for cells in rows if len(cells) == width]
    filled = [sum(map(bool, cells)) for cells in rows[:MAX_TITLE_ROWS]]
    header, *body = rows[next(row for row, count in enumerate(filled) if 2 * count > max(filled)) :]
    if not _is_header(header, body):
        header, body = [f"column{number + 1}" for number in range(width)], rows
        settings |= {"columns": header} | ({"delimiter": layout.delimiter} if width > 1 else {})
    spellings = Counter(map(loose, header))
    names = {index: name for index, name in enumerate(header) if loose(name) and spellings[loose(name)] == 1}
    return Sample(settings, {name: [cells[index] for cells in body] for index, name in names.items()})


def _usual_width(rows: list[list[str]]) -> int:
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(1, 0))[0]


def _evenness(head: bytes, layout: TableLayout) -> tuple[bool, float]:
    """Whether most rows have the same several cells, and how many of them do."""
    rows = [cells for _, cells in islice(first_rows(head, layout), _RECORDS)]
    width = _usual_width(rows)
    share = sum(len(cells) == width for cells in rows) / max(len(rows), 1)
    is_lone_column = bool(rows) and len(rows[0]) == 1 and re.fullmatch(r"\w+", rows[0][0].strip())
    has_names = any(len(cells) == width and _is_header(cells, []) for cells in rows[:MAX_TITLE_ROWS])
    return width > 1 and share >= 0.5 and (has_names or not is_lone_column), share


def _is_header(cells: list[str], body: list[list[str]]) -> bool:
    """Names are short, are neither numbers nor sentences, and do not come again below."""
    is_data = any(len(cell.split()) > 3 or re.fullmatch(r"[-+\d.,]+|.*[.!?]", cell) for cell in cells)
    recurs = any(row != cells and any(a and a == b for a, b in zip(cells, row, strict=True)) for row in body)
    return not (is_data or recurs)
