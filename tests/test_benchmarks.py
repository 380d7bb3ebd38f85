import gzip
import json
import random
import subprocess
import sys

import pytest

from support import ROOT

pytestmark = pytest.mark.engines


def compare(folder, job, *options):
    generator = random.Random(0)
    words = [f"낱말{number}" for number in range(300)]
    lines = (" ".join(generator.choices(words, k=generator.randint(1, 150))) for _ in range(200))
    (folder / "corpus.txt.gz").write_bytes(gzip.compress("\r\n\r\n".join(lines).encode("utf-8-sig")))
    command = [sys.executable, ROOT / "benchmarks/compare.py", "corpus.txt.gz", "--jobs", job, "--json", "all.json"]
    done = subprocess.run([*command, *options], cwd=folder, capture_output=True, text=True, timeout=120)
    return done, json.loads((folder / "all.json").read_text("utf-8"))["jobs"][job]


def test_times_the_product_beside_a_peer_that_does_the_same_work(tmp_path):
    done, results = compare(tmp_path, "word", "--repeats", "1", "--skip", "datasets,word/malmoi-1-worker")

    assert done.returncode == 0, done.stderr
    assert list(results) == ["malmoi", "polars", "polars-tuned", "parquet-alone"]
    assert results["polars-tuned"]["output"] == "same ids"
    (ours,), _, (theirs,), (floor,) = (result["runs"] for result in results.values())
    assert ours["peak_bytes"] > 50e6
    assert floor["seconds"] > 0
    assert not floor["peak_bytes"]  # it times a part of itself
    assert f"| word | polars-tuned | {theirs['seconds']:.2f} |" in done.stdout
    assert f"| {theirs['seconds'] / ours['seconds']:.2f} |" in done.stdout


def test_a_run_past_the_memory_cap_is_killed_and_gives_no_time(tmp_path):
    done, results = compare(tmp_path, "word", "--only-malmoi", "--skip", "malmoi-1-worker", "--memory-cap", "0.001")

    assert done.returncode == 1
    assert [run["error"] for run in results["malmoi"]["runs"]] == ["killed past the memory cap of 0.001 GB"]
    assert "| word | malmoi | failed |" in done.stdout
