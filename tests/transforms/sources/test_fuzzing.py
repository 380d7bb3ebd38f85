"""Damaged files of each format give records that add up, or a clear error. `FUZZ_ROUNDS` makes the run longer."""

import io
import json
import os
import random
import tarfile
import zipfile
from contextlib import suppress

import openpyxl
import pytest

from malmoi.pipeline.cli.suggesting.config import suggest
from malmoi.pipeline.cli.suggesting.preview import preview
from malmoi.transforms.errors import UserError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
SPLICES = [
    *(each.encode() for each in '"\\[]{},:#\t\n\r ;-1가'),
    b"\n\n",
    b"null",
    b"\xff",
    b"\0",
    b"\\ud800",
    b"1-2\t",
]
NESTED = {"doc": [{"p": [{"text": "비가 온다"}, {"text": "눈이 온다", "y": 2}], "y": 1}] * 3}
QUESTIONS = {
    "data": [{"context": "오늘 비", "qas": [{"question": "언제", "answer": {"text": "오늘", "answer_start": 0}}]}]
}


def packed(kind):
    stream = io.BytesIO()
    if kind == "xlsx":
        book = openpyxl.Workbook()
        for row in (["text", "y"], ["비가 온다", 1.5], ["눈이 온다", 2]):
            book.active.append(row)
        book.active["B2"].number_format = '#,##0.0"원";[Red]0'
        book.save(stream)
    elif kind == "zip":
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(zipfile.ZipInfo("비.txt"), "비가 온다\n" * 9, zipfile.ZIP_DEFLATED)
    else:
        with tarfile.open(fileobj=stream, mode="w") as archive:
            entry = tarfile.TarInfo("비.txt")
            entry.size = 9
            archive.addfile(entry, io.BytesIO(b"rain\nsnow"))
        return stream.getvalue()[:3072]
    return stream.getvalue()


SEEDS = {
    "a.json": (json.dumps(NESTED, ensure_ascii=False, indent=1).encode(), {"records": "doc.p", "label": "y"}),
    "q.json": (json.dumps(QUESTIONS, ensure_ascii=False).encode(), {"format": "squad"}),
    "a.conll": ("# c\n서울\tB-LC\n#\tO\n\n비\tO\n온다\tO\n\n".encode() * 2, {"keep": "tags"}),
    "a.conllu": (("# text = 비\n" + "".join(f"{n}\t비" + "\t_" * 8 + "\n" for n in "12") + "\n").encode() * 2, {}),
    "a.csv": (b"id,text\n" + b'1,"a \\"b\\" \\\\"\n2,c\\,d\n' * 3, {"escape": "\\", "text": ["id", "text"]}),
    "a.ko": ("비\n\n눈\n".encode(), {"format": "aligned", "text": "ko", "paths": "a.??"}),
    "d.txt": ("비가\n온다\n".encode(), {"format": "document", "label": "$folder"}),
    "a.xlsx": (packed("xlsx"), {"keep": "y"}),
    "a.zip": (packed("zip"), {}),
    "a.tar": (packed("tar"), {}),
}


def damaged(data, draw):
    for _ in range(draw.randint(1, 4)):
        start = draw.randrange(len(data) + 1)
        new = draw.choice([*SPLICES, b"", data[draw.randrange(len(data) + 1) :][:20]])
        data = data[:start] + new + data[start + draw.choice([0, 1, len(new), 5]) :]
    return data


def damaged_inside(data, draw):
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(stream, "w") as new:
        victim = draw.choice([name for name in old.namelist() if "theme" not in name and "docProps" not in name])
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), draw) if name == victim else old.read(name))
    return stream.getvalue()


@pytest.mark.parametrize("name", SEEDS)
def test_damage_never_gives_a_traceback_and_the_counts_add_up(read, name, tmp_path):
    data, settings = SEEDS[name]
    (tmp_path / "a.en").write_text("rain\nfog\nsnow\n")
    assert read({name: data}, **settings).count("records_read") > 0
    for seed in range(ROUNDS):
        draw = random.Random(seed)
        broken = (damaged_inside if name.endswith("xlsx") and seed % 2 else damaged)(data, draw)
        try:
            whole, cut = read({name: broken}, **settings), read({name: broken}, chunk_bytes=16, **settings)
        except UserError as error:
            assert name[:2] in str(error), seed
        else:
            assert whole.count("records_read") == len(whole["text"]) + len(whole.rejects), seed
            assert whole.count("records_rejected") == len(whole.rejects), seed
            assert (cut["text"], sorted(cut.rejects)) == (whole["text"], sorted(whole.rejects)), seed
        with suppress(UserError):
            section = suggest([name]).input
            assert section.get("text", "") is None or list(preview(section)), seed
