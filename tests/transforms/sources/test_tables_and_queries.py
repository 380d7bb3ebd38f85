"""Delta, Iceberg, saved datasets and SQL, against the real libraries and a real server."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from glob import glob

import psycopg
import pyarrow as pa
import pytest

from malmoi.pipeline import load_config
from malmoi.transforms.errors import MalmoiError, UserError
from support import RAGGED, build, capped_run, malmoi, need

PASSWORD = "s3cret-word"


def rows(first, stop):
    numbers = range(first, stop)
    return pa.table({"id": list(numbers), "text": [f"비 {n}" for n in numbers], "day": [f"d{n % 3}" for n in numbers]})


def read(folder, **keys):
    built = build(folder, input={"keep": ["id", "day"], **keys}, sequence=RAGGED, output={"tokens": True})
    table = built.table().to_pylist()
    return built, [{"id": each["id"], "text": " ".join(each["tokens"]), "day": each["day"]} for each in table]


def by_id(records):
    return sorted(records, key=lambda each: each["id"])


@pytest.mark.parametrize("features", [{}, {"delta.enableDeletionVectors": "true"}])
def test_a_changed_delta_table_gives_the_rows_of_its_own_reader(features, tmp_path):
    from deltalake import DeltaTable, write_deltalake

    write_deltalake(tmp_path / "t", rows(0, 3000), partition_by=["day"], configuration=features)
    for start in range(3000, 3050, 10):
        write_deltalake(tmp_path / "t", rows(start, start + 10), mode="append")
    table = DeltaTable(tmp_path / "t")
    table.delete("id % 7 = 0")
    table.update({"text": "'눈'"}, predicate="id = 1")
    built, found = read(tmp_path, paths="t")
    assert by_id(found) == by_id(pa.table(table.scan()).to_pylist()) and len(found) == 2614
    assert built.manifest["inputs"][0]["snapshot"] == str(table.version())
    assert all(read(tmp_path, paths="t")[0].reused for _ in range(3))
    table.delete("id > 2")
    assert read(tmp_path, paths="t", where="day = 'd1'")[1] == [{"id": 1, "text": "눈", "day": "d1"}]
    with pytest.raises(UserError, match=r"name its folder in input\.paths"):
        read(tmp_path, paths="t/day=d1")


def test_a_changed_iceberg_table_gives_the_rows_of_its_own_reader(tmp_path):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("c", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=tmp_path.as_uri())
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", rows(0, 1).schema)
    table.append(rows(0, 2000))
    earlier = table.metadata_location.removeprefix("file://")
    table.append(rows(2000, 2010))
    table.delete("id < 500")
    with table.update_schema() as update:
        update.rename_column("text", "body")
    built, found = read(tmp_path, paths="n/t", text="body")
    assert found == table.scan().to_arrow().rename_columns({"body": "text"}).to_pylist() and len(found) == 1510
    assert table.metadata_location.endswith(built.manifest["inputs"][0]["snapshot"])
    assert read(tmp_path, paths="n/t", text="body")[0].reused
    assert read(tmp_path, paths=earlier)[1] == rows(0, 2000).to_pylist()

    catalog.drop_table("n.t")
    catalog.create_table("n.t", rows(0, 1).schema).append(rows(0, 1))
    with pytest.raises(UserError, match="does not tell which"):
        read(tmp_path, paths="n/t", text="body")


def test_a_saved_dataset_keeps_its_splits_and_classes_and_its_cache_is_not_read(tmp_path):
    import datasets

    features = datasets.Features({"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["z", "a"])})
    parts = {"train": {"text": ["비", "눈", "해"], "label": [1, 0, 1]}, "test": {"text": ["달"], "label": [0]}}
    saved = datasets.DatasetDict({name: datasets.Dataset.from_dict(each, features) for name, each in parts.items()})
    saved.save_to_disk(tmp_path / "d", num_shards={"train": 2, "test": 1})
    datasets.load_from_disk(tmp_path / "d")["train"].map(lambda row: {"text": "cached"})
    built = build(tmp_path, input={"paths": "d", "label": "label"}, sequence=RAGGED, output={"tokens": True})
    assert (built.column("tokens"), built.column("tokens", "test")) == ([["비"], ["눈"], ["해"]], [["달"]])
    assert (built.column("labels"), built.manifest["label_names"]) == ([1, 0, 1], ["z", "a"])
    assert list(build(tmp_path, input={"paths": "d/test"}).manifest["splits"]) == ["train"]


def test_a_missing_library_is_named_with_its_extra(tmp_path, monkeypatch):
    monkeypatch.setattr("malmoi.transforms.libraries.find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pip install '\.\[delta\]'"):
        build(tmp_path, {"t/a.parquet": "", "t/_delta_log/0.json": ""}, input={"paths": "t"})
    with pytest.raises(UserError, match=r"pip install '\.\[sql\]'"):
        build(tmp_path, input={"sql": {"url": "postgresql://127.0.0.1/d", "query": "SELECT 1"}})


def test_a_sqlite_query_follows_its_data_and_cannot_change_it(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a b?.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE t (id, text, day, picture)")
        database.executemany("INSERT INTO t VALUES (?, ?, 'd', x'ff')", [(1, "비 100%"), (2, 7), (3, None)])

        def query(text, **keys):
            return read(tmp_path, sql={"url": "sqlite:///a b?.db", "query": text}, **keys)

        built, found = query("SELECT * FROM t")
        assert [each["text"] for each in found] == ["비 100%", "7", ""]
        assert built.manifest["config"]["input"]["sql"]["query"] == "SELECT * FROM t"
        assert query("SELECT * FROM t")[0].reused
        database.execute("UPDATE t SET text = '눈' WHERE id = 3")
        assert query("SELECT * FROM t", where="id > 2")[1] == [{"id": 3, "text": "눈", "day": "d"}]
    for text, message in {
        "DELETE FROM t": "readonly",
        "SELECT id, day FROM t": "no column 'text'",
        "SELECT *, text FROM t": "several columns 'text'",
        "SELECT id, day, picture AS text FROM t": "not UTF-8",
        "SELECT * FROM t WHERE 0": "no records",
    }.items():
        with pytest.raises(UserError, match=message):
            query(text)


@contextmanager
def postgresql():
    """The URL of a server of this test's own. It refuses to run as root."""
    initdb = shutil.which("initdb") or next(iter(glob("/usr/lib/postgresql/*/bin/initdb")), None)
    need(initdb, "PostgreSQL is not installed")
    programs, user = os.path.dirname(os.path.realpath(initdb)), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
        with open(f"{folder}/password", "w") as file:
            file.write(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [f"{programs}/{program}", "--pgdata", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call(
            "initdb",
            "--no-sync",
            "--username=me",
            "--auth=scram-sha-256",
            "--pwfile=password",
            "--encoding=UTF8",
            "--no-locale",
        )
        call("pg_ctl", "start", "--log=log", f"--options=-p {port} -h 127.0.0.1 -k ''")
        try:
            yield f"postgresql://me:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(scope="module")
def server():
    with postgresql() as url:
        yield url


def test_a_postgresql_query_gives_its_rows_and_no_file_or_message_has_the_password(server, tmp_path):
    query = """
        SELECT n AS id, '비 ' || n || '%' AS text, DATE '2026-03-01' + n AS day, n / 2.0 AS half,
            jsonb_build_object('lang', CASE WHEN n > 1 THEN 'ko' END) AS meta
        FROM generate_series(1, 200) AS n
    """
    keys = {"sql": {"url": server, "query": query}, "where": "half < 2 AND meta.lang = 'ko'"}
    built, found = read(tmp_path, **keys)
    assert found == [{"id": n, "text": f"비 {n}%", "day": f"2026-03-0{n + 1}"} for n in (2, 3)]
    assert read(tmp_path, **keys)[0].reused
    built = build(tmp_path, input={"sources": {"db": keys}})
    assert built.counts()["source_records"] == {"db": 2}
    assert not any(
        PASSWORD.encode() in file.read_bytes() for file in (tmp_path / "datasets").rglob("*") if file.is_file()
    )

    for url, text, message in [
        (server.replace("me:", "you:"), query, "authentication failed"),
        (server.replace(f":{PASSWORD}", "") + f"?password={PASSWORD}", "SELECT nonesuch", "nonesuch"),
        (server, "CREATE TABLE t (text text)", "read-only"),
        (server.replace("postgresql", "mysql"), query, "expected sqlite"),
    ]:
        with pytest.raises(MalmoiError, match=message) as raised:
            read(tmp_path, sql={"url": url, "query": text})
        assert PASSWORD not in str(raised.value)
    assert PASSWORD not in repr(load_config({"input": keys}))


def test_a_database_that_goes_away_in_a_query_publishes_nothing(server, tmp_path):
    query = """
        SELECT n AS id, 'd' AS day, repeat('비 ', 500) AS text,
            CASE WHEN n = 5000 THEN pg_terminate_backend(pg_backend_pid()) END AS is_gone
        FROM generate_series(1, 9000) AS n
    """
    with pytest.raises(MalmoiError, match=r"the query on .* failed"):
        read(tmp_path, sql={"url": server, "query": query})
    assert not list(tmp_path.glob("datasets/dataset/*/manifest.json")) and not list(tmp_path.glob("datasets/*/LATEST"))


def test_a_dry_run_reads_only_the_top_of_a_query(server, tmp_path):
    query = "SELECT generate_series(1, 10000000000) AS body"
    settings = ["run", "--dry-run", "--set", f"input.sql.url={server}", f"input.sql.query={query}"]
    assert "no column 'text'; it gives 'body'" in malmoi(*settings, cwd=tmp_path).stderr
    assert malmoi(*settings, "input.text=body", cwd=tmp_path).returncode == 0
    with psycopg.connect(server) as database:
        assert not database.execute(
            "SELECT 1 FROM pg_stat_activity WHERE query = %s AND state = 'active'", [query]
        ).fetchall()


@pytest.mark.engines
def test_a_query_of_a_gigabyte_takes_less_than_a_gigabyte(server, tmp_path):
    query = "SELECT n || ' ' || repeat(repeat('가', 330) || ' ', 10) AS text FROM generate_series(1, 105000) AS n"
    result = capped_run(tmp_path, {}, f"input.sql.url={server}", f"input.sql.query={query}")
    assert result["records_kept"] == 105_000
