"""Reading a workbook's sheets with openpyxl, a row at a time. No macro runs, and no formula is worked out.

Its public reader pads each row to the widest, and hides both merged cells and formulas, so its parser is used directly.
"""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any, NamedTuple

from ....errors import UserError
from ...files.archives import check_size, is_damage
from ...files.input_file import InputFile

MAX_WORKBOOK_BYTES = 2 << 30
NO_RESULT = "\0"
"""The value of a formula whose result is not stored. XML cannot hold this character."""

_LAST_ROW, _LAST_DAY = 1 << 20, 2958466
_LOCAL_DATE_FORMATS = {*range(27, 37), *range(50, 59)}
"""The built-in formats of Korean Excel's dates, which openpyxl takes for numbers."""
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s[^>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_BAD_CONTENT = (SyntaxError, LookupError, ValueError, TypeError)  # what openpyxl and its XML parsers raise


class Cell(NamedTuple):
    value: Any
    number_format: str = "General"


class Merged(NamedTuple):
    """A range of merged cells, with its last row and column. Both count from 1."""

    left: int
    top: int
    right: int
    bottom: int


Row = dict[int, Cell]
"""The cells that are not empty, by their column."""


@dataclass
class Sheet:
    source: Any
    """openpyxl's own."""

    @property
    def title(self) -> str:
        return str(self.source.title)

    @property
    def is_visible(self) -> bool:
        return bool(self.source.sheet_state == "visible")

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each row that is not empty, with its number."""
        with self.source._get_source() as xml:
            for number, cells in _parser(self.source, xml).parse():
                row = {each["column"]: cell for each in cells if (cell := self._cell(each))}
                if row and number <= _LAST_ROW:
                    yield number, row

    @cached_property
    def merged(self) -> list[Merged]:
        """The ranges, from the top down. They stand behind all rows, so they take a pass of their own."""
        from openpyxl.utils import range_boundaries

        found, tail = set[bytes](), b""
        with self.source._get_source() as xml:
            while block := xml.read(1 << 20):
                found.update(_MERGED.findall(tail + block) if b"mergeCell" in tail + block else ())
                tail = block[-200:]
        return sorted((Merged(*range_boundaries(each.decode())) for each in found), key=lambda each: each.top)

    def _cell(self, parsed: dict[str, Any]) -> Cell | None:
        from openpyxl.cell.read_only import ReadOnlyCell
        from openpyxl.utils.datetime import from_excel
        from openpyxl.utils.escape import unescape

        if (value := parsed["value"]) is None:
            return None
        if isinstance(value, str):
            # An emoji may be stored as two escapes, one for each half of its UTF-16.
            text = unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            return Cell(text.replace("\r\n", "\n")) if text.strip() else None
        cell = ReadOnlyCell(self.source, **parsed)
        if cell.style_array.numFmtId in _LOCAL_DATE_FORMATS and type(value) in (int, float) and 0 <= value < _LAST_DAY:
            return Cell(from_excel(value, self.source.parent.epoch))
        return Cell(value, cell.number_format)


@contextmanager
def open_sheets(file: InputFile) -> Iterator[list[Sheet]]:
    import openpyxl

    with _opened(file) as stream, closing(openpyxl.load_workbook(stream, read_only=True, keep_links=False)) as workbook:
        yield list(map(Sheet, workbook.worksheets))


def visible_titles(file: InputFile) -> list[str]:
    """The titles of the sheets that are not hidden, without reading their texts."""
    from openpyxl.reader.excel import ExcelReader, _find_workbook_part
    from openpyxl.reader.workbook import WorkbookParser

    with _opened(file) as stream:
        reader = ExcelReader(stream, read_only=True, keep_links=False)
        reader.read_manifest()
        parser = WorkbookParser(reader.archive, _find_workbook_part(reader.package).PartName[1:], keep_links=False)
        parser.parse()
        return [sheet.name for sheet in parser.sheets if sheet.state == "visible"]


@contextmanager
def _opened(file: InputFile) -> Iterator[IO[bytes]]:
    """Surrounds all reading of a workbook, as damage shows only then."""
    try:
        with file.open(in_order=False) as stream, warnings.catch_warnings(action="ignore"):
            entries = zipfile.ZipFile(stream).infolist()
            check_size(file, len(entries), sum(entry.file_size for entry in entries), MAX_WORKBOOK_BYTES)
            yield stream
    except Exception as error:
        lacks_part = type(error) is OSError and not error.errno
        if not (is_damage(error) or lacks_part or isinstance(error, _BAD_CONTENT)):
            raise
        raise UserError(
            f"{file.path} cannot be read as a workbook ({error}); it is damaged, has a password or is of another "
            "format, so save it again as .xlsx"
        ) from None


def _parser(sheet: Any, xml: IO[bytes]) -> Any:
    from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

    class Parser(WorkSheetParser):
        def parse_cell(self, element: Any) -> Any:
            cell = super().parse_cell(element)
            is_empty_text = element.get("t") == "str" and element.find(VALUE_TAG) is not None
            if cell["value"] is None and element.find(FORMULA_TAG) is not None and not is_empty_text:
                cell["value"] = NO_RESULT
            return cell

    book = sheet.parent
    return Parser(xml, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats)
