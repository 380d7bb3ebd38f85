import gzip
import json
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from malmoi.pipeline.cli.suggesting.config import suggest
from malmoi.pipeline.cli.suggesting.preview import preview
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.finding import find_files
from malmoi.transforms.sources.files.scanning import plan_chunks
from malmoi.transforms.sources.records import read_chunk, scan_part
from malmoi.transforms.sources.settings import InputSettings
from support import Built, malmoi, shared, write_files

ROWS = [{"id": n, "memo": f"오늘은 {n}번, 비가 왔다", "meta": {"label": n % 2}} for n in range(4)]
TSV = "id\tdocument\tlabel\n" + "".join(f"{n}\t비가 {n}번 왔다\t{n % 2}\n" for n in range(4))
QUESTIONS = [{"id": n, "question": "언제?", "answers": [{"text": "오늘", "answer_start": 0}]} for n in range(4)]
NESTED = {"text": "memo", "label": "meta.label"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def suggest_config(*arguments, **options):
    return suggest(*arguments, **options).config


def suggested(*paths, **options):
    """The suggested input section without its paths, and the number of records that it reads."""
    section = yaml.safe_load(suggest_config(list(paths), **options))["input"]
    settings = InputSettings(**section).to_source()
    scans = [scan_part(file, settings, ".spool", 1 << 22) for file in find_files(settings)]
    del section["splits"]
    return section, sum(len(read_chunk(chunk, settings)) for chunk in plan_chunks(scans, settings, 1 << 22))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "비가 온다, 많이\n눈이 온다\n해가 뜬다\n달이 진다\n", {}),
        ("a.txt", '<doc id="1">\n비\n눈\n</doc>\n' * 4, {"document_separator": "^(<doc .*|</doc)>$"}),
        ("a.txt.gz", gzip.compress(TSV.encode()), {"format": "tsv", "text": "document", "label": "label"}),
        ("a.tsv", "id\ttext\n" + '1\t"a ""b""\nc"\n' * 3 + '2\t"a ""b"""\n', {"text": "text"}),
        ("a.csv", "메모 모음;;\n\nno;1e3;\n" + "1;비가, 온다;\n" * 4, {"text": "1e3"}),
        ("a.csv", "id,no: #\n" + "1,비가 온다\n" * 4, {"text": "no: #"}),
        ("a.csv", "Q,A,Label\r" + "비?,응,0\r" * 4, {"text": "Q", "text_pair": "A", "label": "Label"}),
        ("a.csv", "null\n" + "".join(f"비가 {n}번 온다, 정말로 많이 온다.\n" for n in range(4)), {"text": "null"}),
        (
            "a.csv",
            "pos;비가 온다\nneg;눈이 온다\npos;해가 뜬다\nneg;달이 진다\n",
            {"delimiter": ";", "columns": ["column1", "column2"], "text": "column2", "label": "column1"},
        ),
        ("a.jsonl", "\n".join(map(json.dumps, ROWS)) + "\n{broken", NESTED),
        ("a.txt", "\n".join(map(json.dumps, ROWS)), {"format": "json", **NESTED}),
        ("a.json", json.dumps(ROWS), NESTED),
        ("a.json", "\n".join(json.dumps(row, indent=1) for row in ROWS), NESTED),
        ("a.json", json.dumps({"by": [{"n": "x"}], "본문": {"rows": ROWS}}), {"records": "본문.rows", **NESTED}),
        (
            "a.json",
            json.dumps({"data": [{"paragraphs": [{"context": "오늘 비", "qas": QUESTIONS}]}]}),
            {"format": "squad", "records": "data"},
        ),
        ("a.jsonl", "\n".join(json.dumps(each | {"context": "오늘 비"}) for each in QUESTIONS), {"format": "squad"}),
    ],
    ids=range(16),
)
def test_fits_the_file(tmp_path, name, content, expected):
    write_files(tmp_path, {name: content})
    assert suggested(name) == (expected, 4)


def test_parquet():
    pq.write_table(pa.Table.from_pylist(ROWS), "a.parquet")
    assert suggested("a.parquet") == (NESTED, 4)


@pytest.mark.parametrize(
    ("path", "columns", "records"),
    [
        ("nsmc", ["document", "label"], 50_000),
        ("chatbot", ["Q", "A", "label"], 11_823),
        ("kornlu/sts-dev.tsv", ["sentence1", "sentence2", "score"], 1_500),
        ("kornlu/xnli.dev.ko.tsv", ["sentence1", "sentence2", "gold_label"], 2_490),
        ("klue", ["premise", "hypothesis", "gold_label"], 3_000),
        ("xquad/xquad.en.json", [], 1_190),
        ("gutenberg", [], 31_075),
    ],
)
def test_public_corpora(path, columns, records):
    section, count = suggested(str(shared(f"corpora/{path}")))
    assert ([section[key] for key in ("text", "text_pair", "label") if key in section], count) == (columns, records)


@pytest.mark.parametrize(
    ("names", "arguments", "splits"),
    [
        (
            ["d/x_train.txt", "d/latest.txt", "d/x-dev.txt", "d/Test.txt"],
            ["d"],
            {"train": ["d/latest.txt", "d/x_train.txt"], "validation": "d/x-dev.txt", "test": "d/Test.txt"},
        ),
        (["train/a.txt", "val/a.txt"], ["train", "val/*"], {"train": "train", "validation": "val/*"}),
        (["dev.txt", "test.txt"], ["*.txt"], {"train": "*.txt"}),
        (["2024"], ["2024"], {"train": "2024"}),
    ],
)
def test_splits_follow_the_names(tmp_path, names, arguments, splits):
    write_files(tmp_path, dict.fromkeys(names, "비\n"))
    assert yaml.safe_load(suggest_config(arguments))["input"]["splits"] == splits


def test_an_encoding_is_named_and_never_guessed(tmp_path):
    write_files(tmp_path, {"a.tsv": TSV.encode("cp949")})
    with pytest.raises(UserError, match="cp949"):
        suggest_config(["a.tsv"])
    assert suggested("a.tsv", encoding="cp949") == ({"encoding": "cp949", "text": "document", "label": "label"}, 4)
    with pytest.raises(UserError, match="unknown encoding"):
        suggest_config(["a.tsv"], "korean-ish")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": ""}, "no column of text"),
        ({"a.json": "[1, 2]"}, "no column of text"),
        ({"train.tsv": TSV, "test.tsv": "ko\ten\n비가 온다\tit rains\n"}, "not laid out like"),
        ({"a.tsv": TSV, "notes.txt": "비\n"}, "not laid out like"),
    ],
)
def test_refusals(tmp_path, files, message):
    write_files(tmp_path, files)
    with pytest.raises(UserError, match=message):
        suggest_config(list(files))


def test_does_not_import_beam():
    code = "import sys, malmoi.pipeline.cli.commands.init; print('apache_beam' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_the_printed_config_runs_as_it_stands(tmp_path):
    write_files(tmp_path, {"영화 평/train.txt": TSV, "영화 평/test.txt": TSV.replace("비가", "눈이")})
    write_files(tmp_path, {"config.yaml": malmoi("init", "영화 평").stdout})
    result = malmoi("run", "config.yaml", "--workers", 1)
    assert result.returncode == 0, result.stderr
    assert Built(tmp_path / result.stdout.splitlines()[-1]).column("labels", "test") == [0, 1, 0, 1]


def rows(*columns):
    return "".join("\t".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


TEXTS = ["비가 많이 온다", "눈이 조금 온다", "해가 높이 뜬다", "달이 벌써 진다"]
IDS = [f"대화_2026_{number:04}" for number in range(4)]
HEADERLESS = {"delimiter": "\t", "columns": ["column1", "column2"]}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", rows(["document", *IDS], ["발화", *TEXTS]), {"text": "발화"}),
        ("a.tsv", rows(["text", "", "", "", "비고 한 줄"], ["말", *TEXTS]), {"text": "말"}),
        ("a.tsv", rows(["오늘 날씨는 어땠나요?", *TEXTS], ["점수", 1, 2, 3, 4]), {"text": "오늘 날씨는 어땠나요?"}),
        ("a.tsv", rows(IDS, TEXTS), HEADERLESS | {"text": "column2"}),
        (
            "a.tsv",
            rows(TEXTS, ["DAT-B O O", "O O O", "O LOC-B O", "O O O"]),
            HEADERLESS | {"text": "column1", "token_labels": "column2"},
        ),
        (
            "a.tsv",
            rows(TEXTS, ["0,6,10", "6", "0,3", "3,6"]),
            HEADERLESS | {"text": "column1", "label": "column2", "label_type": "multi"},
        ),
        ("a.tsv", rows(["ko", *TEXTS], ["en", *["it rains a lot"] * 4]), {"text": "ko", "target": "en"}),
        ("a.csv", "id,text\n" + '1,"그가 \\"좋다\\" 했다"\n' * 4, {"escape": "\\", "text": "text"}),
        (
            "a.tsv",
            "## 주석\n비\tB-X\n \tO\n옴\tO\n\n" * 4,
            {"format": "conll", "text": "text", "join": "", "token_labels": "tags"},
        ),
        (
            "a.txt",
            "1\t서울\tLOC_B\n2\t간다\t-\n\n" * 4,
            {"format": "conll", "columns": ["id", "text", "tags"], "text": "text", "token_labels": "tags"},
        ),
        ("a.json", json.dumps([{"id": "a1", "lines": TEXTS}] * 4), {"text": "lines"}),
        (
            "a.json",
            json.dumps(
                {
                    "meta": {"title": "말뭉치 소개"},
                    "doc": [{"s": [{"form": text, "word": [{"form": "비"}] * 9}]} for text in TEXTS],
                }
            ),
            {"records": "doc.s", "text": "form"},
        ),
        (
            "a.json",
            json.dumps(
                {
                    "data": [
                        {
                            "context": "오늘 비",
                            "qas": [{"question": "언제?", "answer": {"text": "오늘", "answer_start": 0}}] * 4,
                        }
                    ]
                }
            ),
            {"format": "squad", "records": "data"},
        ),
    ],
    ids=range(13),
)
def test_columns_are_judged_by_their_content(tmp_path, name, content, expected):
    write_files(tmp_path, {name: content})
    assert suggested(name) == (expected, 4)


def test_formats_that_span_files(tmp_path):
    write_files(
        tmp_path,
        {f"d/{split}/{label}/{n}.txt": "비\n눈" for split in ("train", "test") for label in "가나" for n in "12"},
    )
    assert suggested("d") == ({"format": "document", "label": "$folder"}, 8)
    shutil.make_archive("d", "zip", "d")
    assert suggest(["d.zip"]).input["splits"] == {"train": ["d.zip/train"], "test": ["d.zip/test"]}
    assert suggested("d.zip") == ({"format": "document", "label": "$folder"}, 8)
    write_files(tmp_path, {"p/a.ko": "\n".join(TEXTS), "p/a.en": "it rains\n" * 4})
    assert suggested("p") == ({"format": "aligned", "text": "ko", "target": "en"}, 4)
    assert list(preview(suggest(["p"]).input))[1] == "  1. text: '비가 많이 온다'\n     target_text: 'it rains'"


def test_where_it_cannot_tell_run_asks(tmp_path):
    write_files(tmp_path, {"a.tsv": rows(["표준어", *TEXTS], ["방언", *TEXTS[::-1]])})
    done = malmoi("init", "a.tsv")
    assert done.returncode == 0 and 'choose from ["표준어", "방언"]' in done.stderr
    write_files(tmp_path, {"config.yaml": done.stdout})
    asked = malmoi("run", "config.yaml")
    assert asked.returncode == 2 and "input.text: it is left open" in asked.stderr


def test_the_first_records_are_shown_as_text(tmp_path):
    write_files(tmp_path, {"a.tsv": TSV.replace("비가", "\x1b[31m비가")})
    done = malmoi("init", "a.tsv")
    assert "1. text: '\\x1b[31m비가 0번 왔다'\n     label: '0'" in done.stderr and "비가" not in done.stdout


REVIEWS = [f"오늘 본 {number}번째 영화는 좋았다." for number in range(20)]


@pytest.mark.parametrize(
    ("files", "pattern", "expected"),
    [
        (
            {"a.txt": "".join(f"{text}|{n % 2}\n" for n, text in enumerate(REVIEWS))},
            "a.txt",
            {"text": "column1", "label": "column2"},
        ),
        (
            {"a.tsv": "최고\t긍정\n" + "".join(f"{text}\t{'긍부'[n % 2]}정\n" for n, text in enumerate(REVIEWS[:5]))},
            "a.tsv",
            {"columns": ["column1", "column2"]},
        ),
        ({"c.ko.txt": "비가 온다\n", "c.en.txt": "It rains\n"}, "c.*", {"format": "aligned", "text": "ko"}),
        (
            dict.fromkeys(["학습데이터.txt", "검증데이터.txt", "테스트데이터.txt"], "비가 온다\n"),
            "*.txt",
            {"splits": {"train": ["학습데이터.txt"], "validation": ["검증데이터.txt"], "test": ["테스트데이터.txt"]}},
        ),
        (
            {f"c/{split}/x/{n}.json": '{"text": "비가 온다"}' for split in ("Training", "Validation") for n in (1, 2)},
            "c/**/*.json",
            {"splits": {"train": ["c/Training/**/*.json"], "validation": ["c/Validation/**/*.json"]}},
        ),
    ],
    ids=[
        "a label behind a bar",
        "a short first row",
        "languages before .txt",
        "Korean split names",
        "a glob for each split",
    ],
)
def test_shapes_that_could_be_misread(tmp_path, monkeypatch, files, pattern, expected):
    write_files(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    section = suggest([pattern]).input
    assert {key: section.get(key) for key in expected} == expected
    assert "1. text:" in "\n".join(preview(section))


def records(**columns):
    return "\n".join(json.dumps(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True))


ASKED = ["무엇이 오나요?", "어디에 오나요?", "언제 뜨나요?", "왜 지나요?"]
ANSWERS = [f"{text} 합니다" for text in TEXTS]
NOTICES = [f"Shared under CC BY 4.0 by the user number {number} of the archive" for number in range(4)]
CHATS = [
    [{"role": "user", "content": q}, {"role": "assistant", "content": a}] for q, a in zip(ASKED, TEXTS, strict=True)
]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.jsonl", records(memo=TEXTS, note=NOTICES), {"text": "memo"}),
        (
            "a.jsonl",
            records(memo=TEXTS, note=["이 글은 연구를 위해 모은 것이며 사실과 다를 수 있다"] * 4),
            {"text": "memo"},
        ),
        (
            "a.jsonl",
            records(question=ASKED, passage=TEXTS, answer=ANSWERS),
            {"text": ["passage", "question"], "target": "answer"},
        ),
        (
            "a.jsonl",
            records(instruction=ASKED, context=["", *TEXTS[1:]], response=ANSWERS),
            {"text": ["instruction", "context"], "target": "response"},
        ),
        (
            "a.jsonl",
            records(instruction=["높여 말해"] * 4, instances=[[{"input": t, "output": t + "요"}] for t in TEXTS]),
            {"records": "instances", "text": ["instruction", "input"], "target": "output"},
        ),
        ("a.csv", "\n".join(TEXTS), {"columns": ["column1"], "text": "column1"}),
        ("a.csv", "Details,,Values\n" + TSV.replace("\t", ","), {"text": "document", "label": "label"}),
    ],
    ids=["a licence", "a remark", "a passage", "a context", "an instruction", "no header", "two rows of names"],
)
def test_the_text_is_all_that_is_needed_and_no_more(tmp_path, name, content, expected):
    write_files(tmp_path, {name: content})
    assert suggested(name) == (expected, 4)


@pytest.mark.parametrize(
    ("key", "lists"), [("messages", CHATS), ("spans", [[{"start": 0, "end": 1, "label": "PER"}]] * 4)]
)
def test_the_keys_of_messages_and_spans_may_be_in_any_case(tmp_path, key, lists):
    titled = [[{name.title(): value for name, value in item.items()} for item in each] for each in lists]
    texts = {"text": TEXTS} if key == "spans" else {}
    write_files(tmp_path, {"a.jsonl": records(**texts, items=lists), "b.jsonl": records(**texts, items=titled)})
    section, count = suggested("b.jsonl")
    assert (section[key], count) == ("items", 4)
    assert section == suggested("a.jsonl")[0]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (records(prompt=ASKED, answer=TEXTS, rejected=[text * 3 for text in TEXTS]), "rejected answers"),
        (records(rejected=CHATS, messages=CHATS[::-1]), "rejected answers"),
        (records(messages=CHATS, label=[True, False] * 2), "right or wrong"),
        (records(prompt=ASKED, completion=ANSWERS, is_correct=[1, 0] * 2), "right or wrong"),
        (records(question=ASKED, choices=[TEXTS] * 4, reply=[0, 1, 2, 3]), "needs 'choices'"),
        (records(question=ASKED, A=TEXTS, B=ANSWERS, reply=list("ABAB")), "several columns"),
        (records(question=ASKED, passage=[text * 4 for text in TEXTS], label=[0, 1] * 2), "needs 'question'"),
        (records(messages=CHATS, context=TEXTS), "needs 'context'"),
        (records(turns=[[{"said": text}] for text in TEXTS], summary=ANSWERS), "one half"),
        (records(prompt=[chat[:1] for chat in CHATS], completion=[chat[1:] for chat in CHATS]), "one half"),
    ],
    ids=range(10),
)
def test_what_would_teach_something_wrong_is_left_open(tmp_path, content, reason):
    write_files(tmp_path, {"a.jsonl": content})
    suggestion = suggest(["a.jsonl"])
    assert suggestion.input["text"] is None and reason in suggestion.notes[0]
