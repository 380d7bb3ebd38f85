"""Dask, Beam's job service and S3 give the bytes of a local run."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import apache_beam as beam
import pytest

from cluster_support import (
    FILES,
    JOBS,
    OUTPUT,
    Faults,
    byte_tokenizer,
    corpus,
    free_port,
    serving,
    wait_until,
    write_job,
)
from malmoi import transforms as mt
from malmoi.pipeline import load_config, run
from malmoi.pipeline.job import plan
from malmoi.transforms.errors import MalmoiError, UserError
from night_support import Nightly
from store_support import s3_client, s3_server
from support import POINTERS, ROOT, Built, build, malmoi, write_files

SECRET = "not-for-any-file"
JOB_SERVICE = """
import sys, threading
from apache_beam.runners.portability.local_job_service import LocalJobServicer
LocalJobServicer().start_grpc_server(int(sys.argv[1]))
threading.Event().wait()
"""


@dataclass
class Cluster:
    options: dict
    faults: Faults
    workers: list


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    from distributed import Client

    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    faults, address = Faults(folder), f"tcp://127.0.0.1:{port}"
    options = {"cwd": folder, "env": faults.environment | {"DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING": "false"}}
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        stack.enter_context(serving("-m", "distributed.cli.dask_scheduler", *private, "--port", port, **options))
        worker = ["-m", "distributed.cli.dask_worker", address, *private, "--nthreads", 1, "--no-nanny"]
        workers = [stack.enter_context(serving(*worker, **options)) for _ in range(2)]
        with Client(address, timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
        yield Cluster({"runner": "DaskRunner", "dask_client_address": address}, faults, workers)


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    port = free_port()
    with serving("-c", JOB_SERVICE, port, port=port, cwd=tmp_path_factory.mktemp("jobs")):
        yield {"runner": "PortableRunner", "job_endpoint": f"127.0.0.1:{port}", "environment_type": "LOOPBACK"}


@pytest.fixture(scope="module")
def s3():
    with s3_server() as store:
        options, client = store.options, s3_client(store.proxy.url)
        for name, text in corpus().items():
            client.put_object(Bucket="bucket", Key=name, Body=text.encode())
        yield options | {"s3_access_key_id": "testing", "s3_secret_access_key": SECRET}, client


def on_s3(prefix, runner):
    output = {**OUTPUT, "path": f"s3://bucket/{prefix}"}
    return {"input": {"paths": "s3://bucket/text/*.txt"}, "output": output, "runner": runner}


def objects(client, prefix):
    keys = [each["Key"] for each in client.list_objects_v2(Bucket="bucket", Prefix=prefix).get("Contents", [])]
    return {key.removeprefix(prefix): client.get_object(Bucket="bucket", Key=key)["Body"].read() for key in keys}


def assert_published_on_s3(client, prefix, digests):
    found = objects(client, f"{prefix}/")
    version = found["dataset/LATEST"].decode().strip()
    assert {name: hashlib.sha256(found[f"dataset/{version}/{name}"]).hexdigest() for name in digests} == digests
    assert all(
        name.startswith((*(f"dataset/{each}" for each in POINTERS), f"dataset/{version}/", ".malmoi/cache/"))
        for name in found
    )
    assert not [name for name, data in found.items() if SECRET.encode() in data]


@pytest.mark.parametrize("name", JOBS)
def test_dask(name, dask, expected, tmp_path):
    dask.faults.reset()
    files, config = JOBS[name]
    assert build(tmp_path, files, **config, runner=dask.options).digests() == expected(name)
    assert dask.faults.writers(".tokens") == {worker.pid for worker in dask.workers}


def test_nights_append_and_expand_a_tokenizer_on_dask_as_they_do_locally(dask, tmp_path):
    settings = {
        "tokenizer": byte_tokenizer(tmp_path),
        "vocabulary": {"expand": 50, "extend": "latest"},
        "clean": {"deduplicate": True},
        "output": {"append": True, "filtered": True},
    }
    digests = []
    for name, runner in (("local", {}), ("dask", dask.options)):
        job = Nightly(tmp_path / name, settings=settings | {"runner": runner})
        digests.append([Built(Path(job.night(day, workers=None).path)).digests() for day in (1, 2)])
    assert digests[0] == digests[1]


def test_one_pass_gives_the_local_bytes_on_dask(dask, tmp_path):
    sequence = {"max_length": 64, "overflow": "pack"}
    local, remote = (
        build(tmp_path / name, corpus(), tokenizer=byte_tokenizer(tmp_path), sequence=sequence, runner=runner)
        for name, runner in (("local", {}), ("dask", dask.options))
    )
    assert remote.digests() == local.digests() and remote.counts() == local.counts()


def test_dask_workers_get_the_s3_options(dask, s3, expected, tmp_path):
    write_files(tmp_path, {"data.yaml": json.dumps(on_s3("dask", s3[0]))})
    address = f"--dask_client_address={dask.options['dask_client_address']}"
    done = malmoi("run", tmp_path / "data.yaml", ROOT / "run_configs/runners/dask.yaml", address, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert SECRET not in done.stdout + done.stderr and "local path" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["data.yaml"]
    assert_published_on_s3(s3[1], "dask", expected("word"))


def test_a_users_own_pipeline_deduplicates_and_shuffles_on_dask(dask, tmp_path):
    settings = {"clean": {"deduplicate": True}, "output": {"shuffle_seed": 1}}
    built = build(tmp_path, corpus(), **settings)
    flags = [f"--dask_client_address={dask.options['dask_client_address']}", "--dask_partition_size=1"]
    with beam.Pipeline("apache_beam.runners.dask.dask_runner.DaskRunner", argv=flags) as pipeline:
        _ = (
            pipeline
            | mt.ReadCorpus(mt.InputSettings(paths=str(tmp_path / "text")))
            | mt.CleanText(mt.CleanSettings(**settings["clean"]))
            | mt.Tokenize()
            | mt.Encode(str(built.path / "vocabulary.parquet"))
            | mt.WriteShards(mt.OutputSettings(path=str(tmp_path / "own"), **settings["output"]), mt.Pad())
        )
    assert Built(tmp_path / "own").table() == built.table()


def test_a_worker_with_other_libraries_is_refused(dask, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "deciding_libraries", lambda config: {"pyarrow": "1.0.0"})
    with pytest.raises(MalmoiError, match=r"a worker has pyarrow [\d.]+ and the driver has 1\.0\.0"):
        build(tmp_path, corpus(), runner=dask.options)
    assert not list(tmp_path.glob("datasets/dataset/*"))


@pytest.mark.parametrize("runner", ["dask", "portable"])
def test_a_users_mistake_comes_back_from_a_worker(runner, request, tmp_path):
    options = request.getfixturevalue(runner)
    with pytest.raises(UserError, match="no_such_column"):
        files = {"a.csv": "text,label\n바다,1\n"}
        build(tmp_path, files, input={"text": "no_such_column"}, runner=getattr(options, "options", options))


def test_dask_retries_a_passing_error(dask, expected, tmp_path):
    dask.faults.plan(r"\.tokens", nth=3, victim="write")
    assert build(tmp_path, JOBS["word"][0], **JOBS["word"][1], runner=dask.options).digests() == expected("word")
    assert dask.faults.has_struck


def test_a_dask_scheduler_without_workers_gets_a_message(tmp_path):
    port, private = free_port(), ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    flags = ["--runner=DaskRunner", f"--dask_client_address=tcp://127.0.0.1:{port}", "--dask_connection_timeout=3"]
    with serving("-m", "distributed.cli.dask_scheduler", *private, "--port", port, port=port):
        done = malmoi("run", write_job(tmp_path, "word"), *flags)
    assert done.returncode == 1
    assert "warning: the Dask scheduler has no workers" in done.stderr and "start some with" in done.stderr


def test_dask_outlives_a_worker(dask, expected, tmp_path):
    """The last test on this cluster, which is left with one worker."""
    dask.faults.plan(r"\.tokens", nth=FILES - 1)
    files, config = JOBS["deduplicated"]
    assert build(tmp_path, files, **config, runner=dask.options).digests() == expected("deduplicated")
    wait_until(lambda: sum(worker.poll() == -9 for worker in dask.workers) == 1, 5)


@pytest.mark.parametrize("name", ["morph", "questions", "deduplicated"])
def test_portable(name, portable, expected, tmp_path):
    files, config = JOBS[name]
    assert build(tmp_path, files, **config, runner=portable).digests() == expected(name)


def test_two_runs_at_once_on_s3(s3, expected):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, [load_config(on_s3("twice", s3[0]))] * 2)
    assert first.path == second.path
    assert_published_on_s3(s3[1], "twice", expected("word"))
    assert run(on_s3("twice", s3[0])).reused


def test_a_missing_bucket_is_the_users_mistake(s3):
    with pytest.raises(UserError, match="s3://absent/out cannot be written to: the store answered NoSuchBucket"):
        run(load_config(on_s3("", s3[0]), overrides=["output.path=s3://absent/out"]))


def test_old_work_files_on_s3_are_cleared(s3, monkeypatch):
    from malmoi.pipeline.job import workspace
    from malmoi.transforms import storage

    storage.configure(s3[0])
    storage.write("s3://bucket/old/work/earlier/rows/0", b"rows")
    with workspace.occupy("s3://bucket/old/work/now") as found_dead:
        assert not found_dead and storage.exists("s3://bucket/old/work/earlier/rows/0")
    monkeypatch.setattr(workspace, "_ABANDONED_SECONDS", -1)
    with workspace.occupy("s3://bucket/old/work/later") as found_dead:
        assert found_dead and not storage.exists("s3://bucket/old/work/earlier/rows/0")


def test_users_functions_give_the_local_bytes_on_workers_that_cannot_see_their_file(dask, tmp_path):
    write_files(tmp_path, {"rules.py": "def cut(text):\n    return [word[:2] for word in text.split()]\n"})
    write_files(tmp_path, corpus())
    functions = {"clean": {"functions": [lambda text: None if "harbour" in text else text.upper()]}}
    functions["tokenizer"] = {"kind": "custom", "function": f"{tmp_path}/rules.py:cut"}

    def digests(name, runner, progress=None):
        config = {
            "input": {"paths": tmp_path / "text"},
            "output": {**OUTPUT, "path": tmp_path / name},
            "runner": runner,
        }
        return Built(Path(run(config | functions, progress=progress).path)).digests()

    local = digests("local", {})
    assert digests("dask", dask.options, lambda *_: (tmp_path / "rules.py").unlink(missing_ok=True)) == local
    assert not (tmp_path / "rules.py").exists()


def test_a_users_source_gives_the_local_version_on_dask(dask, tmp_path):
    records = beam.Create([f"비 {number}" for number in range(300)])
    local, remote = (
        run({"output": {"path": tmp_path / name}, "runner": options}, data=records)
        for name, options in (("local", {}), ("dask", dask.options))
    )
    assert (remote.version, Built(Path(remote.path)).digests()) == (local.version, Built(Path(local.path)).digests())
