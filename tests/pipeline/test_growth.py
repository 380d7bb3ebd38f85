"""The work and the driver's memory grow no faster than they must."""

import gzip
import json
import subprocess
import sys

import pytest

from cluster_support import corpus
from malmoi.pipeline.job import exchange
from malmoi.pipeline.job.fit.tokens import TokenCache
from malmoi.transforms import storage
from support import ROOT, build

pytestmark = pytest.mark.engines


def test_results_that_workers_merge_give_the_same_version(tmp_path, monkeypatch):
    files = {
        name.replace(".txt", ".csv"): "text,y,n\nmalformed\n"
        + "".join(f"{line},{len(line) % 3 + number // 4},-1\n" for line in text.splitlines())
        for number, (name, text) in enumerate(corpus().items())
    }
    config = {
        "input": {"paths": "text", "label": "y", "keep": "n", "splits": {"test": 0.2}},
        "clean": {"deduplicate": True},
        "sequence": {"max_length": "p90"},
        "gates": {"max_rejected_rate": None},
    }
    whole = build(tmp_path, files, **config)
    before = whole.manifest, json.loads((whole.path / "statistics.json").read_text()), whole.digests()

    monkeypatch.setattr(exchange, "GROUP", 4)
    written, write = [], storage.write
    monkeypatch.setattr(storage, "write", lambda path, data: (written.append(path), write(path, data)))
    merged = build(tmp_path, files, force=True, **config)
    assert sum("/merged-" in path for path in written) == 4 * 2
    assert (json.loads((merged.path / "statistics.json").read_text()), merged.digests()) == before[1:]
    for key in ("splits", "warnings", "missing_values", "max_length"):
        assert merged.manifest[key] == before[0][key]


@pytest.mark.parametrize(
    ("config", "reads"),
    [
        ({}, 2),
        ({"input": {"paths": "a.txt", "splits": {"test": 0.2}}, "sequence": {"max_length": "p90"}}, 3),
        ({"clean": {"deduplicate": True}, "sequence": {"max_length": "p90"}}, 3),
    ],
)
def test_how_often_a_cached_token_file_is_read(config, reads, tmp_path, monkeypatch):
    files = {"a.txt": corpus()["text/0.txt"]}
    build(tmp_path, files, **config)
    loads, load = [], TokenCache.load
    monkeypatch.setattr(TokenCache, "load", lambda *arguments: loads.append(load(*arguments)) or loads[-1])
    build(tmp_path, files, **config, output={"num_shards": 2})
    assert [batch is not None for batch in loads] == [True] * reads


def test_a_rerun_unpacks_nothing_unless_the_content_changed(tmp_path, monkeypatch):
    first, second = (gzip.compress(text.encode(), 0) for text in ("비가 온다", "눈이 온다"))
    build(tmp_path, {"a.txt.gz": first})
    written, write = [], storage.write
    monkeypatch.setattr(storage, "write", lambda path, data: (written.append(path), write(path, data)))
    assert build(tmp_path, {"a.txt.gz": first}).reused and not [path for path in written if "/spool/" in path]
    assert len(first) == len(second) and "눈이" in build(tmp_path, {"a.txt.gz": second}).vocabulary


def test_a_plan_of_a_terabyte_has_small_graphs_and_a_small_driver():
    command = [sys.executable, ROOT / "benchmarks/simulate_plan.py", ROOT / "README.md"]
    figures = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (figures["chunks"], len(figures["graph_bytes"])) == (240_000, 3)
    assert max(figures["graph_bytes"].values()) < 10**6 and figures["driver_bytes"] < 10**9


def test_a_file_that_moves_to_another_class_is_not_taken_from_the_cache(tmp_path):
    settings = {"input": {"paths": "d", "format": "document", "label": "$folder"}}
    assert build(tmp_path, {"d/a/1.txt": "비", "d/b/2.txt": "눈"}, **settings).manifest["label_names"] == ["a", "b"]
    (tmp_path / "d/b").rename(tmp_path / "d/c")
    assert build(tmp_path, **settings).manifest["label_names"] == ["a", "c"]
