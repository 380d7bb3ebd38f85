import datetime
import hashlib
import json
import socket

import datasets
import mlcroissant
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import DatasetCard

from support import RAGGED, ROOT, build

NAME = "말 \"모이\": #1 | <b> --- {x} 'y'"
TABLE = "text,label,a b\n좋은 영화,yes,1\n별로,no,2\nbroken\nso so,1: ---,3\n"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    splits = {"train": "train.csv", "train_2": "copy.csv", "test": "unlabelled.csv", "empty": "empty.csv"}
    return build(
        tmp_path_factory.mktemp("awkward"),
        {
            "train.csv": TABLE,
            "copy.csv": TABLE,
            "unlabelled.csv": "text,a b\n영화,4\n",
            "empty.csv": "text,label,a b\n",
        },
        name=NAME,
        clean={"drop_leaks": False},
        input={"splits": splits, "label": "label", "keep": ["a b"]},
        sequence={"max_length": 4},
        output={"formats": ["parquet", "tfrecord"], "num_shards": 2, "tokens": True, "offsets": True, "one_hot": True},
        gates={"max_rejected_rate": None, "min_records": None},
    )


def load(built, cache):
    return datasets.load_dataset(str(built.path), cache_dir=str(cache))


def validated(built):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", lambda *address, **_: pytest.fail(f"looked up {address}"))
        return mlcroissant.Dataset(built.path / "croissant.json")


def test_datasets_loads_the_splits_that_have_rows(awkward, tmp_path):
    assert awkward.rejects and list(awkward.path.glob("tfrecord/*"))
    splits = load(awkward, tmp_path)
    assert set(splits) == {"train", "train_2", "test"}
    for name, split in splits.items():
        assert split.to_list() == awkward.table(name).to_pylist()
    assert splits["train"].features["labels"].names == ["1: ---", "no", "yes"]


def test_the_card_keeps_the_name_as_text_and_has_no_local_path(awkward):
    card = DatasetCard.load(awkward.path / "README.md")
    assert card.data.pretty_name == NAME
    assert "<b>" not in card.text
    for name in ("README.md", "croissant.json"):
        assert str(awkward.path.parents[2]) not in (awkward.path / name).read_text("utf-8")
        assert name in [file["path"] for file in awkward.manifest["files"]]


def test_croissant_validates_and_leads_to_the_rows(awkward):
    dataset = validated(awkward)
    assert dataset.metadata.name == NAME
    assert [row["train/input_ids"] for row in dataset.records("train")] == awkward.column("input_ids")
    files = json.loads((awkward.path / "croissant.json").read_bytes())["distribution"]
    sums = {each["contentUrl"]: each["sha256"] for each in files if "sha256" in each}
    assert len(sums) == 16
    assert sums == {path: hashlib.sha256((awkward.path / path).read_bytes()).hexdigest() for path in sums}


def test_question_answering(tmp_path):
    questions = {"paths": str(ROOT / "run_configs/sample/questions.json"), "format": "squad", "keep": ["answers"]}
    built = build(tmp_path, input=questions)
    assert load(built, tmp_path / "cache")["train"].to_list() == built.table().to_pylist()
    assert [field.name for field in validated(built).metadata.record_sets[0].fields] == built.table().column_names


def test_ragged_rows_and_a_kept_column_of_a_rare_type(tmp_path):
    days = [datetime.date(2020, 1, 1)] * 2
    pq.write_table(pa.table({"text": ["a b", "c"], "label": ["x", "y"], "day": days}), tmp_path / "a.parquet")
    built = build(tmp_path, input={"paths": "a.parquet", "label": "label", "keep": ["day"]}, sequence=RAGGED)
    assert load(built, tmp_path / "cache")["train"].to_list() == built.table().to_pylist()
    assert validated(built).metadata.record_sets


def test_tfrecord_alone_promises_no_splits(tmp_path):
    built = build(tmp_path, {"a.txt": "a b\n"}, output={"formats": ["tfrecord"]})
    assert "configs" not in DatasetCard.load(built.path / "README.md").data.to_dict()
    assert [file.encoding_formats for file in validated(built).metadata.distribution] == [["application/x-tfrecord"]]


def test_about_fills_the_card_and_what_croissant_requires(tmp_path):
    about = {"description": "영화 <b>평</b>", "license": "CC0-1.0", "creator": "말모이", "url": "https://example.com/a"}
    plain, built = (build(tmp_path, {"a.txt": "a b\n"}, about=each) for each in ({}, about))
    assert built.digests() == plain.digests() and not built.reused
    card, metadata = DatasetCard.load(built.path / "README.md"), validated(built).metadata
    assert card.data.license == "cc0-1.0" and "영화 \\<b\\>평" in card.text and "Creator: 말모이" in card.text
    assert (metadata.license, metadata.url, metadata.creators[0].name) == (["CC0-1.0"], about["url"], "말모이")
    assert metadata.date_published and metadata.description.startswith(about["description"])
