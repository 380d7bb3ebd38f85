import bz2
import gzip
import hashlib
import io
import lzma
import random
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from malmoi.transforms.core import CHUNK_BYTES
from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.sources.files import compression
from malmoi.transforms.sources.files.finding import find_files
from malmoi.transforms.sources.files.scanning import plan_chunks
from malmoi.transforms.sources.files.stream import MAX_RECORD_BYTES
from malmoi.transforms.sources.records import read_chunk, scan_part
from malmoi.transforms.sources.settings import InputSettings
from support import shared, write_files

ZSTD = zstandard.ZstdCompressor(write_checksum=True)  # as the zstd command does
CODECS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": ZSTD.compress}
PAIR = {"text": "sentence1", "text_pair": "sentence2"}


def compress(data, extension):
    return CODECS[extension](data)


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
    clutter = dict.fromkeys(
        ["README.md", "LICENSE", "CC-BY-4.0.md", ".DS_Store", "_SUCCESS", "~$a.xlsx", ".git/HEAD"], "no"
    )
    files = {"새 폴더 [1]/" + name: text for name, text in (clutter | {"b.txt": "둘", "a/c.txt": "하나"}).items()}
    assert read(files, paths="새 폴더 [[]1]/**/*.txt")["text"] == ["하나", "둘"]
    assert read(files, paths=["새 폴더 [1]/b.txt", "새 폴더 [1]"])["text"] == ["하나", "둘"]
    assert [file.name for file in find_files(InputSettings(paths="새 폴더 [1]").to_source())] == ["a/c.txt", "b.txt"]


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


def test_a_byte_that_is_no_utf_8_is_found_with_its_line_anywhere_in_a_block(read, monkeypatch):
    monkeypatch.setattr(compression, "BLOCK_BYTES", 23)
    lines = ["가" * (number % 5) + "😀é" for number in range(12)]
    data = "\n".join(lines).encode()
    assert read({"a.txt": data})["text"] == lines
    for place in range(0, len(data), 2):
        broken = data[:place] + (b"\xff", b"\xed\xa0\x80", b"\xc0\x80", b"\xea")[place // 2 % 4] + data[place:]
        with pytest.raises(UnicodeDecodeError) as expected:
            broken.decode()
        line = 1 + broken[: expected.value.start].count(b"\n")
        with pytest.raises(UserError, match=f"line {line}: not valid utf-8"):
            read({"a.txt": broken})


@pytest.mark.parametrize("encoding", ["cp949", "utf-16", "utf-16-be", "utf-8-sig"])
def test_declared_encodings(read, encoding):
    assert read({"a.csv": "번호,글\r\n1,뷁 햏\r\n".encode(encoding)}, encoding=encoding, text="글")["text"] == ["뷁 햏"]


@pytest.mark.parametrize("extension", CODECS)
def test_joined_archives_are_read_to_the_end(read, extension):
    first, second, name = compress(b"text\none\n", extension), compress(b"two\n", extension), f"a.csv.{extension}"
    for padding in (b"", bytes(4), bytes(300_000)):
        assert read({name: first + padding + second + padding})["text"] == ["one", "two"]
    for damaged in (b"x" + second, second[:-3], second[:8] + bytes(len(second) - 8)):
        with pytest.raises(UserError, match="cut off, damaged"):
            read({name: first + damaged})


def test_zstd_with_a_long_window(read):
    parameters = zstandard.ZstdCompressionParameters.from_level(1, window_log=31, enable_ldm=True)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    assert read({"a.txt.zst": stream.compress("비\n눈\n".encode()) + stream.flush()})["text"] == ["비", "눈"]


def as_parquet(columns, **options):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream, **options)
    return stream.getvalue()


def test_a_parquet_page_that_fails_its_checksum(read):
    data = as_parquet({"text": ["rain", "snow"]}, compression="none", write_page_checksum=True, write_statistics=False)
    with pytest.raises(UserError, match="checksum"):
        read({"a.parquet": data.replace(b"rain", b"ruin")})


def test_string_views(read):
    view = pa.string_view()
    columns = {"text": pa.array(["비", None], view), "y": pa.array(["a", "b"], view)}
    columns["more"] = pa.array([{"in": ["가"]}, None], pa.struct({"in": pa.list_(view)}))
    found = read({"a.parquet": as_parquet(columns)}, label="y", keep=["more", "y"])
    assert (found["text"], found["label"], found["keep:more"]) == (["비", ""], ["a", "b"], [{"in": ["가"]}, None])


@pytest.mark.parametrize("log", ["_delta_log/00.json", "metadata/v1.metadata.json", ".hoodie/hoodie.properties"])
@pytest.mark.parametrize("pattern", ["t", "t/**/*.parquet", "t/data/day=1/a.parquet"])
def test_the_files_of_a_table_with_a_log_are_refused(read, log, pattern):
    is_read_as_a_table = pattern == "t" and "hoodie" not in log
    with pytest.raises(
        UserError, match="cannot be read as an? .* table" if is_read_as_a_table else "rows that were deleted"
    ):
        read({"t/data/day=1/a.parquet": as_parquet({"text": ["비"]}), f"t/{log}": "{}"}, paths=pattern)


@pytest.mark.parametrize(
    "pattern", ["말뭉치", "말뭉치/학습*.txt", "말*/학습?.txt", ["말뭉치/학습1.txt", "말뭉치/학습2.txt"]]
)
def test_names_match_in_any_normal_form(read, pattern):
    folder = unicodedata.normalize("NFD", "말뭉치")
    files = {f"{folder}/학습2.txt": "눈", unicodedata.normalize("NFD", "말뭉치/학습1.txt"): "비"}
    assert sorted(read(files, paths=pattern)["text"]) == ["눈", "비"]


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
    settings = InputSettings(paths=str(tmp_path)).to_source()
    scan = scan_part(*find_files(settings), settings, None, CHUNK_BYTES)
    assert scan.sha256 == hashlib.sha256((tmp_path / "a.txt").read_bytes()).hexdigest()
    write_files(tmp_path, {"a.txt": "\ufeffafter!\n"})
    with pytest.raises(MalmoiError, match="changed during the run"):
        read_chunk(*plan_chunks([scan], settings, CHUNK_BYTES), settings)
