"""The cleaned text as output: `jsonl`, `output.text` and `output.filtered`."""

import json
import random
from collections import Counter

import pytest

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import GateError, UserError
from night_support import Nightly
from support import build, hub, write_files

JSONL = {"formats": ["jsonl"]}
TABLE = {"a.csv": 'text,other,label,id\n"<b>비가</b> 온다","둘\n째",pos,1\n맑다,셋째,neg,\n'}


def lines_of(built, pattern="jsonl/train-*"):
    return [json.loads(line) for file in sorted(built.path.glob(pattern)) for line in file.read_bytes().splitlines()]


@pytest.mark.parametrize("formats", [["jsonl"], ["jsonl", "parquet"]])
def test_a_line_has_the_cleaned_texts_the_label_and_the_kept_columns(formats, tmp_path):
    keys = {"text_pair": "other", "label": "label", "keep": "id"}
    output = {"formats": formats, "text": True, "provenance": True}
    built = build(tmp_path, TABLE, input=keys, clean={"strip_html": True}, sequence={"max_length": 5}, output=output)
    first, second = lines_of(built)
    assert first == {
        "text": "비가 온다",
        "text_pair": "둘\n째",
        "label": "pos",
        "id": "1",
        "source": "a.csv",
        "line": 2,
    }
    assert second["label"] == "neg"
    if "parquet" in formats:
        assert built.column("text_pair") == ["둘\n째", "셋째"] and len(built.column("input_ids")[0]) == 5


@pytest.mark.parametrize("formats", [["jsonl"], ["jsonl", "parquet"]])
def test_given_tokens_get_spaces_and_a_text_keeps_its_unit_separator(formats, tmp_path):
    files = {"a.jsonl": "".join(json.dumps({"text": each}) + "\n" for each in (["비가", "온다"], "칸\x1f사이"))}
    built = build(tmp_path, files, output={"formats": formats})
    assert lines_of(built) == [{"text": "비가 온다"}, {"text": "칸\x1f사이"}]


def test_a_curation_job_needs_no_tokenizer_and_other_tools_read_it(tmp_path, command):
    import datasets

    texts = ["가 " * 3000, "둘째\u2028줄", "둘째\u2028줄"]
    files = {"a.jsonl": "".join(json.dumps({"text": each, "score": float("nan")}) + "\n" for each in texts)}
    settings = {"tokenizer": {"kind": "pretrained", "source": "./absent"}, "clean": {"deduplicate": True}}
    built = build(tmp_path, files, output=JSONL, **settings)
    for folder in (built.path, built.path.parent):
        assert datasets.load_dataset(str(folder), cache_dir=tmp_path / "hf")["train"]["text"] == texts[:2]
    assert (built.counts()["rows"], built.counts()["tokens"], built.manifest["warnings"]) == (2, 0, [])
    assert "cleaned text" in (built.path / "report.html").read_text("utf-8")
    for arguments in (["verify"], ["inspect"], ["diff", built.path], ["reproduce", "--to", tmp_path / "copy"]):
        command(arguments[0], built.path, *arguments[1:])
    assert command("run", tmp_path / "config.yaml", "--dry-run")["stages"]
    with pytest.raises(UserError, match="no encoder"):
        Dataset.open(built.path).encoder()


def test_a_curation_job_tokenizes_for_a_filter_alone(tmp_path):
    write_files(tmp_path, {"own.py": "def cut(text):\n    return text.split('-')\n"})
    settings = {"tokenizer": {"kind": "custom", "function": "own.py:cut"}, "clean": {"min_tokens": 2}}
    assert lines_of(build(tmp_path, {"a.txt": "a-b\nc d\n"}, output=JSONL, **settings)) == [{"text": "a-b"}]
    with pytest.raises(UserError, match="stopwords does not apply"):
        build(tmp_path, {"a.txt": "a"}, output=JSONL, clean={"stopwords": ["a"]})


def test_curation_has_gates_and_appends(tmp_path):
    with pytest.raises(GateError, match="max_empty_rate"):
        build(tmp_path / "empty", {"a.csv": "text,id\n,1\n,2\na,3\n"}, output=JSONL)
    job = Nightly(
        tmp_path, settings={"output": JSONL | {"append": True, "filtered": True}, "clean": {"deduplicate": True}}
    )
    first, second = job.night(1), job.night(2)
    assert second.manifest.splits["train"].rows > first.manifest.splits["train"].rows and second.chunks == 1


@pytest.mark.parametrize("is_rich", [False, True])
def test_conversations_come_back_as_they_were(is_rich, tmp_path):
    import datasets

    call = {"role": "assistant", "tool_calls": [{"type": "function", "function": {"name": "f", "arguments": {"x": 1}}}]}
    plain = [{"role": "user", "content": "몇 시야?"}, {"role": "assistant", "content": "세 시."}]
    chats = [plain, *[[plain[0], call]] * is_rich]
    files = {"a.jsonl": "".join(json.dumps({"messages": each}) + "\n" for each in chats)}
    tokenizer = {"kind": "pretrained", "source": hub("HuggingFaceTB/SmolLM3-3B")}
    curated = build(tmp_path, files, input={"messages": "messages"}, output=JSONL)
    assert [each["messages"] for each in lines_of(curated)] == chats
    if is_rich:  # this template does not render calls
        chats[1][1] = {"role": "assistant", "content": "셋.", "name": "clock"}
        files = {"a.jsonl": "".join(json.dumps({"messages": each}) + "\n" for each in chats)}
    built = build(tmp_path, files, input={"messages": "messages"}, tokenizer=tokenizer, output={"text": True})
    assert list(datasets.load_dataset(str(built.path), cache_dir=tmp_path / "hf")["train"]["messages"]) == chats


def test_several_labels_are_written_by_name(tmp_path):
    files = {"a.jsonl": '{"text": "a", "tags": ["y", "x"]}\n{"text": "b", "tags": []}\n{"text": "c"}\n'}
    built = build(tmp_path, files, input={"label": "tags", "label_type": "multi"}, output=JSONL)
    assert [each["label"] for each in lines_of(built)] == [["x", "y"], [], None]


@pytest.mark.parametrize("formats", [["parquet"], ["jsonl"]])
def test_filtered_has_each_record_that_is_counted_and_no_personal_data(formats, tmp_path):
    draw, words = random.Random(0), ["비", "눈", "바람", "광고", "010-1234-5678", "구름"]
    records = [{"text": " ".join(draw.choices(words, k=draw.randint(1, 3))), "n": index % 7} for index in range(400)]
    files = {f"{part}.jsonl": "".join(json.dumps(each) + "\n" for each in records[part::2]) for part in (0, 1)}
    keys = {
        "paths": list(files),
        "where": "n > 0",
        "weights": {"1.jsonl": 0.8},
        "splits": {"test": 0.2},
        "split_by": "n",
    }
    clean = {"mask": "phone", "drop_matching": "광고", "min_chars": 2, "deduplicate": True}
    clean |= {"min_tokens": 2} if "parquet" in formats else {}
    output = {"formats": formats, "filtered": True}
    for seed in (None, 1):  # the second run reads the cache
        built = build(
            tmp_path, files, input=keys | {"split_seed": 2}, clean=clean, output=output | {"shuffle_seed": seed}
        )
        listed = lines_of(built, "filtered/*")
        counted = {
            (split, step): count
            for split, each in built.manifest["splits"].items()
            for step, count in each["filtered"].items()
        }
        assert Counter((each["split"], each["step"]) for each in listed) == counted
        assert {step for _, step in counted} >= {"where", "weights", "drop_matching", "min_chars", "deduplicate"}
        assert "5678" not in str([each["text"] for each in listed])
        for each in listed:
            record = records[int(each["file"][-7]) + 2 * (each["line"] - 1)]
            text = record["text"].replace(words[4], "[PHONE]")
            assert each["text"] == text and (record["n"] == 0) == (each["step"] == "where")
    assert not any(b"1234-5678" in file.read_bytes() for file in tmp_path.glob("datasets/.malmoi/cache/*"))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"output": {"text": True}, "input": {"keep": "text"}}, "its own column text"),
        ({"output": {"text": True}, "sequence": {"overflow": "pack", "max_length": 8}}, "output.text"),
        ({"output": {"formats": ["jsonl", "parquet"]}, "sequence": {"overflow": "window", "max_length": 8}}, "jsonl"),
        ({"output": JSONL, "input": {"token_labels": "other"}}, "places in the text"),
        ({"output": {"formats": ["megatron"]}, "input": {"label": "label"}}, "no label"),
        ({"output": {"formats": ["megatron", "parquet"]}, "sequence": {"max_length": 8}}, "whole documents"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(config, message, tmp_path):
    with pytest.raises(UserError, match=message):
        build(tmp_path, TABLE, **config)
