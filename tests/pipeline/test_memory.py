"""Small inputs that multiply stay under 1 GB. Each runs as a command that is killed past that."""

import json
import random
import zipfile

import pytest

from malmoi.pipeline import Dataset
from support import MBERT, capped_run, hub

pytestmark = pytest.mark.engines

WINDOWS = ["sequence.overflow=window"]


def words(count, seed=0):
    draw = random.Random(seed)
    distinct = ["".join(draw.choices("가나다라마바사아자차하늘별", k=3)) for _ in range(2000)]
    return " ".join(draw.choices(distinct, k=count))


def test_a_long_pair_in_windows(tmp_path):
    record = json.dumps({"text": words(60_000), "other": words(60_000, 1)}, ensure_ascii=False)
    assert capped_run(tmp_path, {"a.jsonl": record}, "input.text_pair=other", *WINDOWS)["rows"] == 968 * 953


@pytest.mark.parametrize("more", [[], ["output.shuffle_seed=1"]], ids=["in order", "shuffled"])
def test_windows_that_move_on_by_one_token(tmp_path, more):
    lines = "".join(f"{words(20_000, seed)}\n" for seed in range(20))
    result = capped_run(tmp_path, {"a.txt": lines}, "sequence.max_length=512", "sequence.stride=511", *WINDOWS, *more)
    assert result["rows"] == 20 * (20_000 - 511)


def test_a_long_kept_text_in_every_window(tmp_path):
    files = {"a.jsonl": json.dumps({"text": words(30_000)}, ensure_ascii=False)}
    assert capped_run(tmp_path, files, "input.keep=text", "sequence.max_length=6", *WINDOWS)["rows"] == 5000


def test_a_record_that_would_make_too_many_rows_is_refused(tmp_path):
    record = json.dumps({"text": words(60_000), "other": words(60_000, 1)}, ensure_ascii=False)
    result = capped_run(
        tmp_path, {"a.jsonl": record}, "input.text_pair=other", "sequence.stride=60", *WINDOWS, status=2
    )
    assert "a.jsonl, line 1: one record would make" in result["error"]


def test_a_kept_object_whose_keys_differ_by_row(tmp_path):
    rows = "\n".join(json.dumps({"text": "a", "meta": {f"key{number}": number}}) for number in range(10_000))
    table = Dataset.open(capped_run(tmp_path, {"a.jsonl": rows}, "input.keep=meta")["path"]).table()
    assert table["meta"][7].as_py() == '{"key7": 7}'


@pytest.mark.parametrize("tokenizer", ["openai-community/gpt2", MBERT, "word", "jaso"])
def test_a_record_of_30_mb(tmp_path, tokenizer):
    kind = (
        ["tokenizer.kind=pretrained", f"tokenizer.source={hub(tokenizer)}"]
        if "/" in tokenizer
        else [f"tokenizer.kind={tokenizer}"]
    )
    assert capped_run(tmp_path, {"a.txt": words(3_000_000)}, *kind, "sequence.max_length=128")["tokens"] >= 3_000_000


def test_a_long_record_that_cannot_be_cut_is_refused(tmp_path):
    settings = ["tokenizer.kind=pretrained", f"tokenizer.source={hub('openai-community/gpt2')}"]
    text = "가" * 10**7 + "<|endoftext|>"  # which leaves it to the tokenizers library
    assert "allows no cut" in capped_run(tmp_path, {"a.txt": text}, *settings, status=2)["error"]


@pytest.mark.parametrize(
    ("name", "good", "bad"), [("a.csv", "text,y\n비,1\n", "x\n"), ("a.jsonl", '{"text": "비"}\n', "{x\n")]
)
def test_a_million_rejects(tmp_path, name, good, bad):
    result = capped_run(tmp_path, {name: good + bad * 10**6}, "gates.max_rejected_rate=null")
    assert (result["records_rejected"], result["rows"]) == (10**6, 1)


@pytest.mark.parametrize("more", [[], ["output.shuffle_seed=1"]], ids=["in order", "shuffled"])
def test_long_tokens_that_are_written_in_every_window(tmp_path, more):
    files = {"a.txt": " ".join(f"{number:0500}" for number in range(2000))}
    settings = ["sequence.max_length=1024", "sequence.stride=1023", "output.tokens=true"]
    assert capped_run(tmp_path, files, *settings, *WINDOWS, *more)["rows"] == 2000 - 1023


def test_a_gigabyte_of_nested_json_on_one_line(tmp_path):
    """The label stands last, so every record has to wait for it."""
    document = json.dumps(
        {"paragraph": [{"form": words(100, seed)} for seed in range(100)]}, ensure_ascii=False
    ).encode()
    count = 10**9 // len(document) + 1
    with (tmp_path / "a.json").open("wb") as stream:
        stream.writelines([b'{"document": [', *[document + b","] * (count - 1), document, b'], "topic": "x"}'])
    settings = ["input.paths=a.json", "input.records=document.paragraph", "input.text=form", "input.label=topic"]
    assert capped_run(tmp_path, {}, *settings)["rows"] == 100 * count


def test_a_hundred_thousand_files_in_one_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(100_000):
            archive.writestr(f"분류{number % 7}/{number}.json", json.dumps({"text": f"{number}번째 글"}, indent=1))
    assert capped_run(tmp_path, {}, "input.paths=a.zip", "input.label=$folder")["rows"] == 100_000


@pytest.mark.parametrize("source", ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM3-3B"])
def test_a_chat_of_ten_thousand_messages(tmp_path, source):
    messages = [
        {"role": ("user", "assistant")[number % 2], "content": words(2, number % 9)} for number in range(10_000)
    ]
    settings = ["input.messages=messages", "tokenizer.kind=pretrained", f"tokenizer.source={hub(source)}"]
    result = capped_run(
        tmp_path, {"a.jsonl": json.dumps({"messages": messages})}, *settings, "sequence.max_length=null"
    )
    assert result["splits"]["train"]["turns"]["whole"] == 5000


def test_a_million_tiny_repeated_lines_and_near_duplicates(tmp_path):
    lines = "".join(f"{number % 1000:x} 네\n" for number in range(10**6))
    assert capped_run(tmp_path, {"a.txt": lines}, "clean.near_duplicates=0.8")["rows"] <= 1000
