"""Records below several arrays, texts of several parts, and the columns that tell a record's file."""

import json
import random

import pytest

from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.formats.json import nesting


def corpus(draw):
    """An object with keys in any order, and each sentence with the value that it has for `topic`."""
    expected = []

    def shuffled(fields):
        return dict(draw.sample(list(fields.items()), len(fields)))

    def level(depth, topic):
        own = {"topic": f"주제{draw.randrange(99)}"} if depth < 2 and draw.random() < 0.4 else {}
        topic = own.get("topic", topic)
        if depth == 2:
            expected.append((f'문장 {len(expected)} "]}}', topic))
            return shuffled(own | {"form": expected[-1][0]})
        below = [level(depth + 1, topic) for _ in range(draw.randrange(4))]
        return shuffled(own | {("document", "sentence")[depth]: below, "notes": [{"topic": "not around"}]})

    return level(0, None), expected


@pytest.mark.parametrize("seed", range(40))
def test_a_record_takes_a_field_from_the_nearest_object_around_it(read, seed, monkeypatch):
    monkeypatch.setattr(nesting, "_HELD_BYTES", 100)
    draw = random.Random(seed)
    value, expected = corpus(draw)
    expected.append(("끝 문장", "끝"))
    last = {"topic": "끝", "document": [{"sentence": [{"form": "끝 문장"}]}]}
    dump = json.JSONEncoder(ensure_ascii=seed % 2, indent=draw.choice([None, 2])).encode
    text = draw.choice([dump([value, last]), f"{dump(value)}\r\n{dump(last)}"])
    found = read({"a.json": text}, chunk_bytes=64, records="Document.sentence", text="form", keep="topic")
    assert (list(zip(found["text"], found["keep:topic"], strict=True)), found.rejects) == (expected, [])


def test_a_record_whose_siblings_have_a_field_does_not_inherit_it(read):
    first = {"text": "요약", "y": "겉", "s": [{"id": 1}, {"text": "비"}, {"text": "눈", "y": "속"}]}
    found = read({"a.json": json.dumps([first, {"text": "요약", "s": [{"id": 2}]}])}, records="s", label="y")
    assert (found["text"], found["label"], len(found.rejects)) == (["비", "눈"], [None, "속"], 2)
    with pytest.raises(UserError, match="has its own 'text', and earlier ones"):
        read({"a.json": json.dumps([{"text": "요약", "s": [{"id": 2}]}, first])}, records="s")


def test_outer_fields_by_their_path_and_lists_of_sentences(read):
    value = {"meta": {"kind": "신문"}, "doc": [{"id": "d1", "lines": ["비가 온다", "눈이 온다"]}], "id": "top"}
    found = read({"a.json": json.dumps(value)}, records="doc.lines", text="lines", label="meta.kind", keep="doc.id")
    assert (found["text"], found["label"], found["keep:doc.id"]) == (
        ["비가 온다", "눈이 온다"],
        ["신문"] * 2,
        ["d1"] * 2,
    )


def test_one_object_a_file(read):
    files = {f"{n}.json": json.dumps({"data": {"body": f"글 {n}"}, "y": n}, indent=n or None) for n in range(3)}
    for settings in ({"text": "data.body"}, {"records": "data", "text": "body"}):
        found = read(files, label="y", **settings)
        assert (found["text"], found["label"]) == (["글 0", "글 1", "글 2"], ["0", "1", "2"])


def test_an_object_without_the_array_is_rejected_and_not_passed_over(read):
    value = {"doc": [{"p": [{"text": "비"}]}, {"utterance": [{"text": "눈"}]}, {"p": None}, 7]}
    found = read({"a.json": json.dumps(value)}, records="doc.p")
    assert (found["text"], found.count("records_read")) == (["비"], 3)
    assert "the object has utterance" in found.rejects[0][1] and found.rejects[1][2] == "7"


def test_the_hint_names_a_path_that_works(read):
    files = {"a.json": json.dumps({"info": {"doc": [{"p": [{"form": "비"}]}]}})}
    assert "end input.records with 'info.doc.p'" in read(files, text="form").rejects[0][1]
    assert read(files, text="form", records="info.doc.p")["text"] == ["비"]


@pytest.mark.parametrize(
    ("settings", "text", "is_split"),
    [
        ({"text": ["title", "body"]}, "날씨\n비가 온다 눈", False),
        ({"text": ["body", "title"], "join": " / "}, "비가 온다 / 눈 / 날씨", False),
        ({"text": "body", "join": ""}, "비가 온다눈", False),
        ({"text": ["body", "body"]}, "비가 온다\x1f눈\x1f비가 온다\x1f눈", True),
        ({"text": ["$folder", "title", "$file"], "join": "|"}, "뉴스|날씨|a.jsonl", False),
    ],
)
def test_a_text_of_several_parts(read, settings, text, is_split):
    found = read({"뉴스/a.jsonl": json.dumps({"title": "날씨", "body": ["비가 온다", "눈"]})}, **settings)
    flags = found["_text_is_split"] if "_text_is_split" in found.batches[0] else [False]
    assert (found["text"], flags) == ([text], [is_split])


@pytest.mark.parametrize(("name", "content"), [("a.txt", "비\n눈\n"), ("a.csv", "text\n비\n눈\n")])
def test_the_file_and_the_folder_are_columns_of_any_format(read, name, content):
    files = {f"{folder}{n}/{name}": content for n in range(60) for folder in "가나"}
    found = read(files, label="$folder", keep="$file")
    assert found["label"] == [path.partition("/")[0] for path in sorted(files) for _ in "12"]
    assert set(found["keep:$file"]) == {name} and len(found.batches) < 10


def test_an_open_text_is_asked_for(read):
    with pytest.raises(ValueError, match="left open"):
        read({"a.csv": "a,b\n"}, text=None)
    with pytest.raises(UserError, match="give one beside"):
        read({"a.csv": "a,b\n"}, text="$file")


@pytest.mark.parametrize(
    ("items", "text"),
    [
        (["비가 많이 온다.", "길이 젖었다.", "네"], "비가 많이 온다. 길이 젖었다. 네"),
        (["New York", "is"], "New York\x1fis"),
    ],
)
def test_a_list_holds_sentences_or_tokens(read, items, text):
    assert read({"a.jsonl": json.dumps({"text": items})})["text"] == [text]
