"""`run(config, data=...)`, and what a notebook shows."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from malmoi.pipeline import Dataset, load_config, run
from malmoi.pipeline.dataset.diffing import diff
from malmoi.transforms.errors import UserError
from support import build

COLUMNS = {"review": ["비가 온다", None, "눈이 온다"], "mood": ["b", "a", None]}
INPUT = {"text": "review", "label": "mood"}


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame(COLUMNS | {"mixed": [1, "a", None]}, index=[7, 3, 5]),
        pd.DataFrame(COLUMNS).astype("category"),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
        pa.record_batch(COLUMNS),
        datasets.Dataset.from_dict(COLUMNS),
        {"train": pa.table(COLUMNS).to_pylist()},
    ],
    ids=lambda data: f"{type(data).__module__}.{type(data).__name__}",
)
def test_a_table_gives_the_bytes_of_its_file(tmp_path, data):
    built = build(
        tmp_path,
        {"a.txt": "review;mood\n비가 온다;b\n;a\n눈이 온다;\n"},
        input=INPUT | {"format": "csv", "delimiter": ";"},
    )
    result = run(load_config(tmp_path / "config.yaml"), data=data)
    assert Dataset.open(result.path).table().equals(Dataset.open(built.path).table())
    assert not list(tmp_path.glob("datasets/.malmoi/work/*"))


def test_lists_splits_and_reruns(tmp_path):
    config = {"input": {"splits": {"validation": 0.5}}, "output": {"path": tmp_path}}
    texts = [f"글 {number}" for number in range(40)]
    first = run(config, data={"train": texts, "test": pd.Series(["글 1"])})
    assert run(config, data={"train": np.array(texts), "test": pd.Series(["글 1"])}).reused
    rows = {split: counts.rows for split, counts in first.manifest.splits.items()}
    assert (rows["train"] + rows["validation"], rows["test"]) == (39, 1)  # train loses what test has
    other = run(config, data={"train": texts[1:], "test": ("글",)})
    assert diff(Dataset.open(first.path), Dataset.open(other.path))["settings"] == {}
    for shown in (repr(first), repr(Dataset.open(first.path))):
        assert "test: 1 rows" in shown and len(shown) < 600


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a.txt", "input.paths"),
        (COLUMNS, "keys are splits"),
        ([], "no records"),
        (pa.table(COLUMNS), "no column 'text'"),
        (None, "no input"),
    ],
)
def test_data_of_another_shape_is_refused(tmp_path, data, message):
    with pytest.raises(UserError, match=message):
        run({"output": {"path": tmp_path}}, data=data)


def test_encode_points_a_list_of_sentences_to_encode_batch(tmp_path):
    encoder = Dataset.open(build(tmp_path, {"a.txt": "비가 온다"}).path).encoder()
    with pytest.raises(UserError, match="encode_batch"):
        encoder.encode(["비가 온다", "눈이 온다"])
