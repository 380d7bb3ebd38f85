import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from malmoi.transforms.core.columns import TOKEN_SEPARATOR
from malmoi.transforms.errors import UserError


def parquet(**columns):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink)
    return bytes(sink.getvalue())


@pytest.mark.parametrize(
    "text",
    [
        '{"text": "비"}\n{"Text": "눈"}\n',
        '\ufeff{"text": "비"}\r\n\r\n\ufeff{"text": "눈"}',
        '{"text": "비"}\r{"text": "눈"}\r',
        '[{"text": "비"}, {"text": "눈"},]',
        '{\n  "text": "비"\n}\n{\n  "text": "눈"\n}\n',
        '{"id": 1,\n "text": "비"}\n{"id": 2,\n "text": "눈"}\n',
    ],
)
def test_layouts_of_json(read, text):
    reading = read({"a.json": text})
    assert (reading["text"], reading.rejects) == (["비", "눈"], [])


def test_values_that_are_not_strings(read):
    values = ["1.50", "null", "NaN", "true", '["New York", 7]']
    reading = read({"a.jsonl": "".join(f'{{"text": {value}}}\n' for value in values)})
    assert reading["text"] == ["1.50", "", "", "true", f"New York{TOKEN_SEPARATOR}7"]
    assert reading["_text_is_split"] == [False] * 4 + [True]


def test_dotted_paths_labels_and_kept_types(read):
    records = [{"a": {"b": ["비"]}, "m.y": 1, "n": 7}, {"a": {"b": ["눈"]}, "m.y": float("nan")}]
    reading = read({"a.json": json.dumps(records)}, text="a.b.0", label="m.y", keep="n")
    assert (reading["text"], reading["label"], reading["keep:n"]) == (["비", "눈"], ["1", None], [7, None])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"text": "비",}', "not valid JSON"),
        ('{"body": "비"}', "has no field 'text'; it has 'body'"),
        ('{"rows": [{"text": "비"}]}', "input.records"),
        ('{"text": {"ko": "비"}}', "neither text nor"),
        ('{"text": "\\ud83d"}', "surrogate"),
        ('{"text": "비", "x": ' + "[" * 100_000, "limit of 64"),
    ],
    ids=range(6),
)
def test_one_bad_line_costs_one_record(read, line, reason):
    reading = read({"a.jsonl": '{"text": "눈"}\n' + line})
    assert reading["text"] == ["눈"]
    assert [(number, reason in found, raw) for number, found, raw in reading.rejects] == [(2, True, line)]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ('[{"text": "비"},\n{"text": "눈', {}, "line 2: not valid JSON"),
        ('[{"text": "비"}', {}, "the end of the file"),
        ('{"rows": []}', {"records": "data"}, "the object has rows"),
        ("[" * 500_000, {}, "limit of 64"),
    ],
    ids=range(4),
)
def test_a_broken_array_stops_the_run(read, text, settings, message):
    with pytest.raises(UserError, match=message):
        read({"a.json": text}, **settings)


def test_parquet_types(read):
    file = parquet(
        Text=pa.array([["New York", None, "비"], None, []], pa.large_list(pa.large_string())),
        pair=pa.array(["눈", None, "눈"]).dictionary_encode(),
        meta=[{"y": 1.0}, {"y": float("nan")}, None],
        id=[1, 2, 3],
    )
    reading = read({"a.parquet": file}, text_pair="pair", label="meta.y", keep="id")
    assert reading["text"] == [TOKEN_SEPARATOR.join(["New York", "", "비"]), "", ""]
    assert reading["pair_text"] == ["눈", "", "눈"]
    assert (reading["label"], reading["keep:id"]) == (["1.0", None, None], [1, 2, 3])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.parquet": parquet(text=["비"])[:-9]}, "cannot be read as Parquet"),
        ({"a.parquet": parquet(text=[b"\xff"], y=[1])}, "cannot be read as Parquet"),
        ({"a.parquet": parquet(body=["비"])}, "no column 'text'"),
        ({"a.parquet": parquet(text=["비"]), "b.parquet": parquet(text=["눈"])}, "a.parquet has no column 'y'"),
    ],
)
def test_parquet_that_does_not_fit(read, files, message):
    with pytest.raises(UserError, match=message):
        read(files, label="y")


CONTEXT = "등대는 섬의 동쪽에\n있다."
QUESTIONS = [
    {"id": "found", "question": "어디?", "answers": [{"text": " 동쪽", "answer_start": 6}]},
    {"guid": "impossible", "question": "언제?", "answers": [], "is_impossible": True},
    {"id": "moved", "question": "무엇?", "answers": [{"text": "등대", "answer_start": 1}]},
]
NESTED = {"version": "1", "data": [{"title": "섬", "paragraphs": [{"context": CONTEXT, "qas": QUESTIONS}]}]}
ROWS = {
    "id": ["found", "impossible", "moved"],
    "question": [each["question"] for each in QUESTIONS],
    "context": [CONTEXT] * 3,
    "answers": [{key: [a[key] for a in each["answers"]] for key in ("text", "answer_start")} for each in QUESTIONS],
}


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": json.dumps(NESTED)},
        {"a.json": json.dumps(NESTED, indent=2)},
        {"a.jsonl": "\n".join(map(json.dumps, pa.table(ROWS).to_pylist()))},
        {"a.parquet": parquet(**ROWS)},
    ],
)
def test_squad(read, files):
    reading = read(files, format="squad", keep="answers")
    assert (reading["text"], reading["pair_text"]) == (["어디?", "언제?"], [CONTEXT] * 2)
    assert (reading["_answer_start"], reading["_answer_end"]) == ([7, -1], [9, -1])
    assert (reading["example_id"], reading["keep:answers"]) == (ROWS["id"][:2], ROWS["answers"][:2])
    assert "not at its stated offset 1" in reading.rejects[0][1]


@pytest.mark.parametrize("column", [list, lambda values: dict(enumerate(values))])
def test_a_table_that_is_saved_by_columns_is_not_one_record(read, column):
    found = read({"a.json": json.dumps({"text": column(["비가 온다", "눈이 온다"]), "y": column([0, 1])})})
    assert found["text"] == [] and "column by column" in found.rejects[0][1]
