import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import UserError
from support import build

MULTI = {"label": "y", "label_type": "multi"}
LISTS = [[10, 0], [], [6]]


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": 'text,y\n비,"10, 0,0"\n눈,\n해,6\n'},
        {"a.tsv": "text\ty\n비\t[10, 0]\n눈\t[]\n해\t['6']\n"},
        {"a.jsonl": "\n".join(json.dumps({"text": "비", "y": each}) for each in LISTS)},
        {},
    ],
    ids=["commas", "as pandas writes lists", "JSON", "Parquet"],
)
def test_numbers_sort_as_numbers(tmp_path, files):
    pq.write_table(pa.table({"text": ["비"] * 3, "y": LISTS}), tmp_path / "a.parquet")
    built = build(tmp_path, files, input=MULTI | {"paths": list(files) or "a.parquet"})
    assert (built.manifest["label_names"], built.column("labels")) == (
        ["0", "6", "10"],
        [[1, 0, 1], [0, 0, 0], [0, 1, 0]],
    )


def test_columns_of_0_and_1_and_a_split_without_them(tmp_path, command):
    import tensorflow as tf

    files = {"a.csv": "text,슬픔,기쁨\n비,1.0,\n눈,TRUE,1\n해,2,0\n", "b.csv": "text\n달\n"}
    source = {"splits": {"train": "a.csv", "test": "b.csv"}, "label": ["슬픔", "기쁨"]}
    built = build(
        tmp_path, files, input=source, gates={"max_rejected_rate": None}, output={"formats": ["parquet", "tfrecord"]}
    )
    dataset = Dataset.open(built.path)
    assert built.column("labels") == [[1, 0], [1, 1]] and "neither 0 nor 1" in built.rejects[0]["reason"]
    assert np.isnan(built.column("labels", "test")).all() and built.counts("test")["unlabelled_records"] == 1
    records = next(iter(tf.data.TFRecordDataset(dataset.files("train", "tfrecord")).batch(2)))
    assert tf.io.parse_example(records, dataset.feature_spec())["labels"].numpy().tolist() == [[1, 0], [1, 1]]
    assert command("inspect", built.path)["samples"]["train"][1]["label"] == "슬픔, 기쁨"


def test_class_ids_stay_and_numbers_may_index_the_names(tmp_path):
    build(tmp_path, {"a.tsv": "text\ty\n비\tb,d\n"}, input=MULTI)
    child = build(tmp_path, {"a.tsv": "text\ty\n눈\ta,d\n"}, input=MULTI, vocabulary={"extend": "latest"})
    assert (child.manifest["label_names"], child.column("labels")) == (["b", "d", "a"], [[0, 1, 1]])
    named = build(tmp_path, {"a.tsv": "text\ty\n눈\t0,2\n"}, input=MULTI | {"label_names": ["x", "y", "z"]})
    assert named.column("labels") == [[1, 0, 1]]


def test_too_many_classes_are_refused(tmp_path):
    with pytest.raises(UserError, match="more than 1,000 classes"):
        build(tmp_path, {"a.tsv": "text\ty\n" + "".join(f"비\tc{n}\n" for n in range(1001))}, input=MULTI)


def test_a_list_of_0_and_1_is_a_vector_and_needs_the_names(tmp_path):
    files = {"a.tsv": "text\ty\n비\t[0, 1, 0]\n눈\t[1.0, 0.0, 1.0]\n해\t[0, 0, 0]\n달\t[2]\n"}
    named = build(tmp_path, files, input=MULTI | {"label_names": ["x", "y", "z"]})
    assert named.column("labels") == [[0, 1, 0], [1, 0, 1], [0, 0, 0], [0, 0, 1]]
    rejects = build(tmp_path, files, input=MULTI, gates={"max_rejected_rate": None}).rejects
    assert ["list them in input.label_names" in each["reason"] for each in rejects] == [True] * 3
