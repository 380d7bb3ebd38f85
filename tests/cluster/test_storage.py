"""A local folder, an S3 bucket and a Cloud Storage bucket behave alike, also when the store answers 503."""

import asyncio
import gzip
import io
import itertools
import json
import os
import random
import re
import time
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gcsfs.core import GCSFileSystem

from cluster_support import OUTPUT, WORDS, corpus, wait_until
from malmoi.pipeline import Dataset, run
from malmoi.pipeline.versions import locking
from malmoi.transforms import storage
from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.storage import paths
from night_support import reviews, texts_of
from store_support import gcs_server, s3_server

REMOTE = pytest.mark.parametrize("store", ["s3", "gs"], indirect=True)


@pytest.fixture(scope="module")
def servers():
    with s3_server() as s3, gcs_server() as gcs:
        yield {"s3": s3, "gs": gcs}


@pytest.fixture(params=["local", "s3", "gs", "s3 with 503s", "gs with 503s"])
def store(request, servers, tmp_path, monkeypatch):
    # The clients retry as often as ever, but do not wait in between.
    monkeypatch.setattr("gcsfs.retry.asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": lambda _: asyncio.sleep(0)}))
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_, **__: 0)
    paths._connect.cache_clear()
    if request.param == "local":
        return SimpleNamespace(url=str(tmp_path), options={})
    store, numbers = servers[request.param[:2]], itertools.count()
    store.proxy.reset()
    if "503" in request.param:
        store.proxy.refuses = lambda request: next(numbers) % 7 == 0
    storage.configure(store.options)
    return store


@pytest.fixture
def folder(store):
    return f"{store.url}/{uuid.uuid4().hex}/[한글] a"


def job(folder, store, **more):
    output = {**OUTPUT, "path": f"{folder}/out"}
    return {"input": {"paths": f"{storage.escape(folder)}/in/*"}, "output": output, "runner": store.options, **more}


@pytest.mark.parametrize("data", [b"", b"0123456789"])
def test_round_trip(folder, data):
    path = storage.join(folder, "deep", "file.gz")
    storage.write(path, data)
    assert storage.exists(path) and not storage.exists(folder)
    assert (storage.read(path), storage.read(path, 3, 4), storage.read(path, 20)) == (data, data[3:7], b"")
    assert storage.read_buffer(path).to_pybytes() == data
    assert [(file.path, file.size) for file in storage.list_files(folder)] == [(path, len(data))]
    storage.delete(path)
    storage.delete(path)
    with pytest.raises(FileNotFoundError):
        storage.read(path)


def test_seeks_in_a_file_sent_in_parts(folder):
    rng = random.Random(0)
    data = rng.randbytes(9 << 20)
    storage.write(f"{folder}/large", data)
    with storage.open_read(f"{folder}/large") as stream:
        assert stream.seek(0, os.SEEK_END) == len(data)
        for start in rng.sample(range(len(data)), 4):
            stream.seek(start)
            assert stream.read(5) + stream.read(100_000) == data[start : start + 100_005]


def test_a_failed_write_leaves_the_earlier_file(folder):
    storage.write(f"{folder}/file", b"whole")
    with pytest.raises(KeyError), storage.create(f"{folder}/file") as stream:
        stream.write(b"half")
        raise KeyError
    assert [storage.read(file.path) for file in storage.list_files(folder)] == [b"whole"]


def test_globs(folder):
    for name in ("a.txt", "b.txt", ".hidden.txt", "a.csv", "sub/c.txt", "sub/deep/d.txt"):
        storage.write(f"{folder}/{name}", b"x")
    for pattern, names in {
        "*.txt": ["a.txt", "b.txt"],
        "[!a].t?t": ["b.txt"],
        "*/*.txt": ["sub/c.txt"],
        "**/*.txt": ["a.txt", "b.txt", "sub/c.txt", "sub/deep/d.txt"],
        "sub/**": ["sub/c.txt", "sub/deep/d.txt"],
        "sub": [],
        "a": [],
    }.items():
        found = storage.match(f"{storage.escape(folder)}/{pattern}")
        assert [file.path.removeprefix(f"{folder}/") for file in found] == names, pattern
    assert len(storage.match(f"{folder}/a.txt")) == 1


def test_deleting_a_folder_spares_its_namesakes(folder):
    for name in ("part/a", "part/deep/b", "part2/a"):
        storage.write(f"{folder}/{name}", b"x")
    storage.delete_folder(f"{folder}/part")
    assert [file.path for file in storage.list_files(folder)] == [f"{folder}/part2/a"]


def test_names_are_never_taken_for_globs(folder):
    names = ["x[1]", "x1", "x*", "x?", "x#1", "x%31", "x+ y"]
    for name in names:
        storage.write(f"{folder}/{name}", name.encode())
    for name in sorted(names, reverse=True):
        assert storage.read(f"{folder}/{name}") == name.encode()
        storage.delete(f"{folder}/{name}")
        names.remove(name)
        assert [file.path for file in storage.list_files(folder)] == sorted(f"{folder}/{each}" for each in names)


def test_a_job_gives_the_local_bytes_and_its_commands_work(folder, store, expected, command):
    for name, text in corpus().items():
        storage.write(f"{folder}/in/{os.path.basename(name)}", text.encode())
    local = expected("word")  # first, as it may run a job, which would replace the store's options
    result = run(job(folder, store))
    digests = {file.path: file.sha256 for file in result.manifest.files}
    assert digests.items() >= local.items()
    assert command("verify", result.path)["ok"]
    assert len(Dataset.open(result.path).table()) == result.manifest.splits["train"].rows
    assert paths._connect.cache_info().misses <= 2  # one client with the run's options, and one with the test's

    newer = run(job(folder, store, sequence={"max_length": 8}))
    assert [each["path"] for each in command("prune", f"{folder}/out/dataset", "--yes")["deleted"]] == [result.path]
    assert storage.list_files(result.path) == [] and command("verify", newer.path)["ok"]
    assert storage.list_files(f"{folder}/out/.malmoi/work") == []


@cache
def input_file(name):
    draw = random.Random(0)
    lines = [" ".join(f"{draw.choice(WORDS)}{draw.randrange(10**6)}" for _ in range(20)) for _ in range(40_000)]
    if name.endswith(".parquet"):
        table, stream = pa.table({"id": range(len(lines)), "text": lines}), io.BytesIO()
        pq.write_table(table, stream, row_group_size=2000)
        return stream.getvalue()
    return (gzip.compress if name.endswith(".gz") else bytes)("\n".join(lines).encode())


@REMOTE
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.parquet"])
def test_input_is_fetched_twice_at_most_and_a_reused_run_writes_none_of_it(folder, store, name):
    storage.write(f"{folder}/in/{name}", data := input_file(name))

    def fetched():
        return sum(each.received for each in store.proxy.requests if f"/in/{name}" in each.path) / len(data)

    store.proxy.reset()
    assert not run(job(folder, store)).reused
    print(
        f"{fetched():.2f} times its input; in all {sum(each.received for each in store.proxy.requests) / len(data):.2f}"
    )
    assert 1 <= fetched() <= 2.2
    store.proxy.reset()
    assert run(job(folder, store)).reused
    assert 1 <= fetched() <= 1.01
    assert sum(each.sent for each in store.proxy.requests) < 10_000


@REMOTE
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.parquet"])
def test_a_store_that_fails_while_input_is_read_is_not_the_users_mistake(folder, store, name, command, tmp_path):
    storage.write(f"{folder}/in/{name}", input_file(name))
    (tmp_path / "job.yaml").write_text(json.dumps(job(folder, store)))
    downloads = (f"/bucket/{folder.partition('bucket/')[2]}/in/{name}", f"/in/{name}?alt=media")
    store.proxy.refuses = lambda request: request.method == "GET" and request.path.endswith(downloads)
    error = command("run", tmp_path / "job.yaml", status=1)["error"]
    assert "the store answered 503" in error and name in error and "damaged" not in error


@REMOTE
def test_a_runner_failure_keeps_its_message(folder, store, monkeypatch):
    storage.write(f"{folder}/in/a.txt", b"rain")
    monkeypatch.setattr("malmoi.pipeline.job.scanning.scan_part", lambda *_: 1 / 0)
    with pytest.raises(MalmoiError, match=r"the pipeline failed: .*division by zero"):
        run(job(folder, store))


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_a_thread_keeps_its_options_when_another_sets_its_own(store):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(storage.configure, {"s3_endpoint_url": "http://127.0.0.1:9"}).result()
    assert not storage.exists("s3://bucket/absent")


def test_a_dead_endpoint_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    storage.configure({"s3_endpoint_url": "http://me:hush@127.0.0.1:9"})
    with pytest.raises(OSError, match="check the endpoint") as caught:
        storage.exists("s3://bucket/file")
    assert "hush" not in "".join(traceback.format_exception(caught.value))


def test_an_unknown_scheme():
    with pytest.raises(UserError, match="no file system for nope://"):
        storage.exists("nope://file")


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_s3_is_asked_ten_times(folder, store):
    store.proxy.refuses = lambda request: len(store.proxy.refused) < 9
    storage.write(f"{folder}/file", b"x")
    assert len(store.proxy.refused) == 9 and storage.read(f"{folder}/file") == b"x"


@pytest.mark.parametrize("store", ["s3"], indirect=True)
@pytest.mark.parametrize("pattern", ["in", "in/", "in/**", "*/**/*.txt"])
def test_an_empty_object_named_like_a_folder_hides_nothing(folder, store, pattern):
    for name, data in {"in": b"", "in/a.txt": b"rain", "in/deep": b"", "in/deep/b.txt": b"snow"}.items():
        storage.write(f"{folder}/{name}", data)
    manifest = run(
        job(folder, store, input={"paths": f"{storage.escape(folder) if '*' in pattern else folder}/{pattern}"})
    ).manifest
    assert [each.path for each in manifest.inputs] == [f"{folder}/in/a.txt", f"{folder}/in/deep/b.txt"]


@pytest.mark.parametrize("store", ["gs"], indirect=True)
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.parquet"])
def test_an_object_that_cloud_storage_unpacks_is_fetched_once(store, name):
    folder, content = uuid.uuid4().hex, input_file(name.removesuffix(".gz"))
    client = GCSFileSystem(token="anon", skip_instance_cache=True)
    client.pipe_file(
        f"bucket/{folder}/in/{name}", gzip.compress(content), fixed_key_metadata={"content_encoding": "gzip"}
    )
    store.proxy.transcodes = lambda request: request.path.endswith(f"/in/{name}?alt=media")
    result = run(job(f"{store.url}/{folder}", store))
    assert result.manifest.splits["train"].rows == 40_000
    assert len(list(filter(store.proxy.transcodes, store.proxy.requests))) <= 2


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_a_lock_is_held_for_longer_than_its_lease_and_a_dead_holders_expires(folder, store, monkeypatch):
    monkeypatch.setattr(locking, "_LEASE_SECONDS", 2)
    storage.write(f"{folder}/lock/of-a-killed-run", b"claim")
    events = []

    def hold(name, seconds):
        with locking.lock(f"{folder}/lock"):
            events.append(f"{name} enters")
            time.sleep(seconds)
            events.append(f"{name} leaves")

    with ThreadPoolExecutor(2) as pool:
        pool.submit(hold, "first", 5)
        wait_until(lambda: events)
        pool.submit(hold, "second", 0)
    assert events == ["first enters", "first leaves", "second enters", "second leaves"]


@REMOTE
def test_versions_share_their_shards_in_a_store(folder, store, command, tmp_path):
    import datasets

    settings = {"vocabulary": {"extend": "latest"}, "sequence": {"max_length": 12}, "clean": {"deduplicate": True}}
    config = job(folder, store, **settings) | {"output": {"path": f"{folder}/out", "append": True}}
    texts, root = {day: [text for text, _ in reviews(day)] for day in (1, 2, 3)}, f"{folder}/out/dataset"
    for day in texts:
        storage.write(f"{folder}/in/{day}.txt", "\n".join(texts[day] + texts[1][:5]).encode())
        store.proxy.reset()
        result = run(config)
    read = [each.path for each in store.proxy.requests if each.method == "GET"]
    assert not [path for path in read if re.search(r"in/[12]\.txt|shared/parquet/.", path)]
    assert texts_of(root) == texts[1] + texts[2] + texts[3] and result.manifest.format_version == 2

    storage.delete(f"{folder}/in/1.txt")
    latest, rest = run(config), texts[2] + texts[1][:5] + texts[3]
    command("prune", root, "--yes")
    assert command("verify", root)["ok"] and texts_of(root) == rest
    assert len(storage.list_files(f"{root}/shared/parquet")) == len(latest.manifest.shards("train")) == 2

    for file in storage.list_files(root):
        storage.write(f"{tmp_path}/copy{file.path.removeprefix(root)}", storage.read(file.path))
    for path in (tmp_path / "copy", tmp_path / "copy" / latest.version):
        loaded = datasets.load_dataset(str(path), cache_dir=str(tmp_path / "hf"))["train"]
        assert loaded["input_ids"][:] == Dataset.open(path).table()["input_ids"].to_pylist() and len(loaded) == len(
            rest
        )
