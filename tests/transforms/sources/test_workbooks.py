import datetime
import io

import openpyxl
import pytest
from openpyxl.styles.numbers import BUILTIN_FORMATS

from malmoi.transforms.errors import UserError
from support import build

ROWS = [["Text", "Label", "id"], ["비가\n온다\t또", 1, "007"], ['"눈"', 0.0], [2026, None, "x"]]
MOMENT = datetime.datetime(2026, 1, 5, 15, 4, 9)


def workbook(merged=(), **sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for number, row in enumerate(rows, 1):
            for column, value in enumerate(row, 1):
                cell = sheet.cell(number, column, value[0] if isinstance(value, tuple) else value)
                if isinstance(value, tuple):
                    cell.number_format = value[1]
        for cells in merged:
            sheet.merge_cells(cells)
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
        (2.675, "0.00", "2.675"),
        (2.5, "0.00", "2.50"),
        (0.256, "0.0%", "25.6%"),
        (-1234567, "#,##0", "-1,234,567"),
        (-5, "0_);[Red]\\(0\\)", "(5)"),
        (12000, '#,##0"원"', "12,000원"),
        (12000, "[$₩-412]#,##0", "₩12,000"),
        (1012345678, "000-0000-0000", "010-1234-5678"),
        (1.5, "0.00E+00", "1.5"),
        (MOMENT.date(), BUILTIN_FORMATS[14], "2026-01-05"),
        (MOMENT.date(), "mm-dd", "2026-01-05"),
        (MOMENT, 'yyyy"년" m"월" d"일" aaaa', "2026-01-05 15:04:09"),
        (MOMENT.time(), "mm:ss", "15:04:09"),
        ("좋다_xD83D__xDE00_ 😀", "General", "좋다😀 😀"),
        (datetime.timedelta(hours=30), "[h]:mm:ss", "30:00:00"),
    ],
)
def test_a_value_is_read_in_its_format_unless_that_loses_some_of_it(read, value, number_format, shown):
    assert read({"a.xlsx": workbook(a=[["text"], [(value, number_format)]])})["text"] == [shown]


def test_sheets(read):
    files = {"a.xlsx": workbook(first=[["text"], ["비"]], 둘째=[["text"], ["눈"]])}
    assert read(files)["text"] == ["비", "눈"]
    assert (read(files, sheet="둘째")["text"], read(files, sheet="FIRST").warnings) == (["눈"], [])
    assert read(files, columns=["words"], text="words", sheet="둘째")["text"] == ["text", "눈"]
    with pytest.raises(UserError, match=r"no sheet 'x'.*first"):
        read(files, sheet="x")
    with pytest.raises(UserError, match="has no column 'body'; it has 'text'"):
        read(files, text="body")


def test_a_sheet_that_explains_the_columns_holds_no_records(read):
    guide = [["column", "meaning"], ["id", "번호"], ["text", "리뷰 본문"], ["y", "감성"]]
    assert read({"a.xlsx": workbook(guide=guide, a=[["id", "text"], [1, "비"]])})["text"] == ["비"]


def test_sheets_that_are_named_so_are_splits(tmp_path, read):
    rows = {"학습": "비", "more": "눈", "Dev set": "해", "TEST": "달"}
    files = {"a.xlsx": workbook(**{title: [["text"], [text]] for title, text in rows.items()}, about=[["읽어 보세요"]])}
    for source in ({}, {"splits": {"train": "a.xlsx", "test": "a.xlsx"}}):
        built = build(tmp_path, files, input=source, output={"provenance": True})
        assert {split: built.column("source", split) for split in built.manifest["splits"]} == {
            "train": ["a.xlsx[학습]", "a.xlsx[more]"],
            "test": ["a.xlsx[TEST]"],
            "validation": ["a.xlsx[Dev set]"],
        }
    assert read(files, sheet="test")["_split"] == ["train"]
    with pytest.raises(UserError, match="cuts test from train too"):
        read(files, splits={"train": "a.xlsx", "test": 0.1})
    with pytest.raises(UserError, match=r"a.xlsx\[test\] has no column 'text'"):
        read({"a.xlsx": workbook(train=[["text"], ["비"]], test=[["body"], ["눈"]])})


def test_notes_and_lists_beside_the_records_take_none_away(read):
    rows = [["text", "y", None, "메모"], ["비", "a"], ["눈", "b"]]
    assert read({"a.xlsx": workbook(["D1:E3"], a=rows)}, label="y")["text"] == ["비", "눈"]
    assert read({"a.xlsx": workbook(data=rows, Validation=[["a"], ["b"]])}, label="y")["_split"] == ["train"] * 2
    files = {"a.csv": "text\n해\n", "t.xlsx": workbook(검증=rows, 설명=[["읽어 보세요"]])}
    assert read(files, splits={"train": "a.csv", "test": "t.xlsx"})["_split"] == ["train", "test", "test"]
    with pytest.raises(UserError, match=r"\[b\] has its header on line 2"):
        read({"a.xlsx": workbook(a=rows, b=[["Author", "Kim"], ["text", "y"], ["해", "a"]])}, label="y")


@pytest.mark.parametrize("header", [[], [["본문", "y"]]])
def test_a_sheet_of_records_without_their_header_is_not_passed_over(read, header):
    rows = [[f"오늘은 비가 {number}번 왔다", number % 2] for number in range(6)]
    first = [["text", "y"], *rows]
    with pytest.raises(UserError, match=r"\[b\] has no column 'text'.*input.sheet"):
        read({"a.xlsx": workbook(a=first, b=header + rows)})
    assert len(read({"a.xlsx": workbook(a=first, counts=[["y", "count"], *[[0, 3]] * 6])})["text"]) == 6


def test_footnotes_sums_and_errors_are_no_records(read):
    rows = [["text", "y", "memo"], ["비", 1], ["#NAME?", 0], ["눈", 1], ["합계", "=SUM(B2:B4)"], ["※ 자료는 가상이다"]]
    found = read({"a.xlsx": workbook(["A6:B6"], a=rows)}, label="y")
    assert (found["text"], [line for line, _, _ in found.rejects]) == (["비", "눈"], [3])


def test_merged_cells_are_filled_but_for_titles_and_headings(read):
    rows = [["설문"], ["y", "text", "점수"], [None, None, "맛"], ["1월"], ["날씨", "비"], [None, "눈"], ["음식", "국"]]
    found = read({"a.xlsx": workbook(["A1:C1", "A2:A3", "B2:B3", "A4:C4", "A5:A6"], a=rows)}, label="y")
    assert (found["text"], found["label"], found.lines) == (["비", "눈", "국"], ["날씨", "날씨", "음식"], [5, 6, 7])


def test_a_label_is_the_stored_value_and_a_formula_needs_its_result(read):
    rows = [["text", "y", "other"], ["비", (0.25, "0%"), "=1+1"], ["눈", (1200, "#,##0")], ["해", "=A1"], ["=A2", 1]]
    found = read({"a.xlsx": workbook(a=rows)}, label="y")
    assert found["label"] == ["0.25", "1200"]
    assert [(line, "no stored result" in reason) for line, reason, _ in found.rejects] == [(4, True), (5, True)]


def test_a_stray_cell_far_off_widens_no_row(read):
    book, stream = openpyxl.load_workbook(io.BytesIO(workbook(a=[["text"], *[["비"]] * 2000]))), io.BytesIO()
    book["a"]["XFD3"] = book["a"]["XFD1500"] = "메모"
    book.save(stream)
    found = read({"a.xlsx": stream.getvalue()}, 1 << 18)
    assert (found["text"], found.rejects, len(found.batches)) == (["비"] * 2000, [], 1)
