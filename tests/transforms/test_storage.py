"""A local folder and an S3 bucket behave alike."""

import os
import random
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster_support import s3_server
from malmoi.transforms import storage
from malmoi.transforms.errors import UserError
from malmoi.transforms.storage import stores


@pytest.fixture(scope="module")
def s3():
    with s3_server() as (options, _):
        yield options


@pytest.fixture(autouse=True)
def configured(s3):
    storage.configure(s3)
    yield
    storage.configure({})


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    return str(tmp_path / "[한글] a") if request.param == "local" else f"s3://bucket/{uuid.uuid4().hex}/[한글] a"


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


def test_seeks_in_a_file_sent_in_parts(folder, monkeypatch):
    monkeypatch.setattr(stores, "_ONE_REQUEST_BYTES", 1)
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


def test_a_thread_keeps_its_options_when_another_sets_its_own():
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
