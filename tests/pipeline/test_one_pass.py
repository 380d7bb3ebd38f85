"""A job that tokenizes and writes in one pipeline gives what two pipelines give."""

import json

import pytest

from cluster_support import byte_tokenizer, corpus
from malmoi.pipeline import load_config, run
from malmoi.pipeline.job import exchange, stages
from malmoi.pipeline.job.results import TOKENIZED
from malmoi.pipeline.job.write import one_pass
from malmoi.transforms.errors import GateError, LostWorkError
from support import build, write_files

PACKED = {"max_length": 64, "overflow": "pack"}
RECORDS = {
    f"{name}.jsonl": "".join(json.dumps({"text": line, "to": line[::-1], "id": 1}) + "\n" for line in text.splitlines())
    + "broken\n"
    for name, text in corpus().items()
}
LOOSE = {"gates": {"max_rejected_rate": 0.1}}
JOBS = {
    "packed": {"sequence": PACKED, "output": {"formats": ["parquet", "tfrecord"], "num_shards": 3}},
    "cut": {"output": {"provenance": True, "offsets": True, "tokens": True, "text": True}, "cache": False},
    "weighted and filtered": {
        "input": {"weights": {"text/0.txt.jsonl": 2.5}},
        "clean": {"min_chars": 20, "min_tokens": 40, "mask": ["phone"]},
        "output": {"filtered": True},
    },
    "sources": {"input": {"sources": {"a": {"paths": "text/[01]*"}, "b": {"paths": "text/[2-5]*", "text": "to"}}}},
    "pairs": {"input": {"text_pair": "to"}},
    "targets": {"input": {"target": "to"}},
    "megatron": {"sequence": {}, "output": {"formats": ["megatron", "jsonl"]}},
}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return LOOSE | {"tokenizer": byte_tokenizer(tmp_path_factory.mktemp("bytes")), "sequence": {"max_length": 96}}


def contents(built):
    """All files but those that name the time of the run."""
    files = {str(file.relative_to(built.path)): file.read_bytes() for file in built.path.rglob("*") if file.is_file()}
    timeless = {
        name: data for name, data in files.items() if name not in ("manifest.json", "report.html", "croissant.json")
    }
    return timeless, {key: built.manifest[key] for key in ("version", "splits", "warnings", "preprocessor", "columns")}


@pytest.mark.parametrize("name", JOBS)
def test_the_files_and_counts_are_those_of_two_passes(name, job, tmp_path, monkeypatch):
    once = contents(build(tmp_path, RECORDS, **job | JOBS[name]))
    assert one_pass.fits_one_pass(load_config(tmp_path / "config.yaml"))
    (tmp_path / "datasets").rename(tmp_path / ".once")
    monkeypatch.setattr(stages, "fits_one_pass", lambda config: False)
    assert contents(build(tmp_path, RECORDS, **job | JOBS[name])) == once


@pytest.mark.parametrize(
    "change",
    [
        {"tokenizer": {}},
        {"sequence": {}},
        {"sequence": {"max_length": 96, "overflow": "window"}},
        {"input": {"label": "id"}},
        {"input": {"keep": ["id"]}},
        {"input": {"folds": 2}},
        {"input": {"splits": {"test": 0.1}}},
        {"input": {"messages": "to"}},
        {"clean": {"deduplicate": True}},
        {"output": {"shuffle_seed": 1}},
        {"output": {"append": True}},
    ],
    ids=str,
)
def test_rows_that_depend_on_other_records_take_two_passes(change, job):
    config = job | change
    assert not one_pass.fits_one_pass(load_config(config | {"input": {"paths": "a.jsonl", **config.get("input", {})}}))


def test_repeated_work_and_merging_on_workers_change_nothing(job, tmp_path, monkeypatch):
    plain = build(tmp_path / "plain", RECORDS, **job | JOBS["packed"])
    monkeypatch.setattr(exchange, "GROUP", 4)
    again = build(tmp_path / "again", RECORDS, **job | JOBS["packed"], runner={"direct_runner_bundle_repeat": 1})
    assert again.digests() == plain.digests() and again.counts() == plain.counts()


def test_a_later_run_tokenizes_only_the_new_file(job, tmp_path):
    build(tmp_path, RECORDS, **job, input={"paths": "text"})
    write_files(tmp_path, {"text/new.jsonl": '{"text": "새 글"}'})
    result = run(tmp_path / "config.yaml")
    assert (result.chunks, result.chunks_tokenized) == (len(RECORDS) + 1, 1)


def test_no_shard_stays_of_a_run_that_fails_a_gate_or_loses_a_result(job, tmp_path, monkeypatch):
    with pytest.raises(GateError):
        build(tmp_path, RECORDS, **job | {"gates": {"max_rejected_rate": 0}})
    write = type(TOKENIZED).write
    monkeypatch.setattr(
        type(TOKENIZED), "write", lambda kind, *rest: (kind, rest[1]) == (TOKENIZED, 2) or write(kind, *rest)
    )
    with pytest.raises(LostWorkError):
        build(tmp_path, RECORDS, **job)
    assert not list(tmp_path.glob("datasets/dataset/**/*.parquet"))
