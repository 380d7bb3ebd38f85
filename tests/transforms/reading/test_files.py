import gzip
import hashlib
import random

import pyarrow as pa
import pytest

from malmoi.transforms.batches import CHUNK_BYTES
from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.reading.files import find_files
from malmoi.transforms.reading.records import read_chunk
from malmoi.transforms.reading.scanning import plan_chunks, scan_file
from malmoi.transforms.reading.settings import InputSettings
from malmoi.transforms.reading.stream import MAX_RECORD_BYTES
from support import shared, write_files

CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
PAIR = {"text": "sentence1", "text_pair": "sentence2"}


def compress(data, extension):
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, CODECS[extension]) as stream:
        stream.write(data)
    return bytes(sink.getvalue())


@pytest.mark.parametrize(
    ("folder", "pattern", "settings", "records"),
    [
        ("kowiki", "part-*", {}, 354_442),
        ("kowiki", "raw_wiki_00.gz", {"document_separator": "^</?doc"}, 131),
        ("nsmc", "train_sample.txt", {"format": "tsv", "text": "document", "label": "label"}, 40_000),
        ("nsmc", "test_sample.txt", {"format": "tsv", "text": "document", "label": "label"}, 10_000),
        ("chatbot", "*.csv", {"text": "Q", "text_pair": "A", "label": "label", "label_type": "int"}, 11_823),
        ("kornlu", "xnli*", {**PAIR, "label": "gold_label"}, 2_490),
        ("kornlu", "sts*", {**PAIR, "label": "score", "label_type": "float"}, 1_500),
        ("klue", "*.json", {"text": "premise", "text_pair": "hypothesis", "label": "gold_label"}, 3_000),
        ("xquad", "*.json", {"format": "squad"}, 1_190),
        ("gutenberg", "*.txt", {}, 31_075),
    ],
)
def test_public_corpora(read, folder, pattern, settings, records):
    reading = read({}, paths=str(shared(f"corpora/{folder}") / pattern), **settings)
    assert (len(reading.lines), reading.rejects, reading.warnings) == (records, [], [])


def test_folders_globs_and_lists(read):
    clutter = dict.fromkeys(["README.md", "LICENSE", ".DS_Store", "_SUCCESS", "~$a.xlsx", ".git/HEAD"], "no")
    files = {"새 폴더 [1]/" + name: text for name, text in (clutter | {"b.txt": "둘", "a/c.txt": "하나"}).items()}
    assert read(files, paths="새 폴더 [[]1]/**/*.txt")["text"] == ["하나", "둘"]
    assert read(files, paths=["새 폴더 [1]/b.txt", "새 폴더 [1]"])["text"] == ["하나", "둘"]
    assert [file.name for file in find_files(InputSettings(paths="새 폴더 [1]"))] == ["a/c.txt", "b.txt"]


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({}, {"paths": "*.txt"}, "no file matches"),
        ({"a.xlsx": "x"}, {}, "cannot be read as a workbook"),
        ({"a.csv": b"PK\x03\x04\xff"}, {}, "ZIP archive"),
        ({"a.txt": gzip.compress(b"x")}, {}, "add .gz"),
        ({"a.txt.gz": "plain"}, {}, "not gzip data"),
        ({"a.txt": "x"}, {"text": "body"}, "input.text does not apply"),
        ({"a.txt": "x"}, {"keep": "id"}, "input.keep needs columns"),
        ({"a.txt": "one\ntwo\n셋".encode("cp949")}, {}, "a.txt, line 3: not valid utf-8.*input.encoding.*cp949"),
        ({"a.txt": "하나\n둘".encode()[:-1]}, {}, "line 2: not valid utf-8"),
        ({"a.txt": "갊\n".encode("utf-16") + b"\x00\xdca\x00"}, {"encoding": "utf-16"}, "line 2: not valid utf-16"),
    ],
)
def test_refusals(read, files, settings, message):
    with pytest.raises(UserError, match=message):
        read(files, **settings)


@pytest.mark.parametrize("encoding", ["cp949", "utf-16", "utf-16-be", "utf-8-sig"])
def test_declared_encodings(read, encoding):
    assert read({"a.csv": "번호,글\r\n1,뷁 햏\r\n".encode(encoding)}, encoding=encoding, text="글")["text"] == ["뷁 햏"]


@pytest.mark.parametrize("extension", CODECS)
def test_joined_archives_are_read_to_the_end(read, extension):
    data = compress(b"text\none\n", extension) + compress(b"two\n", extension)
    assert read({f"a.csv.{extension}": data})["text"] == ["one", "two"]


@pytest.mark.parametrize("extension", CODECS)
def test_a_cut_off_archive_is_an_error(read, extension):
    rng = random.Random(0)
    data = compress("\n".join(str(rng.random()) for _ in range(20_000)).encode(), extension)
    for size in [0, 1, 5, len(data) - 1, len(data) - 8, *rng.sample(range(len(data)), 8)]:
        with pytest.raises(UserError, match="cut off"):
            read({f"a.txt.{extension}": data[:size]})


@pytest.mark.parametrize(
    ("name", "start", "settings"),
    [
        ("a.txt", b"fine\n", {}),
        ("a.txt", b"\n", {"document_separator": "^$"}),
        ("a.csv", b'id,text\n1,"', {}),
        ("a.jsonl", b'{"text": "a"}\n{"text": "', {}),
        ("a.json", b'[\n{"text": "', {}),
    ],
)
def test_a_record_past_the_limit_is_refused(read, name, start, settings):
    with pytest.raises(UserError, match="line 2: a record is larger than the limit of 32 MiB"):
        read({name: start + b"a" * (MAX_RECORD_BYTES + 9)}, **settings)


def test_a_quote_that_stays_open_past_the_limit_costs_one_row(read):
    reading = read({"a.csv": 'id,text\n1,"open\n' + f"2,{'a' * 20_000}\n" * 1800 + '3,end"\n'})
    assert ([line for line, _, _ in reading.rejects], len(reading.lines)) == ([2], 1801)


def test_the_scan_hashes_the_stored_bytes_and_a_change_is_noticed(tmp_path):
    write_files(tmp_path, {"a.txt": "\ufeffbefore\n"})
    settings = InputSettings(paths=str(tmp_path))
    scan = scan_file(*find_files(settings), settings, None, CHUNK_BYTES)
    assert scan.sha256 == hashlib.sha256((tmp_path / "a.txt").read_bytes()).hexdigest()
    write_files(tmp_path, {"a.txt": "\ufeffafter!\n"})
    with pytest.raises(MalmoiError, match="changed during the run"):
        read_chunk(*plan_chunks([scan], settings, CHUNK_BYTES), settings)
