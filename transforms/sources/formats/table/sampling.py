"""Recognizing a table, and guessing its layout and columns for `malmoi init`."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import Any

from ...contents import Content, are_tags, is_id, judge, wordiness
from ...format import SAMPLE_RECORDS, Sample
from ...names import USUAL_NAMES, loose
from .doubtful_quotes import is_csv_quoted
from .header import MAX_TITLE_ROWS, first_rows, layouts_to_try
from .layout import DelimitedFormat, TableLayout
from .quoting import split_rows


def table_delimiter(head: str) -> str | None:
    """Find the delimiter that makes the text's first lines clearly a table; None if there is none."""
    lines = [line for line in head.split("\n", 50)[:50] if line.strip()]
    return next((each for each in "\t,;|" if _has_header(lines, each) or _has_even_rows(lines, each)), None)


def _has_header(lines: list[str], delimiter: str) -> bool:
    """Whether one of the first lines has names, and most lines below have as many cells. A title may stand above it."""
    counts = [re.sub('"[^"]*"', "", line).count(delimiter) for line in lines]
    for number, line in enumerate(lines[: min(10, len(lines) - 1)]):
        names = line.split(delimiter)
        is_usual = any(loose(name).strip('"') in USUAL_NAMES for name in names) and _are_plain_names(names)
        if counts[number] and (is_usual or (number == 0 and len(lines) > 2 and _are_names(names))):
            return counts[number:].count(counts[number]) > 0.7 * len(counts[number:])
    return False


def _has_even_rows(lines: list[str], delimiter: str) -> bool:
    """Whether most lines have as many tabs, or all have a number or a class at one end, as in `좋았다|1`."""
    if len(lines) < 3:
        return False
    if delimiter == "\t":
        counts = [line.strip("\t\r").replace(":\t", ":").count(delimiter) for line in lines]  # as after a speaker
        return sum(map(bool, counts)) > 0.7 * len(lines) and max(Counter(counts).values()) > 0.5 * len(lines)
    for edge in (0, -1) if all(delimiter in line for line in lines) else ():
        cells = {line.rstrip().split(delimiter)[edge] for line in lines}
        are_classes = edge and 1 < len(cells) <= len(lines) / 2 and all(re.fullmatch(r"[-\w]+", cell) for cell in cells)
        if are_classes or all(re.fullmatch(r"-?\d+(\.\d+)?", cell) for cell in cells):
            return True
    return False


def _are_names(cells: list[str]) -> bool:
    names = [name for cell in cells if (name := cell.strip().strip('"'))]
    return len(names) > 1 and all(re.fullmatch(r"[\w.-]*\w", name) for name in names)


def sample_table(head: bytes, usual_delimiter: str) -> Sample:
    """Guess the table's delimiter, quoting and header, and read its first rows by column."""
    layouts = [
        layout
        for layout in layouts_to_try(usual_delimiter, DelimitedFormat.model_construct(source=None))
        if not layout.spaced
    ]
    layout = max(layouts, key=lambda each: _evenness(head, each))
    settings: dict[str, Any] = {}
    if _is_escaped(head, layout):
        layout = replace(layout, quoting=True, escape="\\")
        settings["escape"] = layout.escape
    elif usual_delimiter == "\t" and layout.delimiter == "\t":
        layout = replace(layout, quoting=is_csv_quoted(head))
    rows = [cells for _, cells in islice(first_rows(head, layout), SAMPLE_RECORDS)]
    if not _evenness(head, layout)[0]:  # one column, in which a comma is text
        rows = [[layout.delimiter.join(cells)] for cells in rows]
    sample = sample_rows(rows)
    is_wide = len(sample.settings.get("columns", ())) > 1
    sample.settings |= settings | ({"delimiter": layout.delimiter} if is_wide else {})
    return sample


def sample_rows(rows: list[list[str]]) -> Sample:
    """Find the header, if there is one, among rows that are not empty, and give the rest by column."""
    settings: dict[str, Any] = {}
    if not rows:
        return Sample(settings, {})
    width = _usual_width(rows)
    rows = [[cell.strip() for cell in cells] for cells in rows if len(cells) == width]
    filled = [sum(map(bool, cells)) for cells in rows[:MAX_TITLE_ROWS]]
    full = [row for row, count in enumerate(filled) if 2 * count > max(filled)]
    # Details of the export, or the names of groups of columns, may stand above the header.
    named = (row for row in full[:5] if _has_usual_names(rows[row], rows[row + 1 :]))
    header, *body = rows[next(named, full[0]) :]
    if not _is_header(header, body):
        header, body = [f"column{number + 1}" for number in range(width)], rows
        settings["columns"] = header
    spellings = Counter(map(loose, header))
    names = {index: name for index, name in enumerate(header) if loose(name) and spellings[loose(name)] == 1}
    columns = {name: [cells[index] for cells in body] for index, name in names.items()}
    return Sample(settings, columns, has_names="columns" not in settings)


def _is_escaped(head: bytes, layout: TableLayout) -> bool:
    """Whether more rows are well formed once a backslash is taken to escape a quote."""

    def count_faults(escape: str) -> int:
        rows = split_rows(replace(layout, quoting=True, escape=escape), head)
        return sum(not is_well_formed for _, is_well_formed in rows)

    return b'\\"' in head and count_faults("\\") < count_faults("")


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells in a row. The larger number wins a tie."""
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(1, 0))[0]


def _evenness(head: bytes, layout: TableLayout) -> tuple[bool, float]:
    """Score a layout: whether it gives a table of several columns, and the fraction of rows with the usual width."""
    rows = [cells for _, cells in islice(first_rows(head, layout), SAMPLE_RECORDS)]
    width = _usual_width(rows)
    fraction = sum(len(cells) == width for cells in rows) / max(len(rows), 1)
    is_lone_column = bool(rows) and len(rows[0]) == 1 and re.fullmatch(r"\w+", rows[0][0].strip())
    has_names = any(len(cells) == width and _are_plain_names(cells) for cells in rows[:MAX_TITLE_ROWS])
    return width > 1 and fraction >= 0.5 and (has_names or not is_lone_column), fraction


def _are_plain_names(cells: list[str]) -> bool:
    """Whether the cells are short, and neither numbers nor sentences."""
    return not any(len(cell.split()) > 3 or re.fullmatch(r"[-+\d.,]+|.*[.!?]", cell) for cell in cells)


def _has_usual_names(cells: list[str], body: list[list[str]]) -> bool:
    """Whether the cells are names, and one is a usual one that is no value of its column."""
    usual = [index for index, cell in enumerate(cells) if loose(cell) in USUAL_NAMES]
    return _are_plain_names(cells) and any(all(row[index] != cells[index] for row in body) for index in usual)


def _is_header(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a row names the columns. Each cell votes, by whether it is of one kind with those below it."""
    rows = [row for row in body if row != cells]
    votes = sum(_vote(cell, [row[index] for row in rows]) for index, cell in enumerate(cells) if cell and rows)
    if votes:
        return votes > 0
    is_other_script = "".join(cells).isascii() and not all("".join(row).isascii() for row in rows)
    return _are_plain_names(cells) and (is_other_script or not rows)


def _vote(cell: str, below: list[str]) -> int:
    """Above 0 if the cell is a name, below 0 if it is data, and 0 if it could be either."""
    if loose(cell) in USUAL_NAMES and cell not in below:
        return 2
    content = judge(below)
    if cell in below:
        return -1  # no more, as a column `hate` may hold the class `hate`
    if content == Content.TAGS and are_tags([cell.split(), *map(str.split, below[:1])]):
        return -2
    if content in (Content.NUMBERS, Content.IDS, Content.LABEL_LISTS):
        is_alike = judge([cell]) == Content.NUMBERS or (content != Content.NUMBERS and (is_id(cell) or "," in cell))
        return -1 if is_alike else 2
    if content in (Content.TAGS, Content.CLASSES):
        return int(content == Content.TAGS or len(below) >= 10 * len(set(below)))
    if content == Content.TEXT and len(cell.split()) == 1:
        return int(min(wordiness([each]) for each in below) >= 2)
    return -int(content == Content.TEXT and 2 * wordiness([cell]) > wordiness(below))
