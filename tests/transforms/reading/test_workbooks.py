import datetime
import io

import openpyxl
import pytest
from openpyxl.styles.numbers import BUILTIN_FORMATS

from malmoi.transforms.errors import UserError

ROWS = [["Text", "Label", "id"], ["비가\n온다\t또", 1, "007"], ['"눈"', 0.0], [2026, None, "x"]]
MOMENT = datetime.datetime(2026, 1, 5, 15, 4, 9)


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for number, row in enumerate(rows, 1):
            for column, value in enumerate(row, 1):
                cell = sheet.cell(number, column, value[0] if isinstance(value, tuple) else value)
                if isinstance(value, tuple):
                    cell.number_format = value[1]
    book.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize(
    "sheets",
    [
        {"a": ROWS},
        {"a": [["날씨 자료"], [], *ROWS]},
        {"a": [[None, None, *row] for row in ROWS]},
        {"a": [ROWS[0], [], ROWS[1], [" "], *ROWS[2:], []]},
        {"a": [ROWS[0], [*ROWS[1], None, "a note at the side"], *ROWS[2:]]},
        {"empty": [], "about": [["읽어 보세요"]], "a": ROWS},
    ],
    ids=["plain", "title", "indented", "empty rows", "side note", "later sheet"],
)
def test_a_workbook_however_it_is_laid_out(read, sheets):
    found = read({"a.XLSX": workbook(**sheets)}, label="label", keep="id")
    assert found["text"] == ["비가\n온다\t또", '"눈"', "2026"]
    assert (found["label"], found["keep:id"], found.rejects, found.warnings) == (
        ["1", "0", None],
        ["007", "", "x"],
        [],
        [],
    )


def test_a_line_is_the_row_of_the_sheet(read):
    assert read({"a.xlsx": workbook(a=[["제목"], [], *ROWS])}).lines == [4, 5, 6]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (3.0, "General", "3"),
        (0.1 + 0.2, "General", "0.3"),
        (1234567890123, "General", "1234567890123"),
        (True, "General", "TRUE"),
        (7, "000", "007"),
        (2.675, "0.00", "2.68"),
        (2.5, "0", "3"),
        (0.256, "0.0%", "25.6%"),
        (-1234567.8, "#,##0", "-1,234,568"),
        (-5, "0_);[Red]\\(0\\)", "(5)"),
        (12000, '#,##0"원"', "12,000원"),
        (12000, "[$₩-412]#,##0", "₩12,000"),
        (1012345678, "000-0000-0000", "010-1234-5678"),
        (1.5, "0.00E+00", "1.5"),
        (MOMENT, BUILTIN_FORMATS[14], "2026-01-05"),
        (MOMENT, "yyyy-mm-dd h:mm:ss", "2026-01-05 15:04:09"),
        (MOMENT, 'yyyy"년" m"월" d"일" aaaa', "2026년 1월 5일 월요일"),
        (MOMENT, "[$-412]AM/PM h:mm;@", "오후 3:04"),
        (MOMENT, "d-mmm-yy", "5-Jan-26"),
        (MOMENT.time(), "mm:ss", "04:09"),
        (datetime.timedelta(hours=30), "[h]:mm:ss", "30:00:00"),
    ],
)
def test_values_are_read_as_the_sheet_shows_them(read, value, number_format, shown):
    assert read({"a.xlsx": workbook(a=[["text"], [(value, number_format)]])})["text"] == [shown]


def test_sheets(read):
    files = {"a.xlsx": workbook(first=[["text"], ["비"]], 둘째=[["text"], ["눈"]])}
    found = read(files)
    assert found["text"] == ["비"] and "'둘째' has the columns too" in found.warnings[0]
    assert (read(files, sheet="둘째")["text"], read(files, sheet="FIRST").warnings) == (["눈"], [])
    assert read(files, columns=["words"], text="words", sheet="둘째")["text"] == ["text", "눈"]
    with pytest.raises(UserError, match=r"no sheet 'x'.*first"):
        read(files, sheet="x")
    with pytest.raises(UserError, match="has no column 'body'; it has 'text'"):
        read(files, text="body")
