"""Whatever ends a run, it publishes nothing half-written, and the next run finishes the work."""

import resource
import signal
from pathlib import Path

import pytest

from cluster_support import FILES, JOBS, wait_until, write_job
from malmoi.pipeline import load_config, run
from malmoi.pipeline.job.workspace import occupy
from support import POINTERS, Built, build, malmoi


def break_run(config, faults, *arguments, workers=2, **options):
    done = malmoi("run", config, "--workers", workers, *arguments, env=faults.environment, **options)
    assert faults.has_struck and "Traceback" not in done.stderr, done.stderr
    wait_until(lambda: not faults.survivors(), 20)
    assert not list(config.parent.glob("datasets/dataset/LATEST"))
    return done


def assert_rerun_finishes(config, digests):
    output = config.parent / "datasets"
    cached = len(list(output.glob(".malmoi/cache/*.tokens")))
    result = run(load_config(config), workers=1)
    built = Built(Path(result.path))
    assert built.digests() == digests
    assert result.reused or result.chunks_tokenized == FILES - cached
    wanted = {built.path / file["path"] for file in built.manifest["files"]}
    wanted |= {built.path / "manifest.json", *(output / "dataset" / name for name in POINTERS)}
    wanted |= {*output.glob(".malmoi/cache/*.tokens"), *output.glob(".malmoi/locks/*")}
    assert {path for path in output.rglob("*") if path.is_file()} == wanted
    return cached


@pytest.mark.parametrize(
    ("at", "nth", "cached"),
    [
        ("results/scan", 1, 0),
        (r"\.tokens", 4, 3),
        (r"work/\w+/vocabulary", 1, FILES),
        (r"train-\d+-of-\d+\.parquet", 2, FILES),
        ("manifest.json", 1, FILES),
        ("LATEST", 1, FILES),
    ],
    ids=["scan", "tokenize", "count", "write", "manifest", "latest"],
)
def test_a_killed_driver(at, nth, cached, faults, expected, tmp_path):
    config = write_job(tmp_path, "word")
    faults.plan(at, nth)
    assert break_run(config, faults, workers=1).returncode == -signal.SIGKILL
    assert bool(list(tmp_path.glob("datasets/dataset/*/manifest.json"))) == (at == "LATEST")
    assert assert_rerun_finishes(config, expected("word")) == cached


@pytest.mark.parametrize(("victim", "number"), [("group", signal.SIGINT), ("self", signal.SIGTERM)])
def test_a_stopped_run_leaves_no_process_or_work_file(victim, number, faults, expected, tmp_path):
    def hear_ctrl_c():  # a suite started in the background passes on an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    config = write_job(tmp_path, "morph")
    faults.plan(r"\.tokens", 2, victim, number)
    done = break_run(config, faults, start_new_session=True, preexec_fn=hear_ctrl_c)
    assert done.returncode == 130 and "stopped" in done.stderr
    assert not list(tmp_path.glob("datasets/.malmoi/work/*"))
    assert_rerun_finishes(config, expected("morph"))


def test_a_killed_analyzer_ends_the_run(faults, tmp_path):
    faults.plan(r"\.tokens", victim="children")
    done = break_run(write_job(tmp_path, "morph"), faults, workers=1)
    assert done.returncode == 1 and "the mecab process died" in done.stderr


def test_a_full_disk(faults, expected, tmp_path):
    def limit_files_to_less_than_a_shard():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    config = write_job(tmp_path, "word")
    done = break_run(config, faults, preexec_fn=limit_files_to_less_than_a_shard)
    assert done.returncode == 1 and "File too large" in done.stderr and str(tmp_path) in done.stderr
    assert not [path for path in tmp_path.glob("datasets/dataset/**/*") if path.is_file()]
    assert assert_rerun_finishes(config, expected("word")) == FILES


@pytest.mark.parametrize("name", ["deduplicated", "packed"])
def test_repeated_bundles_change_nothing(name, expected, tmp_path):
    files, config = JOBS[name]
    built = build(tmp_path, files, workers=2, **config, runner={"direct_runner_bundle_repeat": 1})
    assert built.digests() == expected(name)


def test_a_live_runs_work_folder_is_left_alone(tmp_path):
    with occupy(str(tmp_path / "work/first")), occupy(str(tmp_path / "work/second")) as found_dead:
        assert not found_dead and (tmp_path / "work/first").exists()
    assert not list(tmp_path.glob("work/*"))
