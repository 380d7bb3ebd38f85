"""Datasets that earlier releases stored. They are never rebuilt: every release must go on reading them."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from malmoi.pipeline import Dataset
from malmoi.pipeline.cli.main import execute
from support import build, malmoi

STORED = Path(__file__).parent / "v1"
RECORDS = [("맑은 하늘 아래", "Blue sky"), ("비 오는 하늘", "grey sky today")]


@pytest.mark.parametrize("name", ["word", "wordpiece"])
def test_format_1_opens_verifies_and_encodes(name):
    dataset = Dataset.open(STORED / name)
    assert dataset.manifest.format_version == 1
    assert json.loads(malmoi("verify", STORED / name, "--json").stdout)["ok"]
    assert json.loads(malmoi("inspect", STORED / name, "--json").stdout)["samples"]["train"][0]["label"] == "fair"

    stored = dataset.table().to_pydict()
    assert stored.pop("labels") == [0, 1]
    assert dataset.encoder().encode_batch(*zip(*RECORDS, strict=True)) == stored


def test_format_1_keeps_its_ids_and_can_be_extended(tmp_path):
    root = shutil.copytree(STORED / "word", tmp_path / "datasets/dataset")
    assert Dataset.open(root).encoder().encode("하늘 눈", "Sky")["input_ids"] == [2, 5, 1, 3, 6, 3, 0, 0, 0, 0]
    child = build(tmp_path, {"in.txt": "눈 하늘"}, clean={"lowercase": True}, vocabulary={"extend": "latest"})
    assert child.column("input_ids") == [[2, len(child.vocabulary) - 1, 5, 3, 0, 0, 0, 0, 0, 0]]


def lines(name):
    return [line for line in (STORED / "input" / name).read_text("utf-8").splitlines() if line]


def texts_of(name, stored):
    """The texts, and any pairs, from which a stored dataset was made."""
    if name == "pairs":
        rows = list(csv.DictReader(lines("sts.tsv"), delimiter="\t"))
        return [row["sentence1"] for row in rows], [row["sentence2"] for row in rows]
    if name == "questions":
        by_record = zip(stored["overflow_to_sample_mapping"], stored["question"], stored["context"], strict=True)
        return list(zip(*dict.fromkeys(by_record), strict=True))[1:]
    if name == "morphemes":
        return [stored["review"]]
    return [lines("korean.txt" if name == "packing" else "english.txt")]


@pytest.mark.parametrize("name", ["pairs", "questions", "packing", "morphemes", "pretrained"])
def test_format_1_of_each_task_and_tokenizer_is_whole_and_encodes_its_own_rows(name):
    assert execute(["verify", str(STORED / name)]) == execute(["inspect", str(STORED / name)]) == 0
    dataset = Dataset.open(STORED / name)
    stored = dataset.table().to_pydict()
    encoded = dataset.encoder().encode_batch(*texts_of(name, stored))
    assert len(encoded["input_ids"]) == dataset.manifest.splits["train"].rows > 0
    assert encoded == {column: stored[column] for column in encoded}


def test_format_1_tells_which_step_filtered_its_records():
    counts = Dataset.open(STORED / "morphemes").manifest.splits["train"]
    assert counts.filtered == {"drop_matching": counts.records_filtered - counts.duplicates} | (
        {"deduplicate": counts.duplicates} if counts.duplicates else {}
    )


def test_a_packed_chat_of_0_2_keeps_its_columns_and_its_prompt():
    assert execute(["verify", str(STORED / "chat")]) == execute(["inspect", str(STORED / "chat"), "--rows", "0:"]) == 0
    dataset, conversations = (
        Dataset.open(STORED / "chat"),
        [json.loads(line)["messages"] for line in lines("chat.jsonl")],
    )
    stored = dataset.table().to_pydict()
    encoded = dataset.encoder().encode_batch(conversations)
    assert "attention_mask" in stored and encoded | {"labels": stored["labels"]} == stored  # labels were corrected
    prompt = dataset.encoder().encode_prompt(conversations[0][:1])["input_ids"]
    assert prompt == stored["input_ids"][0][: len(prompt)]


def test_a_pretrained_version_of_0_2_serves_as_it_did_and_can_be_reused(tmp_path, command):
    root = shutil.copytree(STORED / "bytes", tmp_path / "datasets/dataset")
    parent = Dataset.open(root)
    stored = parent.table().to_pydict()
    assert "token_type_ids" in stored and parent.encoder().encode_batch(lines("english.txt")) == stored

    tokenizer = {"kind": "pretrained", "source": STORED / "input/bytes"}
    child = build(tmp_path, {"in.txt": lines("english.txt")[0]}, tokenizer=tokenizer, vocabulary={"reuse": "latest"})
    assert child.table().to_pydict() == {name: stored[name][:1] for name in ("input_ids", "attention_mask")}
    assert command("diff", parent.path, child.path)["compatible"]


def test_format_2_opens_verifies_encodes_and_is_extended(tmp_path):
    root = shutil.copytree(STORED.with_name("v2") / "appended", tmp_path / "datasets/dataset")
    dataset = Dataset.open(root)
    assert (dataset.manifest.format_version, execute(["verify", str(root)])) == (2, 0)
    assert (
        dataset.encoder().encode_batch(["맑은 하늘 아래", "비 오는 하늘", "눈 오는 밤"]) == dataset.table().to_pydict()
    )
    child = build(tmp_path, {"in.txt": "밤 바다"}, vocabulary={"extend": "latest"}, output={"append": True})
    assert child.vocabulary == [*dataset.vocabulary.tokens.to_pylist(), "바다"]
