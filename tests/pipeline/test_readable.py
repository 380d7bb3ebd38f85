"""Byte-level tokens reach people as Korean text."""

import html
import json
import re
from pathlib import Path

import pytest

from malmoi.pipeline.cli.main import execute
from malmoi.transforms.errors import GateError
from support import build, hub

TEXT = "갈매기가 방파제에 앉았다"
MOJIBAKE = re.compile("[\xa1-\xb6\xb8-ŀ]")


def pretrained(source="HuggingFaceTB/SmolLM2-135M-Instruct"):
    return {"kind": "pretrained", "source": hub(source)}


@pytest.fixture
def printed(command, capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert execute(list(map(str, arguments))) == status
        return "".join(capsys.readouterr())

    return run


def page_text(path):
    return html.unescape(re.sub(r"<[^>]*>", "", path.read_text("utf-8").partition("</style>")[2]))


def assert_readable(shown, text=TEXT):
    assert text.replace(" ", "") in re.sub(r"[\s␣_]", "", shown) and not MOJIBAKE.search(shown)


def test_inspect_encode_compare_diff_and_the_report(tmp_path, printed):
    tokenizer = pretrained("openai-community/gpt2")
    first = build(tmp_path, {"a.txt": "물이 빠졌다"}, tokenizer=tokenizer)
    built = build(tmp_path, {"a.txt": TEXT}, tokenizer=tokenizer)
    assert_readable(printed("inspect", built.path))
    assert_readable(printed("encode", built.path, TEXT))
    assert_readable(printed("compare", tmp_path / "config.yaml").splitlines()[-3])
    assert_readable(page_text(built.path / "report.html"))
    assert not MOJIBAKE.search(printed("diff", first.path, built.path))


def test_rejects_and_failed_gates(tmp_path):
    files, config = (
        {"a.csv": f"text,other\n{TEXT},섬\n섬,섬"},
        {"input": {"text_pair": "other"}, "tokenizer": pretrained()},
    )
    sequence = {"max_length": 8, "pair_truncation": "only_second"}
    assert (
        build(tmp_path, files, sequence=sequence, gates={"max_rejected_rate": None}, **config).rejects[0]["raw"]
        == f"{TEXT}\t섬"
    )
    with pytest.raises(GateError) as caught:
        build(tmp_path, files, sequence={"max_length": 8}, gates={"max_truncated_rate": 0}, **config)
    assert TEXT in Path(caught.value.report).with_name("samples.jsonl").read_text("utf-8")


def chats(folder, **sequence):
    turns = [["바람이 분다. " * 200, TEXT], ["어디에?", "저기"]]
    records = [{"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a}]} for q, a in turns]
    files = {"a.jsonl": "\n".join(map(json.dumps, records))}
    return build(folder, files, input={"messages": "messages"}, tokenizer=pretrained(), sequence=sequence)


def test_a_long_prompt_is_folded_so_that_the_answer_shows(tmp_path, printed):
    built = chats(tmp_path)
    for shown in (printed("inspect", built.path), page_text(built.path / "report.html")):
        assert_readable(shown, f"{TEXT}<|imend|>")
        assert re.search(r"…2,\d{3} tokens…", shown)


def test_the_report_says_that_packing_cuts_a_long_conversation(tmp_path):
    shown = page_text(chats(tmp_path, overflow="pack").path / "report.html")
    assert "loses no token" not in shown and "longer than max_length is cut" in shown


@pytest.mark.parametrize("sequence", [{}, {"overflow": "pack"}, {"padding": "pre"}])
def test_rows_are_shown_whole_as_text(tmp_path, printed, command, sequence):
    built = chats(tmp_path, **sequence)
    shown = printed("inspect", built.path, "--rows", "0:9")
    assert "바람이 분다. " * 200 in shown and f"assistant\n⟦{TEXT}<|im_end|>⟧" in shown
    [row] = command("inspect", built.path, "--rows", "1")["rows"]
    assert row["documents"][0][1:] == [{"text": "저기<|im_end|>", "learned": True}, {"text": "\n", "learned": False}]
    assert "has 2 rows" in printed("inspect", built.path, "--rows", "2:", status=2)


def test_rows_of_another_split_with_a_label_or_a_target(tmp_path, printed):
    files, splits = {"a.csv": "text,y\n흰 돛,배\n", "b.csv": "text,y\n돛 흰,배\n"}, {"train": "a.csv", "test": "b.csv"}
    built = build(tmp_path, files, input={"splits": splits, "label": "y"})
    assert printed("inspect", built.path, "--rows", ":1", "--split", "test") == "── row 0 of test, label 배\n돛 흰\n"
    built = build(tmp_path, files, input={"splits": splits, "target": "y"})
    assert printed("inspect", built.path, "--rows", "0").endswith("흰 돛 → ⟦배 [SEP]⟧\n")
