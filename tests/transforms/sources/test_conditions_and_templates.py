"""`where`, templates and partition folders."""

import datetime
import io
import json
import random
import sqlite3
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from malmoi.pipeline import load_config
from malmoi.transforms.errors import GateError, UserError
from malmoi.transforms.sources.fields.conditions import parse_condition
from malmoi.transforms.sources.fields.values import to_field
from support import RAGGED, build


def texts(folder, files, split="train", gates=None, **keys):
    built = build(folder, files, input=keys, sequence=RAGGED, output={"tokens": True}, gates=gates)
    return built, [" ".join(row) for row in built.column("tokens", split)]


def lines(*records):
    return "".join(json.dumps(each) + "\n" for each in records)


def evaluate(condition, **columns):
    values = {name: pa.array(map(to_field, each), pa.string()) for name, each in columns.items()}
    return parse_condition(condition).evaluate(values).to_pylist()


@pytest.mark.parametrize(
    ("condition", "values", "expected"),
    [
        ("x >= 3", ["10", " 2", "2.9", "3e0", "", "NA", None, 4, "many"], [1, 0, 0, 1, 0, 0, 0, 1, None]),
        ("x = 3", ["3", "3.4", "03", "3.0", "three"], [1, 0, 1, 1, None]),
        ("x = '1.10'", ["1.10", "1.1", ""], [1, 0, 0]),
        ("x IN ('007', 'a')", ["007", "7", "a"], [1, 0, 1]),
        ("x <> 'en'", ["en", "", "5", None], [0, 1, 1, 0]),
        ("x IS NOT NULL", ["", "none", "NaN", None, "a"], [0, 1, 0, 0, 1]),
        ("x LIKE '00%' AND length(x) = 3", ["007", "7", 7], [1, 0, 0]),
        ("x > 9007199254740992", ["9007199254740993", "9007199254740992"], [1, 0]),
        ("x", [True, "FALSE", "True", 0, ""], [1, 0, 1, 0, 0]),
        ("x >= '2026-03-05'", ["2026-03-05", "2026-03-04 23:59", "2026-03-05T01:00:00Z"], [1, 0, 1]),
        ("x = '2026-03-05'", ["2026-03-05 00:00:00", "2026-03-06"], [1, 0]),
        ("x >= '2026-03'", ["2026-03-05", "2026-02-28", "2026/02/28", "NA"], [1, 0, None, 0]),
        ("x >= '2026-03-05'", ["2026-03-05T08:00:00+09:00", "2026-03-04 20:00:00-05:00"], [0, 1]),
        (
            "x >= '2026-03-05'",
            ["2026.02.01", "2026/3/5", "2026. 10. 1.", "2026년 2월 1일", "20260105", "3/9/2026", "-"],
            [0, 1, 1, 0, None, None, 0],
        ),
        ("x BETWEEN '2026.03.01' AND '2026.03.31'", ["2026.03.05", "2026.04.01", "2026.3.5"], [1, 0, None]),
        ("x > '8%'", ["9%", "10%"], [1, None]),
        (
            "year(x) = 2026 AND x < DATE '2026-03-05' + INTERVAL 1 DAY",
            ["2026-03-05", "2025-01-01", "", "soon"],
            [1, 0, 0, None],
        ),
        ("len(x) = 2", [["a", "b"], [{"k": 1}], "[1"], [1, 0, 1]),
        ("list_contains(x, '비')", [["비"], ["눈"], []], [1, 0, 0]),
        ("len(list_filter(x, lambda y: y = 'a')) > 0", [["a"], ["b"]], [1, 0]),
        ("x = 'a; DROP TABLE records' -- a comment", ["a; DROP TABLE records", "a"], [1, 0]),
    ],
)
def test_a_value_is_typed_by_its_spelling_and_its_use(condition, values, expected):
    assert evaluate(condition, x=values) == expected
    assert [evaluate(condition, x=[value])[0] for value in values] == expected


def test_two_columns_compare_as_numbers_where_both_are_and_else_as_texts():
    assert evaluate("a > b AND n < 5", a=["10", "b", "12"], b=["9", "a", "twelve"], n="123") == [True, True, False]


def test_conditions_on_numbers_agree_with_sqlite():
    chance = random.Random(1)
    rows = [
        [chance.choice([None, chance.randint(-20, 20), round(chance.uniform(-20, 20), 1)]) for _ in "ab"]
        for _ in range(200)
    ]
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (a, b)")
    database.executemany("INSERT INTO t VALUES (?, ?)", rows)
    cells = {name: ["" if row[index] is None else str(row[index]) for row in rows] for index, name in enumerate("ab")}
    for condition in (
        "a > b",
        "NOT a <= 2 OR b IS NULL",
        "a BETWEEN -3 AND b",
        "abs(a) > 2 * b",
        "coalesce(a, b, 0) > 9",
    ):
        expected = [bool(each) for (each,) in database.execute(f"SELECT {condition} FROM t")]
        assert evaluate(condition, **cells) == expected, condition


@pytest.mark.parametrize(
    "condition",
    [
        "x IN (SELECT * FROM read_csv('in.csv'))",
        "x) FROM read_csv('in.csv') WHERE (x",
        "x); COPY (SELECT 1) TO 'out.csv'; SELECT (1",
        "x) UNION SELECT (1",
        "x > now()",
        "x > current_date",
        "x > random()",
        "x > avg(x)",
        "x > row_number() OVER ()",
        "nonesuch(x)",
        "x >",
        "'score' > '3'",
    ],
)
def test_a_condition_that_reads_more_or_less_than_the_record_is_refused(condition):
    with pytest.raises(UserError, match=r"input\.where: "):
        load_config({"input": {"paths": "in.csv", "where": condition}})


RECORDS = [
    {"q": "비", "Star Count": 10, "hint": "rain"},
    {"q": "눈", "Star Count": 2, "hint": ""},
    {"q": "해", "Star Count": 3, "hint": ""},
]


def saved(extension):
    stream = io.BytesIO()
    if extension == "parquet":
        pq.write_table(pa.Table.from_pylist(RECORDS), stream)
    elif extension == "xlsx":
        book = openpyxl.Workbook()
        for row in (RECORDS[0], *(each.values() for each in RECORDS)):
            book.active.append(list(row))
        book.save(stream)
    rows = [RECORDS[0], *(each.values() for each in RECORDS)]
    table = "a title\n\n" + "".join(";".join(map(str, row)) + "\n" for row in rows)
    return (
        stream.getvalue() or {"csv": table, "jsonl": lines(*RECORDS), "json": json.dumps(RECORDS, indent=1)}[extension]
    )


@pytest.mark.parametrize("extension", ["csv", "jsonl", "json", "parquet", "xlsx"])
def test_every_format_gives_its_fields_to_conditions_and_templates(extension, tmp_path):
    template = "{{ q }} {{ star_count }}{% if hint %} ({{ hint }}){% endif %}"
    built, found = texts(tmp_path, {f"in.{extension}": saved(extension)}, text=template, where="star_count >= 3")
    assert found == ["비 10 (rain)", "해 3"]
    assert (built.counts()["records_read"], built.counts()["filtered"]) == (3, {"where": 1})


def test_a_line_of_plain_text_is_the_field_text(tmp_path):
    files = {"in.txt": "비\n눈이 온다\n"}
    assert texts(tmp_path, files, text="Q: {{ text }}", where="length(text) > 1")[1] == ["Q: 눈이 온다"]
    with pytest.raises(UserError, match="only the field text, and no 'score'"):
        texts(tmp_path, files, where="score > 1", format="text")


def test_a_record_that_where_leaves_out_is_not_rejected_for_what_it_lacks(tmp_path):
    files = {"in.jsonl": lines({"m": {"kind": "post"}, "text": "비"}, {"m": {"kind": "like"}}, {"m": {"kind": "post"}})}
    built, found = texts(tmp_path, files, where="m.kind = 'post'", gates={"max_rejected_rate": None})
    assert (found, built.counts()["filtered"], [each["line"] for each in built.rejects]) == (["비"], {"where": 1}, [3])


def test_a_value_of_the_wrong_type_is_rejected_and_not_filtered(tmp_path):
    with pytest.raises(GateError, match=r"line 3: .* score is …") as caught:
        texts(tmp_path, {"in.csv": "text,score\n비,4\n눈,high\n"}, where="score > 3")
    assert "score is 'high'" in Path(caught.value.report).with_name("samples.jsonl").read_text("utf-8")


def test_a_records_content_is_written_and_never_evaluated(tmp_path):
    records = [
        {"a": "{{ 7 * 7 }}", "b": {"items": ["비", "<눈>"]}},
        {"a": None, "b": {"items": []}},
        {"b": {"items": []}},
    ]
    template = "a={{ a }} {% for each in b.items %}{{ each }};{% endfor %} {{ b.items | tojson }}"
    built, found = texts(tmp_path, {"in.jsonl": lines(*records)}, text=template, gates={"max_rejected_rate": None})
    assert found == ['a={{ 7 * 7 }} 비;<눈>; ["비", "<눈>"]', "a= []"]
    assert "no field 'a'" in built.rejects[0]["reason"]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ a.__class__ }}", "unsafe"),
        ("{{ a }", "not valid Jinja"),
        ("{{ 1 }}", "names no field"),
        ("{{ a }}{% if c %}!{% endif %}", "field 'c'"),
    ],
)
def test_a_wrong_template_is_refused(template, message, tmp_path):
    with pytest.raises((UserError, GateError), match=message):
        texts(tmp_path, {"in.jsonl": lines({"a": "비"})}, text=template)


def test_a_target_and_a_pair_take_templates(tmp_path):
    files, output = {"in.csv": "a,b\n비,눈\n"}, {"tokens": True}
    built = build(tmp_path, files, input={"text": "a", "text_pair": "{{ b }} {{ a }}"}, sequence=RAGGED, output=output)
    assert built.column("tokens") == [["[CLS]", "비", "[SEP]", "눈", "비", "[SEP]"]]
    built = build(tmp_path, files, input={"text": "a", "target": "{{ b }} {{ b }}"}, sequence=RAGGED)
    assert [built.vocabulary[each] for each in built.column("labels")[0]] == ["눈", "눈", "[SEP]"]


def test_partition_folders_are_columns_and_those_that_where_rules_out_are_not_read(tmp_path):
    files = {
        "d/dt=2026-03-01/lang=ko/a.csv": b"\xff not even text",
        "d/dt=2026-03-02/lang=ko%2Fen/a.csv": "text,n\n비,1\n구름,0\n",
        "d/dt=2026-03-03/lang=en/a.jsonl": lines({"text": "snow", "n": 1}, {"text": "sun", "n": 1, "lang": "own"}),
    }
    keys = {"paths": "d", "where": "dt > '2026-03-01' AND n = 1", "keep": "dt", "label": "lang"}
    built, found = texts(tmp_path, files, **keys)
    assert (found, built.column("dt")) == (["비", "snow", "sun"], ["2026-03-02", "2026-03-03", "2026-03-03"])
    assert [built.manifest["label_names"][each] for each in built.column("labels")] == ["ko/en", "en", "own"]
    with pytest.raises(UserError, match="rules out every partition"):
        texts(tmp_path, files, paths="d", where="dt > '2027-01-01'")


def test_provenance_keeps_the_folder_of_a_single_partition_and_its_value_names_the_version(tmp_path):
    versions = set()
    for day in ("1", "2"):
        built = build(tmp_path, {f"d/dt={day}/a.txt": "비\n"}, input={"keep": "dt"}, output={"provenance": True})
        assert (built.column("source"), built.column("dt")) == ([f"dt={day}/a.txt"], [day])
        versions.add(built.path)
    assert len(versions) == 2


def test_the_date_is_filled_into_conditions_and_queries():
    keys = {"sql": {"url": "sqlite:///{date}.db", "query": "SELECT '{date}'"}, "where": "day < '{date}'"}
    overrides = ["input.splits.test.where=day = '{date:%Y}'", "input.text=Q: {{ q }}"]
    config = load_config({"input": keys}, overrides=overrides, date=datetime.date(2026, 3, 5))
    assert (config.input.where, config.source.conditions) == ("day < '2026-03-05'", {"test": "day = '2026'"})
    assert config.input.sql.url.endswith("/2026-03-05.db") and config.input.sql.query == "SELECT '2026-03-05'"
    assert (config.input.text, config.as_requested()["input"]["where"]) == ("Q: {{ q }}", keys["where"])


def test_a_float32_equals_the_number_that_it_was_written_as_and_a_class_has_its_name(tmp_path):
    features = {"info": {"features": {"y": {"_type": "ClassLabel", "names": ["neg", "pos"]}}}}
    table = pa.table({"q": ["비", "눈", "해"], "f": pa.array([0.7, 0.6, 0.9], pa.float32()), "y": [1, 1, 0]})
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(features)}), stream := io.BytesIO())
    keys = {"text": "{{ q }} {{ f }} {{ y }}", "where": "f >= 0.7 AND y = 'pos'"}
    assert texts(tmp_path, {"in.parquet": stream.getvalue()}, **keys)[1] == ["비 0.7 pos"]


def test_a_workbooks_number_is_compared_by_its_value_and_matched_by_its_spelling(tmp_path):
    book = openpyxl.Workbook()
    for row in (["text", "price", "zip"], ["비", 12000, 123], ["눈", 900, 123], ["해", 12000, 7]):
        book.active.append(row)
    for _, price, code in book.active.iter_rows(min_row=2):
        price.number_format, code.number_format = "#,##0", "00000"
    book.save(stream := io.BytesIO())
    assert texts(tmp_path, {"in.xlsx": stream.getvalue()}, where="price > 1000 AND zip = '00123'")[1] == ["비"]


def test_a_template_takes_no_text_for_zero_and_a_null_gets_its_default_at_any_depth(tmp_path):
    records = [{"n": "4", "m": {"k": None}}, {"n": "1,200", "m": {"k": "a"}}, {"n": "", "m": {"k": "b"}}]
    template = "{{ n | int > 3 }} {{ m.k | default('none') }} {{ m.k is none }}"
    built, found = texts(tmp_path, {"in.jsonl": lines(*records)}, text=template, gates={"max_rejected_rate": None})
    assert found == ["true none true", "false b false"]
    assert "'1,200' is no number" in built.rejects[0]["reason"]
