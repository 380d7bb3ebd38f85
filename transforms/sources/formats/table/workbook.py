"""`format: xlsx`. The scan finds each sheet's table, and writes each of its rows as a line of JSON."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ....core.arrays import to_numpy
from ....core.columns import CELLS, LINE, RAW, TRAIN
from ....errors import UserError
from ...columns import label_cells, only_compared, text_cells, wanted_columns
from ...contents import Content, judge
from ...files.file_ranges import FileRange, Scanner
from ...files.input_file import InputFile
from ...files.stream import HashingReader
from ...format import SAMPLE_RECORDS, Sample
from ...names import find_columns, loose, split_of_sheet
from ...parsed import Parsed
from .header import MAX_TITLE_ROWS, check_header, data_above_header, has_data_above, is_header_row, required_columns
from .layout import TableFormat, TableLayout
from .number_formats import spell
from .rows import note_label, take_columns
from .sampling import sample_rows
from .sheets import NO_RESULT, Merged, Row, Sheet, open_sheets, visible_titles

_ERRORS = ["#N/A", "#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!"]
_FEW_ROWS = 5
_FIRST_COLUMNS = 64
"""Past so many columns, those that are empty are passed over, so that a stray cell far off costs nothing."""
_to_json = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class _Table:
    """The part of a sheet that holds records."""

    sheet: Sheet
    header: dict[int, str]
    """The names by their columns."""
    header_row: int
    """0 if the settings name the columns, and the sheet does not."""
    has_data_above: bool = False
    columns: tuple[tuple[str, ...], ...] = ()
    """The top cells of each column."""

    @property
    def names(self) -> list[str]:
        return list(self.header.values())


class Xlsx(TableFormat):
    sheet: str | None = Field(default=None, description="the one that holds the records")

    description = "a workbook"
    extensions = (".xlsx", ".xlsm")
    seeks = True

    def list_sheets(self, file: InputFile) -> list[str]:
        titles = visible_titles(file) if self.sheet is None else []
        if len(titles) < 2 or len({bool(split_of_sheet(title)) for title in titles}) < 2:
            return titles
        with open_sheets(file) as sheets:  # a sheet of notes is in no split
            return [table.sheet.title for table in _choose_tables(_visible(sheets), self)]

    def scan(self, raw: HashingReader, scanner: Scanner) -> None:
        with open_sheets(scanner.file) as sheets:
            tables = _choose_tables(_allowed_sheets(sheets, scanner.file, self), self)
            if len({split_of_sheet(table.sheet.title) or TRAIN for table in tables}) > 1 and not scanner.file.sheets:
                raise UserError(
                    f"{scanner.file.path} has a sheet for each split, which cannot be read in an archive; unpack it"
                )
            for table in tables:
                scanner.sheet = table.sheet.title if len(tables) > 1 or scanner.file.sheets else ""
                try:
                    check_header(table.names, scanner.place, self.source)
                except UserError as error:
                    hint = ". To leave a sheet out, hide it or set input.sheet" if len(sheets) > 1 else ""
                    raise UserError(f"{error}{hint}") from None
                if table.has_data_above:
                    raise data_above_header(scanner.place, table.header_row)
                note_label(table.names, scanner, self.source)
                layout = TableLayout("\t", False, tuple(table.names)).to_json()
                for first, data in _in_ranges(_cells_by_row(table, self), scanner.chunk_bytes):
                    scanner.add(data, self.name, first, layout=layout)
        scanner.sheet = ""

    def parse(self, data: bytes, file_range: FileRange) -> Parsed:
        lines, rows = zip(*map(json.loads, data.split(b"\n")), strict=True)
        cells = pa.array(rows, pa.list_(pa.string()))
        raws = pc.replace_substring(pc.binary_join(cells, "\t"), NO_RESULT, "=")
        parsed = Parsed({LINE: pa.array(lines), RAW: raws, CELLS: cells})
        take_columns(parsed, TableLayout.from_json(file_range.layout), self.source)
        for ours, theirs in wanted_columns(self.source).items():
            if ours in parsed.columns:
                lacks_result = to_numpy(pc.equal(parsed.columns[ours], NO_RESULT))
                reason = f"its {theirs!r} is a formula with no stored result; save the file in a spreadsheet program"
                parsed.reject(lacks_result, [reason] * np.count_nonzero(lacks_result))
        for name in filter(parsed.columns.__contains__, text_cells(self.source)):
            is_error = to_numpy(pc.is_in(parsed.columns[name], pa.array(_ERRORS)))
            parsed.reject(is_error, ["its text is a formula's error"] * np.count_nonzero(is_error))
        return parsed

    def sample(self, raw: HashingReader, file: InputFile) -> Sample:
        """Of a sheet called train, or else the first with about the most text at its top.

        The sheets that have other columns are the alternatives.
        """
        with open_sheets(file) as sheets:
            tops = {each.title: list(_top(each, SAMPLE_RECORDS)[1].values()) for each in _visible(sheets)}
        sizes = {title: sum(len("".join(row)) for row in rows) for title, rows in tops.items() if rows}
        titles = sorted(
            sizes, key=lambda title: (split_of_sheet(title) != TRAIN, 3 * sizes[title] < max(sizes.values()))
        )
        samples = {title: sample_rows(tops[title]) for title in titles}
        best, *others = samples.values() or [sample_rows([])]
        best.alternatives = [
            each for each in others if each.columns and each.columns.keys() != (best.columns or {}).keys()
        ]
        for title, sample in samples.items():
            if any(sample is each for each in best.alternatives) or (others and not sample.has_names):
                sample.settings["sheet"] = title  # only a header tells a sheet of records from one of notes
        return best


def _visible(sheets: list[Sheet]) -> list[Sheet]:
    return [sheet for sheet in sheets if sheet.is_visible] or sheets


def _allowed_sheets(sheets: list[Sheet], file: InputFile, settings: Xlsx) -> list[Sheet]:
    titles = [sheet.title for sheet in sheets]
    if settings.sheet is not None:
        if not (found := find_columns(titles, settings.sheet)):
            raise UserError(f"{file.path} has no sheet {settings.sheet!r}; set input.sheet to one of {titles}")
        return [sheets[found[0]]]
    if file.sheets:
        return [sheet for sheet in sheets if sheet.title in file.sheets]
    return _visible(sheets)


def _choose_tables(sheets: list[Sheet], settings: Xlsx) -> list[_Table]:
    """The tables that have the named columns, or are named as a split. Failing that, one to show what it lacks."""
    tables = [table for sheet in sheets if (table := _find_table(sheet, settings))]
    required = set(map(loose, required_columns(settings.source)))
    fitting = [each for each in tables if required.issubset(map(loose, each.names))]
    fitting = [each for each in fitting if not any(_explains(each, other) for other in fitting)] or fitting
    named = [each for each in tables if split_of_sheet(each.sheet.title)]
    if fitting and len(fitting[0].names) > 1:  # a sheet `Validation` may be a list of allowed values
        named = [each for each in named if len(each.names) > 1]
    named += [each for each in tables if each not in fitting and any(_continues(each, other) for other in fitting)]
    return [each for each in tables if each in fitting or each in named] or tables[:1]


def _continues(table: _Table, other: _Table) -> bool:
    """Whether a sheet is as wide as another and has prose where that does, though it lacks its header."""
    if len(table.names) != len(other.names) or len(other.names) < 2 or _explains(table, other):
        return False
    own, theirs = ([judge(list(cells)) == Content.TEXT for cells in each.columns] for each in (table, other))
    return len(table.columns[0]) >= _FEW_ROWS and any(own) and own == theirs


def _explains(table: _Table, other: _Table) -> bool:
    """Whether a sheet lists the names of another's columns, each in a row of its own."""
    names = set(filter(None, map(loose, other.names)))
    return table.names != other.names and any(len(names.intersection(map(loose, cells))) > 1 for cells in table.columns)


def _find_table(sheet: Sheet, settings: Xlsx) -> _Table | None:
    """The header is the first row with the most of the named columns. None if the sheet is empty."""
    columns, rows = _top(sheet, 2 * MAX_TITLE_ROWS, settings.header_line or 1)
    if not rows:
        return None
    if settings.columns:
        first, cells = next(iter(rows.items()))
        has_header = settings.header_line or is_header_row(cells, settings.columns)
        return _Table(sheet, dict(enumerate(settings.columns, 1)), first if has_header else 0)
    wanted = set(map(loose, wanted_columns(settings.source).values()))

    def score(number: int) -> tuple[int, bool]:
        matched = len(wanted.intersection(map(loose, rows[number])))
        return matched, not matched and sum(map(bool, rows[number])) > 1

    number = max(islice(rows, MAX_TITLE_ROWS), key=score)
    above = [rows.get(each, []) for each in range(min(rows), number)]
    below = [cells for each, cells in rows.items() if each > number]
    is_doubtful = not settings.header_line and has_data_above(above, rows[number], below, settings.source)
    top = tuple(zip(*rows.values(), strict=True))
    return _Table(sheet, dict(zip(columns, rows[number], strict=True)), number, is_doubtful, top)


def _top(sheet: Sheet, count: int, start: int = 1) -> tuple[list[int], dict[int, list[str]]]:
    """The columns in use, and the first rows that are not empty, by their numbers.

    A cell that is merged downwards stands in each of its rows, as a name does in a header of two rows.
    """
    rows = dict(islice(((number, row) for number, row in sheet.rows() if number >= start), count))
    for merged in sheet.merged:
        if cell := rows.get(merged.top, {}).get(merged.left):
            for number in rows.keys() & range(merged.top, min(merged.bottom, merged.top + count) + 1):
                rows[number][merged.left] = cell
    used = {column for row in rows.values() for column in row}
    columns = sorted(used.union(range(1, max(each for each in (0, *used) if each <= _FIRST_COLUMNS))))
    return columns, {
        number: [spell(*row[column]) if column in row else "" for column in columns] for number, row in rows.items()
    }


def _cells_by_row(table: _Table, settings: Xlsx) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with its number. Labels, and numbers that are only compared, are as stored."""
    stored = [*label_cells(settings.source).values(), *only_compared(settings.source)]
    unformatted = {index for name in stored for index in find_columns(table.names, name)}
    named = [column for column, name in table.header.items() if name.strip()]
    wanted = set(map(loose, wanted_columns(settings.source).values()))
    read = [column for column, name in table.header.items() if loose(name) in wanted]
    for number, row in _with_merged_cells(table, named, read):
        cells = (row.get(column, (None,)) for column in table.header)
        yield number, [spell(cell[0]) if index in unformatted else spell(*cell) for index, cell in enumerate(cells)]


def _with_merged_cells(table: _Table, columns: list[int], read: list[int]) -> Iterator[tuple[int, Row]]:
    """The rows below the header, with a merged cell's value in each of its cells.

    A cell that is merged across all `columns`, or across two that are `read`, is a heading or a footnote, and its row
    is passed over.
    """
    # A name may be merged downwards, in a header of two rows. So may a note beside the table.
    names = [each for each in table.sheet.merged if each.top == table.header_row and each.left in read]
    end_of_header = max((each.bottom for each in names), default=table.header_row)
    starting: dict[int, list[Merged]] = {}
    for merged in table.sheet.merged:
        starting.setdefault(merged.top, []).append(merged)
    filling: list[tuple[Merged, Row]] = []
    for number, row in table.sheet.rows():
        if number <= end_of_header:
            continue
        own = [each for each in starting.get(number, ()) if each.left in row]
        spans = [range(each.left, each.right + 1) for each in own if each.left < each.right]
        if any(all(at in span for at in columns) or sum(at in span for at in read) > 1 for span in spans):
            continue
        filling = [each for each in filling if each[0].bottom >= number]
        filling += [(each, {at: row[each.left] for at in columns if each.left <= at <= each.right}) for each in own]
        yield number, row | {column: cell for _, cells in filling for column, cell in cells.items()}


def _in_ranges(rows: Iterator[tuple[int, list[str]]], size: int) -> Iterator[tuple[int, bytes]]:
    """Rows as lines of JSON, about `size` bytes at a time, with the number of the first."""
    lines: list[bytes] = []
    first = held = 0
    for number, cells in rows:
        first = first if lines else number
        lines.append(_to_json([number - first, cells]).encode())
        if (held := held + len(lines[-1])) >= size:
            yield first, b"\n".join(lines)
            lines, held = [], 0
    if lines:
        yield first, b"\n".join(lines)
