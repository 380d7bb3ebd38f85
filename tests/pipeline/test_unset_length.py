"""A length that nobody set cuts nothing."""

import gzip
import json

import pyarrow as pa
import pytest
import yaml

from malmoi.pipeline.cli.suggesting.config import suggest
from malmoi.transforms import SequenceSettings
from malmoi.transforms.core.columns import shard_columns
from malmoi.transforms.errors import UserError
from malmoi.transforms.sequences.padding import Padding, pad
from support import MBERT, build, hub, shared, write_files


def words(count):
    return " ".join(["물결", "모래"][number % 2] for number in range(count))


@pytest.mark.parametrize(
    ("config", "longest", "length"),
    [
        ({}, 128, 128),
        ({}, 129, 129),
        ({}, 1024, 1024),
        ({"sequence": {"add_special_tokens": True}}, 200, 202),
        ({"tokenizer": {"kind": "wordpiece"}}, 200, 202),
        ({"vocabulary": {"oov": "drop", "max_size": 2}}, 400, 200),
        ({"task": "causal_lm"}, 200, 201),
        ({"sequence": {"overflow": "window"}}, 2000, 128),
    ],
)
def test_it_grows_to_the_longest_record_of_any_split(tmp_path, config, longest, length):
    files, splits = {"a.txt": words(9), "b.txt": words(longest)}, {"train": "a.txt", "test": "b.txt"}
    built = build(tmp_path, files, input={"splits": splits}, **config)
    assert built.manifest["max_length"] == len(built.column("input_ids")[0]) == length
    assert built.counts("test")["truncated_rows"] == 0


def test_past_the_limit_the_run_stops_and_names_the_ways_on(tmp_path):
    files = {"a.txt": "\n".join(map(words, (5, 5, 1025)))}
    with pytest.raises(UserError, match=r"(?s)1 of the 3 records .* 1,024 .* 1,025.*max_length.*window.*pack"):
        build(tmp_path, files)
    with pytest.raises(UserError, match="more than 512 tokens, which is the model's limit"):
        build(tmp_path, {"a.txt": "a " * 511}, tokenizer={"kind": "pretrained", "source": hub(MBERT)})
    assert build(tmp_path, files, sequence={"max_length": 128}).counts()["truncated_rows"] == 1


def test_the_usual_number_is_another_version_when_it_is_set(tmp_path):
    lengths = [
        build(tmp_path, {"a.txt": words(200)}, sequence=each).manifest["max_length"]
        for each in ({"max_length": 128}, {})
    ]
    assert lengths == [128, 200]


def test_an_inherited_length_counts_as_set(tmp_path):
    extend = {"extend": "latest"}
    assert build(tmp_path, {"a.txt": words(150)}, vocabulary=extend).manifest["max_length"] == 150
    assert build(tmp_path, {"a.txt": words(150)}, vocabulary=extend).reused
    child = build(tmp_path, {"a.txt": words(2000)}, vocabulary=extend)
    assert (child.manifest["max_length"], child.counts()["truncated_rows"]) == (150, 1)


def test_a_target_has_a_length_of_its_own_and_a_cut_one_makes_a_truncated_row(tmp_path):
    def run(count, **config):
        return build(
            tmp_path, {"a.csv": f"text,target\n바다,{words(count)}\n바다,섬"}, input={"target": "target"}, **config
        )

    row = run(300).table().to_pylist()[0]
    assert (len(row["input_ids"]), len(row["labels"]), row["labels"][-1]) == (128, 301, 3)
    with pytest.raises(UserError, match=r"(?s)1 of the 2 targets.*target\.max_length"):
        run(1024)
    for config in ({"target": {"max_length": 50}}, {"sequence": {"max_length": 50}}):
        assert run(300, **config).counts()["truncated_rows"] == 1


@pytest.mark.parametrize("overflow", ["truncate", "pack"])
def test_a_long_conversation_stays_whole(tmp_path, overflow):
    messages = [{"role": "user", "content": "긴 글"}, {"role": "assistant", "content": words(300)}]
    tokenizer = {"kind": "pretrained", "source": hub("HuggingFaceTB/SmolLM2-135M-Instruct")}
    files, source = {"a.jsonl": json.dumps({"messages": messages})}, {"messages": "messages"}
    built = build(tmp_path, files, input=source, tokenizer=tokenizer, sequence={"overflow": overflow})
    assert built.manifest["max_length"] == built.counts()["tokens"] > 1024 and built.counts()["turns"]["whole"] == 1


def test_padding_in_a_users_pipeline_cuts_only_at_a_length_that_is_set():
    batch = pa.record_batch({"input_ids": pa.array([[1] * 129], pa.list_(pa.int32()))})
    with pytest.raises(UserError, match="max_length is not set"):
        pad(batch, Padding(SequenceSettings()), shard_columns())
    assert len(pad(batch, Padding(SequenceSettings(max_length=128)), shard_columns())["input_ids"][0]) == 128


def built_from_init(folder, files, monkeypatch):
    write_files(folder, files)
    monkeypatch.chdir(folder)
    return build(folder, **yaml.safe_load(suggest(list(files)).config))


@pytest.mark.parametrize("count", [300, 3000])
@pytest.mark.parametrize(
    ("name", "layout"),
    [("a.txt", "{}\n"), ("a.csv", "text,label\n{},1\n짧은 글,0\n"), ("a.tsv", "source\ttarget\n짧은 글\t{}\n")],
)
def test_init_proposes_settings_that_cut_nothing(tmp_path, monkeypatch, name, layout, count):
    counts = built_from_init(tmp_path, {name: layout.format(words(count))}, monkeypatch).counts()
    assert counts["truncated_rows"] == 0 and counts["tokens"] + counts.get("targets", {}).get("tokens", 0) >= count


def test_init_and_run_write_every_token_of_wikiextractors_output(tmp_path, monkeypatch):
    files = {"wiki_00": gzip.decompress(shared("corpora/kowiki/raw_wiki_00.gz").read_bytes())}
    built = built_from_init(tmp_path, files, monkeypatch)
    assert sum(map(sum, built.column("attention_mask"))) == built.counts()["tokens"] == 98_142
