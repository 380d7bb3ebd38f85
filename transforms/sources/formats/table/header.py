"""Finding a table's header row and its delimiter."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from ....errors import UserError
from ...columns import optional_cells, wanted_columns
from ...contents import is_number
from ...files.stream import TextStream
from ...names import find_columns, loose, missing_column
from ...source import Source
from .layout import DelimitedFormat, TableLayout
from .quoting import row_text, split_cells, split_rows

MAX_TITLE_ROWS, _LONGEST_TITLE = 50, 8
_DELIMITERS = ",\t;|"
_NO_DELIMITER = "\x1e"


def is_header_row(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Whether a row has the same names as this header, ignoring case, spacing, quotes and empty cells."""
    row, names = ([name for cell in each if (name := loose(cell).strip('"'))] for each in (cells, header))
    return row == names


def required_columns(source: Source) -> list[str]:
    return [theirs for ours, theirs in wanted_columns(source).items() if ours not in optional_cells(source)]


def first_rows(head: bytes, layout: TableLayout) -> Iterator[tuple[int, list[str]]]:
    """Yield the first rows that are not empty, each as the byte offset of its end and its cells."""
    end = 0
    for row, _ in islice(split_rows(layout, head), 20 * MAX_TITLE_ROWS):
        end += len(row)
        cells = split_cells(row_text(row), layout)
        if "".join(cells).strip():
            yield end, cells


def layouts_to_try(usual: str, settings: DelimitedFormat) -> list[TableLayout]:
    """List the layouts that the settings allow, the likeliest first. `usual` is the format's usual delimiter."""
    delimiters = [settings.delimiter] if settings.delimiter else sorted(_DELIMITERS, key=lambda each: each != usual)
    # A TSV whose header is found only once its quotes are taken off is a quoted one.
    quotings = (
        [settings.quoting]
        if settings.quoting is not None
        else [False, True]
        if usual == "\t" and not settings.escape
        else [True]
    )
    return [
        TableLayout(delimiter, quoting, (), spaced, settings.escape or "")
        for quoting in quotings
        for spaced in (False, True)
        for delimiter in delimiters
        # Whatever its name, a file that turns out to have commas or semicolons is a CSV file.
        if quoting or delimiter not in ",;" or settings.delimiter or settings.quoting is False
    ]


def find_header(head: bytes, stream: TextStream, usual: str, settings: DelimitedFormat) -> tuple[TableLayout, int]:
    """Find the table's layout and header. Returns the layout, and the byte offset of the first row of data."""
    path, layouts = stream.file.path, layouts_to_try(usual, settings)
    if settings.columns:
        width = len(settings.columns)
        layout = max(layouts, key=lambda each: sum(len(c) == width for _, c in islice(first_rows(head, each), 20)))
        header = list(settings.columns)
        first = islice(first_rows(head, layout), 1)
        end = next((end for end, cells in first if settings.header_line or is_header_row(cells, header)), 0)
    else:
        layout, header, end = _search(head, layouts, settings)
    check_header(header, path, settings.source)
    if not (settings.header_line or settings.columns):
        *above, _ = (split_cells(row_text(row), layout) for row, _ in split_rows(layout, head[:end]))
        below = [cells for _, cells in islice(first_rows(head[end:], layout), MAX_TITLE_ROWS)]
        if has_data_above(above, header, below, settings.source):
            raise data_above_header(path, stream.line + head.count(b"\n", 0, end - 1))
    if len(header) == 1 and not settings.delimiter:  # with one column, a comma is text
        layout = replace(layout, delimiter=_NO_DELIMITER)
    spaced = layout.spaced or (len(header) > 1 and all(name.startswith(" ") for name in header[1:] if name))
    return replace(layout, header=tuple(header), spaced=spaced and any(header[1:])), end


def check_header(header: Sequence[str], place: str, source: Source) -> None:
    for name in wanted_columns(source).values():
        found = find_columns(header, name)
        if len(found) > 1:
            raise UserError(f"{place} has {len(found)} columns named {name!r}; rename all but one")
        if not found and name in required_columns(source):
            raise missing_column(place, name, header)


def has_data_above(above: list[list[str]], header: list[str], below: list[list[str]], source: Source) -> bool:
    """Whether a row above the header could be a record, as happens when a table is sorted together with its header.

    A title fills few cells, has words where the rows have numbers, or is set apart by an empty row.
    """
    required = {index for name in required_columns(source) for index in find_columns(header, name)}
    whole = [row for row in below if len(row) >= len(header)]
    numeric = {index for index in range(len(header)) if whole and all(is_number(row[index]) for row in whole)}

    def could_be_record(row: list[str]) -> bool:
        filled = {index for index, cell in enumerate(row) if cell.strip()}
        is_full = filled >= required | numeric and 2 * len(filled) > sum(map(bool, header))
        return is_full and all(is_number(row[index]) for index in numeric) and row[0] != "sep="

    is_set_apart = len(above) <= _LONGEST_TITLE and not "".join(map("".join, above[-1:])).strip()
    return not is_set_apart and any(map(could_be_record, above))


def data_above_header(place: str, line: int) -> UserError:
    return UserError(
        f"{place} has its header on line {line}, below rows that look like records. If they are a title, set "
        f"input.header_line: {line}; if not, move the header to the top, or name the columns in input.columns"
    )


def _search(head: bytes, layouts: list[TableLayout], settings: DelimitedFormat) -> tuple[TableLayout, list[str], int]:
    """Find the header: the first row with the most of the columns that the settings name.

    If no row has any, take the first row with several cells, for the error message to show. Returns the row's layout,
    its cells and the offset of its end.
    """
    wanted = set(map(loose, wanted_columns(settings.source).values()))
    best: tuple[int, int, int] = (-1, 0, 0)
    found: tuple[TableLayout, list[str], int] = (layouts[0], [], len(head))
    for layout in layouts:
        for end, cells in islice(first_rows(head, layout), MAX_TITLE_ROWS):
            if -best[1] <= end and best[0] == len(wanted):
                break
            matched = len(wanted.intersection(map(loose, cells)))
            score = (matched, -end, 0) if matched else (0, len(cells) > 1, -end)
            if score > best:
                best, found = score, (layout, cells, end)
    return found
