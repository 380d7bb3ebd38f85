"""Shuffling, deduplication and shards, through the whole job."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from malmoi.transforms.core import Batch
from malmoi.transforms.errors import UserError
from malmoi.transforms.sinks.shuffling import draw_places, sort_by_place
from support import build

WINDOWS = {"max_length": 4, "overflow": "window", "stride": 1}


def lines(count, seed=0):
    draw = random.Random(seed)
    return "".join(" ".join(f"w{draw.randrange(99)}" for _ in range(draw.randint(1, 9))) + "\n" for _ in range(count))


@pytest.mark.parametrize("sequence", [WINDOWS, {"max_length": 4, "overflow": "pack"}], ids=["window", "pack"])
def test_a_shuffle_is_a_permutation_and_the_same_on_any_worker_count(tmp_path, sequence):
    def run(name, workers, **output):
        files = {"a.txt": lines(300), "b.txt": lines(200, 1)}
        config = {"input": {"splits": {"train": list(files), "test": 0.2}}, "sequence": sequence}
        return build(tmp_path / name, files, workers=workers, output={"num_shards": 3, **output}, **config)

    plain, one, two = run("plain", 1), run("one", 1, shuffle_seed=0), run("two", 2, shuffle_seed=0)
    assert one.digests() == two.digests()
    for split in ("train", "test"):
        before, after = plain.table(split).to_pylist(), one.table(split).to_pylist()
        assert after != before and sorted(after, key=str) == sorted(before, key=str)


def shuffled(seed, partitions):
    """Rows 0 to 3,999, four windows a record."""
    rows = Batch(
        pa.record_batch({"row": np.arange(4000), "_record": np.arange(4000) // 4, "_window": np.arange(4000) % 4})
    )
    placed = draw_places(rows, seed, partitions)
    parts = [placed.filter(placed["_partition"].to_numpy() == index) for index in range(partitions)]
    return np.concatenate([sort_by_place(index, [part])["row"].to_numpy() for index, part in enumerate(parts)])


@pytest.mark.parametrize("seed", [0, 1, 2**64 - 2])
def test_the_seed_alone_decides_an_order_that_looks_random(seed):
    order = shuffled(seed, 1)
    assert order.tolist() == shuffled(seed, 7).tolist()
    assert abs(np.corrcoef([order, np.arange(4000), shuffled(seed + 1, 1)])[0, 1:]).max() < 0.06
    assert (np.diff(order // 4) == 0).sum() < 15


@pytest.mark.parametrize(
    ("deduplicate", "train", "test", "in_train"),
    [(False, [1, 2, 3, 4, 1, 2], [1, 2, 3, 4], 3), (True, [1, 2, 4, 2], [1, 3, 4], 2)],
)
def test_duplicates_go_within_a_split_and_are_counted_across(tmp_path, deduplicate, train, test, in_train):
    built = build(
        tmp_path,
        {"a.txt": "x\ny\nX\nz\n", "b.txt": "x\ny y\n", "test.txt": "y\ny\nnew\nZ\n"},
        input={"splits": {"train": ["a.txt", "b.txt"], "test": "test.txt"}},
        clean={"lowercase": True, "deduplicate": deduplicate, "drop_leaks": False},
        output={"provenance": True},
    )
    assert (built.column("line"), built.column("line", "test")) == (train, test)
    assert built.counts()["records_filtered"] == 6 - len(train)
    assert built.counts("test")["records_in_train"] == in_train
    assert built.vocabulary[2] == ("y" if deduplicate else "x")  # what was dropped is not counted


def test_num_shards_is_exact_and_even_however_uneven_the_files(tmp_path):
    import datasets

    built = build(
        tmp_path,
        {"a.txt": lines(1000), "b.txt": lines(3, 1), "test.txt": lines(2, 2)},
        input={"splits": {"train": ["a.txt", "b.txt"], "test": "test.txt"}},
        clean={"drop_leaks": False},
        output={"num_shards": 5, "formats": ["parquet", "tfrecord"]},
    )
    names = [f"{split}-{index:05}-of-00005" for split in ("test", "train") for index in range(5)]
    assert sorted(file.stem for file in built.path.glob("tfrecord/*")) == names
    sizes = [pq.read_metadata(built.path / f"parquet/{name}.parquet").num_rows for name in names]
    assert sorted(sizes) == [0, 0, 0, 1, 1, 200, 200, 201, 201, 201]
    loaded = datasets.load_dataset("parquet", data_dir=str(built.path / "parquet"), cache_dir=str(tmp_path / "cache"))
    assert {split: rows.to_list() for split, rows in loaded.items()} == {
        split: built.table(split).to_pylist() for split in ("train", "test")
    }


def test_too_large_a_one_hot_is_refused_with_its_size(tmp_path):
    files = {"a.txt": "".join(f"w{number}\n" for number in range(4094))}
    with pytest.raises(UserError, match=r"2\.0 GiB \(524,032 positions by 4,096 ids\)"):
        build(tmp_path, files, output={"one_hot": True})
    assert not list(tmp_path.rglob("manifest.json"))
