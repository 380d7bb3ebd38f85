import gzip
import io
import os
import tarfile
import unicodedata
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files import archives
from support import build

FILES = {
    "나쁨/1.txt": "별로",
    "좋음/2.txt": "좋다",
    "좋음/1.txt": "최고",
    "README.md": "x",
    "__MACOSX/좋음/._1.txt": "x",
}


def as_zip(files, encoding=None):
    """With an `encoding`, the names are stored in that and not marked, as Windows and macOS store them."""

    class Entry(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return (self.filename.encode(encoding), 0) if encoding else super()._encodeFilenameFlags()

    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as packed:
        for name, content in files.items():
            packed.writestr(Entry(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def as_tar(files, compression="", **options):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=f"w:{compression}", **options) as packed:
        for name, content in files.items():
            entry, data = tarfile.TarInfo(f"./{name}"), content.encode() if isinstance(content, str) else content
            entry.size = len(data)
            packed.addfile(entry, io.BytesIO(data))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.zip", as_zip(FILES)),
        ("a.ZIP", as_zip(FILES, "cp949")),
        ("a.zip", as_zip({unicodedata.normalize("NFD", name): text for name, text in FILES.items()}, "utf-8")),
        ("a.zip", as_zip({name.replace("/", "\\"): text for name, text in FILES.items()})),
        ("a.tar", as_tar(FILES, format=tarfile.GNU_FORMAT, encoding="cp949")),
        ("a.tgz", as_tar(FILES, "gz")),
        ("a.tar.bz2", as_tar(FILES, "bz2")),
        ("a.tar.xz", as_tar(FILES, "xz")),
    ],
    ids=range(8),
)
def test_an_archive_reads_as_its_folder_does(read, name, data):
    found = read({name: data}, format="document", label="$folder", keep="$file")
    assert (found["text"], found["label"]) == (["별로", "최고", "좋다"], ["나쁨", "좋음", "좋음"])
    assert (found["keep:$file"], found.warnings) == (["1.txt", "1.txt", "2.txt"], [])
    for inside in ("좋음", "좋음/*.txt", "**/좋*/[12].txt"):
        assert read({}, paths=f"{name}/{inside}")["text"] == ["최고", "좋다"]


@pytest.mark.parametrize(("name", "pack"), [("a.zip", as_zip), ("a.tar", as_tar)])
def test_files_of_any_format_inside(read, name, pack, tmp_path):
    parquet = io.BytesIO()
    pq.write_table(pa.table({"text": ["눈"]}), parquet)
    files = {
        "../../a.csv": "text\n비\n",
        "/b.parquet": parquet.getvalue(),
        "c.jsonl.gz": gzip.compress(b'{"text": "c"}'),
    }
    assert read({name: pack(files)})["text"] == ["비", "눈", "c"]
    assert sorted(os.listdir(tmp_path)) == [".spool", name] and len(os.listdir(tmp_path / ".spool")) == 1


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.zip", as_zip(FILES)[:-30], "cut off, damaged"),
        ("a.tar", as_tar(FILES, format=tarfile.GNU_FORMAT)[:2048], "cut off, damaged"),
        ("a.tgz", as_tar(FILES, "gz")[:-20], "cut off, damaged"),
        ("a.zip", as_zip({"a.txt": b"\n" * (70 << 20)}), "more than 200 times its size"),
        ("a.tar.xz", as_tar({"a.txt": b"\n" * (70 << 20)}, "xz", preset=0), "more than 200 times its size"),
        ("a.zip", as_zip({"a.json": "{}", "a.wav": "RIFF"}), r"a.zip/a.wav: .* corpus.zip/\*\*/\*.json"),
        ("a.zip", as_zip({"b.zip": as_zip(FILES)}), "a.zip/b.zip: .* unpack it"),
        ("a.zip", as_zip({"a.txt": "비".encode("cp949")}), "a.zip/a.txt, line 1: not valid utf-8"),
    ],
    ids=range(8),
)
def test_refusals(read, name, data, message):
    with pytest.raises(UserError, match=message):
        read({name: data})


def test_too_many_files_and_a_pattern_without_any(read, monkeypatch):
    with pytest.raises(UserError, match=r"no file matches \*.csv in"):
        read({"a.zip": as_zip(FILES)}, paths="a.zip/*.csv")
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    with pytest.raises(UserError, match="more than 2 files"):
        read({}, paths="a.zip")


def test_no_damage_to_a_tar_passes_for_its_end(read):
    data = as_tar({f"{number}.txt": "비" for number in range(3)}, format=tarfile.GNU_FORMAT)
    cut = [data[:size] for size in range(1, 6 * 512 + 511, 128)]
    overwritten = [data[:1024] + filler * 512 + data[1536:] for filler in (b"\0", b"x")]
    for damaged in (*cut, *overwritten, data + data):
        with pytest.raises(UserError, match="cut off, damaged"):
            read({"a.tar": damaged})


def test_every_pattern_into_an_archive_must_match(read):
    files = {"a.zip": as_zip(FILES)}
    with pytest.raises(UserError, match="no file matches 보통 in"):
        read(files, paths=["a.zip/좋음", "a.zip/보통"])
    with pytest.raises(UserError, match=r"input\.weights"):
        read(files, weights={"a.zip/보통": 2})


def test_the_files_of_another_split_are_not_in_train(read):
    found = read({"a.zip": as_zip(FILES)}, splits={"train": "a.zip", "test": "a.zip/나쁨"})
    assert list(zip(found["_split"], found["text"], strict=True)) == [
        ("test", "별로"),
        ("train", "최고"),
        ("train", "좋다"),
    ]


def test_the_order_of_weights_is_part_of_the_version(tmp_path):
    weights = [("*.zip/좋음", 2), ("*.zip/**/1.txt", 3)]
    built = [
        build(tmp_path, {"a.zip": as_zip(FILES)}, input={"weights": dict(each)}) for each in (weights, weights[::-1])
    ]
    assert [each.counts()["rows"] for each in built] == [7, 8]


def test_a_delta_table_in_an_archive_is_refused(read):
    with pytest.raises(UserError, match="table of Delta's"):
        read({"a.zip": as_zip({"t/a.txt": "비", "t/_delta_log/0.json": "{}"})})
