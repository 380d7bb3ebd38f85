"""`format: xlsx`. The scan finds each sheet's table, and writes each of its rows as a line of JSON."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ....batches.arrays import to_numpy
from ....batches.columns import CELLS, LINE, RAW, TRAIN
from ....errors import UserError
from ...columns import label_cells, wanted_columns
from ...format import SAMPLE_RECORDS, Format, Sample
from ...input_file import InputFile
from ...names import find_columns, loose, split_of_sheet
from ...parsed import Parsed
from ...pieces import Piece, Scanner
from ...stream import HashingReader
from .header import (
    MAX_TITLE_ROWS,
    check_header,
    data_above_header,
    has_data_above,
    is_header_row,
    required_columns,
)
from .layout import HeaderSettings, TableLayout
from .number_formats import spell
from .rows import note_label, take_columns
from .sampling import sample_rows
from .sheets import NO_RESULT, Merged, Row, Sheet, open_sheets, visible_titles

_FIRST_COLUMNS = 64
"""Past so many columns, those that are empty are passed over, so that a stray cell far off costs nothing."""
_to_json = json.JSONEncoder(ensure_ascii=False).encode


class WorkbookSettings(HeaderSettings):
    sheet: str | None = Field(default=None, description="the one that holds the records")


@dataclass(frozen=True)
class _Table:
    """The part of a sheet that holds records."""

    sheet: Sheet
    header: dict[int, str]
    """The names by their columns."""
    header_row: int
    """0 if the settings name the columns, and the sheet does not."""
    has_data_above: bool = False

    @property
    def names(self) -> list[str]:
        return list(self.header.values())


class Xlsx(Format[WorkbookSettings]):
    name = "xlsx"
    description = "a workbook"
    extensions = (".xlsx", ".xlsm")
    settings = WorkbookSettings
    seeks = True

    def list_sheets(self, file: InputFile, settings: WorkbookSettings) -> list[str]:
        return visible_titles(file) if settings.sheet is None else []

    def scan(self, raw: HashingReader, scanner: Scanner, settings: WorkbookSettings) -> None:
        with open_sheets(scanner.file) as sheets:
            tables = _choose_tables(_allowed_sheets(sheets, scanner.file, settings), settings)
            for table in tables:
                scanner.sheet = table.sheet.title if len(tables) > 1 or scanner.file.sheets else ""
                check_header(table.names, scanner.place, settings)
                if table.has_data_above:
                    raise data_above_header(scanner.place, table.header_row)
                note_label(table.names, scanner, settings)
                layout = TableLayout("\t", False, tuple(table.names)).to_json()
                for first, data in _in_pieces(_cells_by_row(table, settings), scanner.chunk_bytes):
                    scanner.add(data, self.name, first, layout=layout)
        scanner.sheet = ""

    def parse(self, data: bytes, piece: Piece, settings: WorkbookSettings) -> Parsed:
        lines, rows = zip(*map(json.loads, data.split(b"\n")), strict=True)
        cells = pa.array(rows, pa.list_(pa.string()))
        raws = pc.replace_substring(pc.binary_join(cells, "\t"), NO_RESULT, "=")
        parsed = Parsed({LINE: pa.array(lines), RAW: raws, CELLS: cells})
        take_columns(parsed, TableLayout.from_json(piece.layout), settings)
        for ours, theirs in wanted_columns(settings).items():
            if ours in parsed.columns:
                lacks_result = to_numpy(pc.equal(parsed.columns[ours], NO_RESULT))
                reason = f"its {theirs!r} is a formula with no stored result; save the file in a spreadsheet program"
                parsed.reject(lacks_result, [reason] * np.count_nonzero(lacks_result))
        return parsed

    def sample(self, raw: HashingReader, file: InputFile, encoding: str) -> Sample:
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


def _allowed_sheets(sheets: list[Sheet], file: InputFile, settings: WorkbookSettings) -> list[Sheet]:
    titles = [sheet.title for sheet in sheets]
    if settings.sheet is not None:
        if not (found := find_columns(titles, settings.sheet)):
            raise UserError(f"{file.path} has no sheet {settings.sheet!r}; set input.sheet to one of {titles}")
        return [sheets[found[0]]]
    if file.sheets:
        return [sheet for sheet in sheets if sheet.title in file.sheets]
    visible = _visible(sheets)
    if len({split_of_sheet(sheet.title) or TRAIN for sheet in visible}) > 1:
        raise UserError(f"{file.path} has a sheet for each split, which cannot be read in an archive; unpack it")
    return visible


def _choose_tables(sheets: list[Sheet], settings: WorkbookSettings) -> list[_Table]:
    """The tables that have the named columns, or are named as a split. Failing that, one to show what it lacks."""
    tables = [table for sheet in sheets if (table := _find_table(sheet, settings))]
    required = set(map(loose, required_columns(settings)))
    fitting = [each for each in tables if required.issubset(map(loose, each.names))]
    # A sheet that explains the columns has their names too, each in a row of its own.
    headers = [each.names for each in fitting if not each.has_data_above]
    fitting = [each for each in fitting if each.names in headers] or fitting
    return [each for each in tables if each in fitting or split_of_sheet(each.sheet.title)] or tables[:1]


def _find_table(sheet: Sheet, settings: WorkbookSettings) -> _Table | None:
    """The header is the first row with the most of the named columns. None if the sheet is empty."""
    columns, rows = _top(sheet, 2 * MAX_TITLE_ROWS, settings.header_line or 1)
    if not rows:
        return None
    if settings.columns:
        first, cells = next(iter(rows.items()))
        has_header = settings.header_line or is_header_row(cells, settings.columns)
        return _Table(sheet, dict(enumerate(settings.columns, 1)), first if has_header else 0)
    wanted = set(map(loose, wanted_columns(settings).values()))

    def score(number: int) -> tuple[int, bool]:
        matched = len(wanted.intersection(map(loose, rows[number])))
        return matched, not matched and sum(map(bool, rows[number])) > 1

    number = max(islice(rows, MAX_TITLE_ROWS), key=score)
    above = [rows.get(each, []) for each in range(min(rows), number)]
    below = [cells for each, cells in rows.items() if each > number]
    is_doubtful = not settings.header_line and has_data_above(above, rows[number], below, settings)
    return _Table(sheet, dict(zip(columns, rows[number], strict=True)), number, is_doubtful)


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


def _cells_by_row(table: _Table, settings: WorkbookSettings) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with its number. A label is the stored value, whatever its format shows."""
    labels = {index for name in label_cells(settings).values() for index in find_columns(table.names, name)}
    named = [column for column, name in table.header.items() if name.strip()]
    for number, row in _with_merged_cells(table, named):
        cells = (row.get(column, (None,)) for column in table.header)
        yield number, [spell(cell[0]) if index in labels else spell(*cell) for index, cell in enumerate(cells)]


def _with_merged_cells(table: _Table, columns: list[int]) -> Iterator[tuple[int, Row]]:
    """The rows below the header, with a merged cell's value in each of its cells.

    A row whose only cell is merged across all columns is a heading between the records, and is passed over.
    """
    end_of_header = max((each.bottom for each in table.sheet.merged if each.top == table.header_row), default=0)
    starting: dict[int, list[Merged]] = {}
    for merged in table.sheet.merged:
        starting.setdefault(merged.top, []).append(merged)
    filling: list[tuple[Merged, Row]] = []
    for number, row in table.sheet.rows():
        if number <= max(table.header_row, end_of_header):
            continue
        own = [each for each in starting.get(number, ()) if each.left in row]
        if len(columns) > 1 and any(each.left <= columns[0] and each.right >= columns[-1] for each in own):
            continue
        filling = [each for each in filling if each[0].bottom >= number]
        filling += [(each, {at: row[each.left] for at in columns if each.left <= at <= each.right}) for each in own]
        yield number, row | {column: cell for _, cells in filling for column, cell in cells.items()}


def _in_pieces(rows: Iterator[tuple[int, list[str]]], size: int) -> Iterator[tuple[int, bytes]]:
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
