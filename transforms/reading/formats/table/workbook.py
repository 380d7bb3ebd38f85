"""`format: xlsx`. The scan turns a sheet into text with a line for each row, which is then read as TSV is."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any

import pyarrow.compute as pc
from pydantic import Field

from ....batches.columns import TRAIN
from ....errors import UserError
from ...archives import check_size, is_damage
from ...format import SAMPLE_RECORDS, ColumnSettings, Format, Sample
from ...input_file import InputFile
from ...names import find_columns, loose
from ...parsed import Parsed
from ...pieces import Piece, Scanner
from ...stream import HashingReader, TextStream
from .format import Tsv
from .header import MAX_TITLE_ROWS, required_columns
from .layout import TableSettings
from .number_formats import LOCAL_DATE_FORMATS, show
from .sampling import sample_rows

MAX_WORKBOOK_BYTES = 2 << 30
_ROWS_MEASURED, _LAST_ROW = 1000, 1 << 20
_STAND_INS = {"\t": "\x1c", "\n": "\x1d"}  # XML can hold neither stand-in
_TO_STAND_INS = str.maketrans(_STAND_INS | {"\r": None})
_BAD_CONTENT = (SyntaxError, LookupError, ValueError, TypeError)  # what openpyxl and its XML parsers raise


class WorkbookSettings(ColumnSettings):
    sheet: str | None = Field(default=None, description="the one that holds the records")


class Xlsx(Format[WorkbookSettings]):
    name = "xlsx"
    description = "a workbook"
    extensions = (".xlsx", ".xlsm")
    settings = WorkbookSettings
    seeks = True

    def __init__(self) -> None:
        self._table = Tsv()
        self._table.name = self.name  # so that its pieces come back here

    def scan(self, raw: HashingReader, scanner: Scanner, settings: WorkbookSettings) -> None:
        with _opened(scanner.file) as workbook:
            sheet, *others = _choose_sheets(workbook, scanner.file, settings)
            if others:
                scanner.warn(
                    f"is read from its sheet {sheet.title!r} alone, though {others[0].title!r} has the columns too; "
                    "set input.sheet to choose or confirm"
                )
            lines = ("\t".join(cell.translate(_TO_STAND_INS) for cell in row) + "\n" for row in _rows(sheet))
            stream = TextStream(scanner.file, (line.encode(errors="replace") for line in lines), "utf-8")
            self._table.scan_text(stream, scanner, _as_table(settings))

    def parse(self, data: bytes, piece: Piece, settings: WorkbookSettings) -> Parsed:
        parsed = self._table.parse(data, piece, _as_table(settings))
        for character, stand_in in _STAND_INS.items():
            for name, column in parsed.columns.items() if stand_in.encode() in data else ():
                if column.type == "string":
                    parsed.columns[name] = pc.replace_substring(column, stand_in, character)
        return parsed

    def sample(self, raw: HashingReader, file: InputFile, encoding: str) -> Sample:
        """Of a sheet called train, or else the first with about the most text at its top. Others are alternatives."""
        with _opened(file) as workbook:
            tops = {sheet.title: _top(sheet, SAMPLE_RECORDS) for sheet in _visible(workbook)}
        filled = {title: rows for title, rows in tops.items() if rows}
        sizes = {title: sum(len("".join(row)) for row in rows) for title, rows in filled.items()}
        samples = []
        for title in sorted(filled, key=lambda title: (loose(title) != TRAIN, 3 * sizes[title] < max(sizes.values()))):
            samples.append(sample_rows(filled[title]))
            samples[-1].settings |= {"sheet": title} if len(filled) > 1 else {}
        best, *others = samples or [sample_rows([])]
        best.alternatives = others
        return best


def _as_table(settings: Any) -> TableSettings:
    table: TableSettings = settings.model_copy(update={"delimiter": "\t", "quoting": False, "escape": None})
    return table


@contextmanager
def _opened(file: InputFile) -> Iterator[Any]:
    """Open a workbook to be read a row at a time. Formulas give their stored results, and no macro runs."""
    import openpyxl

    try:
        with file.open(in_order=False) as stream, warnings.catch_warnings(action="ignore"):
            entries = zipfile.ZipFile(stream).infolist()
            check_size(file, len(entries), sum(entry.file_size for entry in entries), MAX_WORKBOOK_BYTES)
            with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)) as workbook:
                yield workbook
    except Exception as error:
        lacks_part = type(error) is OSError and not error.errno
        if not (is_damage(error) or lacks_part or isinstance(error, _BAD_CONTENT)):
            raise
        raise UserError(
            f"{file.path} cannot be read as a workbook ({error}); it is damaged, has a password or is of another "
            "format, so save it again as .xlsx"
        ) from None


def _visible(workbook: Any) -> list[Any]:
    return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"] or workbook.worksheets


def _choose_sheets(workbook: Any, file: InputFile, settings: WorkbookSettings) -> list[Any]:
    """The named sheet; else those that have the named columns; else the first, for the message on what it lacks."""
    titles = [sheet.title for sheet in workbook.worksheets]
    if settings.sheet is not None:
        if not (found := find_columns(titles, settings.sheet)):
            raise UserError(f"{file.path} has no sheet {settings.sheet!r}; set input.sheet to one of {titles}")
        return [workbook.worksheets[found[0]]]
    names = set() if settings.columns else set(map(loose, required_columns(_as_table(settings))))
    tops = [(sheet, _top(sheet, MAX_TITLE_ROWS)) for sheet in _visible(workbook)]
    fitting = [sheet for sheet, rows in tops if any(names.issubset(map(loose, row)) for row in rows)]
    return fitting or [next((sheet for sheet, rows in tops if rows), tops[0][0])]


def _top(sheet: Any, count: int) -> list[list[str]]:
    """The first rows that are not empty."""
    return list(islice((row for row in _rows(sheet) if "".join(row).strip()), count))


def _rows(sheet: Any) -> Iterator[list[str]]:
    """Each row's cells as text. A row stores none past its last, so each is filled to the first rows' width."""
    sheet.reset_dimensions()  # many writers state them wrongly
    rows = (_trimmed(list(map(_text, row))) for row in islice(sheet.iter_rows(), _LAST_ROW))
    first: list[list[str]] = []
    filled = 0
    while filled < _ROWS_MEASURED and (row := next(rows, None)) is not None:
        first.append(row)
        filled += bool(row)
    width = max(map(len, first), default=0)
    for row in chain(first, rows):
        yield row and row + [""] * (width - len(row))


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _text(cell: Any) -> str:
    from openpyxl.utils.datetime import from_excel
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None or isinstance(value, str):
        return unescape(value) if value else ""
    if (local := LOCAL_DATE_FORMATS.get(cell.style_array.numFmtId)) and type(value) in (int, float):
        value = from_excel(value, cell.parent.parent.epoch) if 0 <= value < 2958466 else value
    return show(value, local or cell.number_format)
