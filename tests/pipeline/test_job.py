import gzip
import hashlib
import json
import random
import threading

import apache_beam as beam
import pyarrow.parquet as pq
import pytest

from malmoi.pipeline import run
from malmoi.pipeline.cli.main import execute
from malmoi.transforms.beam import steps
from malmoi.transforms.errors import GateError, MalmoiError, UserError
from malmoi.transforms.tokenizers.kinds.word import Word
from support import ROOT, build, write_files

SETTINGS = {
    "input": {"splits": {"train": "*.txt*", "validation": 0.2}},
    "clean": {"deduplicate": True},
    "vocabulary": {"max_size": 150},
    "sequence": {"max_length": "p90"},
    "output": {"formats": ["parquet", "tfrecord"], "num_shards": 3, "shuffle_seed": 5, "provenance": True},
}


def corpus(lines=400):
    pick = random.Random(7)
    words = ["".join(pick.choices("가나다라abc", k=3)) for _ in range(300)]
    texts = [
        "".join(" ".join(pick.choices(words, k=pick.randint(1, 9))) + "\n" for _ in range(lines)) for _ in range(3)
    ]
    return {"a.txt": texts[0], "b.txt.gz": gzip.compress(texts[1].encode(), mtime=0), "c.txt": texts[2]}


def test_bytes_depend_on_neither_workers_nor_chunks(tmp_path, monkeypatch):
    one = build(tmp_path / "one", corpus(), workers=1, **SETTINGS)
    two = build(tmp_path / "two", corpus(), workers=2, **SETTINGS)
    monkeypatch.setattr(Word, "chunk_bytes", 3000)
    small = build(tmp_path / "small", corpus(), workers=3, **SETTINGS)
    assert one.digests() == two.digests() == small.digests()
    assert len(one.digests()) == 13
    assert sum(counts["records_read"] for counts in small.manifest["splits"].values()) == 1200


@pytest.mark.parametrize("tokenizer", [{"kind": "word"}, {"kind": "pretrained", "source": "vocab.txt"}])
def test_plain_rows_of_words_come_in_larger_chunks_with_the_same_ids(tmp_path, tokenizer):
    pick, words = random.Random(0), [letter * 60 for letter in "abc"]
    text = "".join(" ".join(pick.choices(words, k=20)) + "\n" for _ in range(4000))
    pieces = "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words])
    write_files(tmp_path, {"a.txt": text, "vocab.txt": pieces})

    def chunks_and_ids(**output):
        config = {"input": {"paths": "a.txt"}, "tokenizer": tokenizer, "output": {"path": "datasets", **output}}
        write_files(tmp_path, {"config.yaml": json.dumps(config)})
        result = run(tmp_path / "config.yaml")
        return result.chunks, pq.read_table(f"{result.path}/parquet")["input_ids"]

    (larger, ids), (smaller, with_offsets) = chunks_and_ids(), chunks_and_ids(offsets=True)
    assert (larger, smaller) == (1, 2)
    assert ids.equals(with_offsets)


def test_the_manifest_lists_every_file(tmp_path):
    built = build(tmp_path, corpus(5))
    found = {str(path.relative_to(built.path)): path.read_bytes() for path in built.path.rglob("*") if path.is_file()}
    del found["manifest.json"]
    listed = {file["path"]: (file["bytes"], file["sha256"]) for file in built.manifest["files"]}
    assert listed == {name: (len(data), hashlib.sha256(data).hexdigest()) for name, data in found.items()}
    assert built.manifest["inputs"][1]["sha256"] == hashlib.sha256(corpus(5)["b.txt.gz"]).hexdigest()
    assert (built.path.parent / "LATEST").read_text().strip() == built.manifest["version"] == built.path.name
    assert not list(tmp_path.glob("datasets/.malmoi/work/*"))


class LoseOne(beam.DoFn):
    def start_bundle(self):
        self.has_lost = False

    def process(self, element):
        if self.has_lost:
            yield element
        self.has_lost = True


@pytest.mark.parametrize(
    "step",
    [
        *("read", "tokenize", "cache_and_report", "list_fingerprints", "load_remaining", "count", "shortlist"),
        *("load_records", "arrange", "report_rows", "draw_places", "spool_rows", "write_shard"),
    ],
)
def test_a_lost_result_fails_the_run(tmp_path, monkeypatch, step):
    expand = steps.Step.expand

    def lossy(self, elements):
        results = expand(self, elements)
        return results | beam.ParDo(LoseOne()) if self.label == step else results

    monkeypatch.setattr(steps.Step, "expand", lossy)
    with pytest.raises(MalmoiError, match="run again"):
        build(tmp_path, corpus(20), workers=1, **SETTINGS)
    assert not list(tmp_path.glob("datasets/dataset/*"))


def test_rejects_are_gated_shown_and_kept(tmp_path):
    files = {"in.csv": "메모\nid,text\n1,비\n2,눈,바람\n3,해\n"}
    with pytest.raises(GateError, match=r"(?s)1 of 3 records.*in\.csv, line 4: has 3 cells"):
        build(tmp_path, files)
    built = build(tmp_path, files, gates={"max_rejected_rate": 0.5}, output={"provenance": True})
    assert [(each["file"], each["line"], each["raw"]) for each in built.rejects] == [
        (f"{tmp_path}/in.csv", 4, "2,눈,바람")
    ]
    assert (built.column("source"), built.column("line")) == (["in.csv"] * 2, [3, 5])


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"in.txt": ""}, {}, "no records"),
        ({"in.txt": "광고"}, {"clean": {"drop_matching": "광고"}}, "no records"),
        ({"in.jsonl": '{"body": "비"}'}, {}, "(?s)input.text.*'body'"),
        ({"in.jsonl": '{"text": "비"}'}, {"input": {"label": "y"}}, "input.label"),
        ({"in.jsonl": '{"text": "비"}'}, {"input": {"keep": "id"}}, "input.keep"),
    ],
)
def test_input_that_yields_nothing_is_the_users_mistake(tmp_path, files, settings, message):
    with pytest.raises(UserError, match=message):
        build(tmp_path, files, workers=1, **settings)


def test_the_output_is_never_read_as_input(tmp_path):
    settings = {"input": {"paths": "data"}, "output": {"path": "data/datasets"}}
    build(tmp_path, {"data/in.txt": "비"}, **settings)
    assert build(tmp_path, **settings).reused
    assert build(tmp_path, name="neighbour", **settings).counts()["records_read"] == 1


def test_each_cleaning_step_counts_what_it_leaves_out(tmp_path, capsys):
    files = {"a.txt": "비\n광고 하나\n비\n눈\n광고 둘\n", "b.txt": "해\n"}
    splits, clean = {"train": "a.txt", "test": "b.txt"}, {"drop_matching": "광고", "deduplicate": True}
    built = build(tmp_path, files, input={"splits": splits}, clean=clean)
    assert (built.counts()["filtered"], built.counts("test")["filtered"]) == (
        {"drop_matching": 2, "deduplicate": 1},
        {},
    )
    assert "<code>clean.drop_matching</code><td>2<td>0" in (built.path / "report.html").read_text("utf-8")
    execute(["inspect", str(built.path)])
    assert "filtered from train: 2 by drop_matching, 1 by deduplicate" in capsys.readouterr().out


def test_the_python_api_leaves_the_thread_hook_alone(tmp_path):
    write_files(tmp_path, {"a.txt": "비"})
    hooks, before = set(), threading.excepthook
    config = {"input": {"paths": tmp_path / "a.txt"}, "output": {"path": tmp_path / "out"}}
    run(config, progress=lambda *_: hooks.add(threading.excepthook))
    assert hooks == {before, threading.excepthook} == {before}


def test_the_task_can_be_named_in_place_of_the_format(tmp_path):
    questions = {"paths": ROOT / "run_configs/sample/questions.json"}
    named = build(tmp_path, task="question_answering", input=questions)
    assert build(tmp_path, input=questions | {"format": "squad"}).path == named.path
    with pytest.raises(UserError, match="task is text"):
        build(tmp_path, task="text", input=questions | {"format": "squad"})
