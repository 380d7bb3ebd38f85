"""For each public corpus, `init` and then `run` give the records that plain Python reads from its files."""

import csv
import gzip
import json
import re
import unicodedata
from pathlib import Path

import pytest
import yaml

from malmoi.pipeline import run
from malmoi.pipeline.cli.suggesting.config import suggest
from support import RAGGED, Built, shared

pytestmark = pytest.mark.engines


def lines(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [line.removesuffix("\r") for line in data.decode("utf-8-sig").removesuffix("\n").split("\n")]


def table(path, *columns, **dialect):
    with path.open(encoding="utf-8", newline="") as stream:
        return [[row[name] for name in columns] for row in csv.DictReader(stream, **dialect)]


def unquoted(path, *columns):
    return table(path, *columns, delimiter="\t", quoting=csv.QUOTE_NONE)


def sentences(path, comment, column, join):
    blocks = "\n".join(line for line in lines(path) if not line.startswith(comment)).split("\n\n")
    rows = [[line.split("\t") for line in block.split("\n") if line] for block in blocks]
    return [[join.join(row[column] for row in each if not column or row[0].isdigit())] for each in rows if each]


def articles(path):
    return [[text] for text in re.findall(r"^<doc .*?\n(.*?)^</doc>", "\n".join(lines(path)), re.S | re.M)]


def plain(path):
    return [[line] for line in lines(path) if line.strip()]


READINGS = {
    "chatbot": lambda path: table(path / "ChatbotData.csv", "Q", "A"),
    "gutenberg": lambda path: plain(path / "766-0.txt"),
    "klue": lambda path: [
        [each["premise"], each["hypothesis"]] for each in json.loads(next(path.glob("*.json")).read_bytes())
    ],
    "klue-ner": lambda path: sentences(next(path.iterdir()), "## ", 0, ""),
    "kornlu/sts-dev.tsv": lambda path: unquoted(path, "sentence1", "sentence2"),
    "kornlu/xnli.dev.ko.tsv": lambda path: unquoted(path, "sentence1", "sentence2"),
    "kote": lambda path: table(path / "val.tsv", 1, fieldnames=range(3), delimiter="\t"),
    "kowiki/part-00.txt.gz": plain,
    "kowiki/raw_wiki_00.gz": articles,
    "nsmc": lambda path: unquoted(path / "train_sample.txt", "document"),
    "parallel": lambda path: [[line] for line in lines(path / "jhe-koen-dev.ko")],
    "ud": lambda path: sentences(next(path.glob("*.conllu")), "# ", 1, " "),
}


@pytest.mark.parametrize("name", READINGS)
def test_init_then_run(name, tmp_path):
    path = shared(f"corpora/{name}")
    config = yaml.safe_load(suggest([str(path)]).config)
    config |= {"sequence": RAGGED | {"add_special_tokens": False}, "output": {"path": str(tmp_path), "tokens": True}}
    built = Built(Path(run(config | {"clean": {"drop_leaks": False}}).path))
    expected = [unicodedata.normalize("NFC", " ".join(texts)).split() for texts in READINGS[name](path)]
    assert built.column("tokens") == expected
    assert built.counts()["records_rejected"] == 0
    assert not [warning for warning in built.manifest["warnings"] if "look" in warning]


def test_questions(tmp_path):
    path = shared("corpora/xquad/xquad.en.json")
    config = yaml.safe_load(suggest([str(path)]).config) | {"output": {"path": str(tmp_path)}}
    paragraphs = [each for article in json.loads(path.read_bytes())["data"] for each in article["paragraphs"]]
    found = Built(Path(run(config).path)).column("example_id")
    assert list(dict.fromkeys(found)) == [question["id"] for each in paragraphs for question in each["qas"]]


@pytest.mark.parametrize("name", ["kowiki/part-*", "xquad", "parallel", "kote"])
def test_the_suggested_config_builds_as_it_stands(name, tmp_path):
    config = yaml.safe_load(suggest([f"{shared('corpora')}/{name}"]).config) | {"output": {"path": str(tmp_path)}}
    counts = Built(Path(run(config).path)).counts()
    assert counts["records_kept"] == counts["records_read"] and not counts["truncated_rows"]
