"""Planning and writing shards, and reading them with TensorFlow and Hugging Face datasets."""

import datetime
import decimal
import hashlib
import uuid
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from malmoi.transforms.core import Batch
from malmoi.transforms.core.arrays import SPAN
from malmoi.transforms.core.columns import shard_columns
from malmoi.transforms.sequences.padding import Padding
from malmoi.transforms.sequences.settings import SequenceSettings
from malmoi.transforms.sinks.shards import plan_shards, write_shard
from malmoi.transforms.sinks.sink import OutputSettings
from malmoi.transforms.sinks.spool import spool_rows

BOTH = ["parquet", "tfrecord"]
IDS = pa.list_(pa.int32())


def write(folder, batches, padding=None, splits=(), ordered=True, **output):
    settings = OutputSettings(**output)
    batches = [Batch(batch, order=order * ordered) for order, batch in enumerate(batches)]
    spooled = [file for batch in reversed(batches) for file in spool_rows(batch, str(folder / "spool"))]
    return [
        write_shard(plan, str(folder), settings, shard_columns(), padding)
        for plan in plan_shards(spooled, settings, splits, padding, 0, padding.embedding_size if padding else 0)
    ]


def read(folder, split="train"):
    return pa.concat_tables(map(pq.read_table, sorted(folder.glob(f"parquet/{split}-*"))))


def numbered(count, split="train"):
    ids = pa.array([[row] * (row % 5) for row in range(count)], IDS)
    return pa.record_batch({"input_ids": ids, "line": np.arange(count), "_split": pa.repeat(split, count)})


@pytest.mark.parametrize("seed", range(12))
def test_shards_are_exact_even_and_blind_to_batching(tmp_path, seed):
    random = np.random.default_rng(seed)
    count, shards = int(random.choice([0, 1, 3, 50, 20_000])), int(random.integers(1, 8))
    rows, edges = numbered(count), [0, *sorted(random.integers(0, count + 1, 6).tolist()), count]
    written = write(
        tmp_path / "a", [rows[start:stop] for start, stop in pairwise(edges)], num_shards=shards, formats=BOTH
    )

    assert written == write(tmp_path / "b", [rows], num_shards=shards, formats=BOTH)
    assert len(written) == shards and np.ptp([shard.rows for shard in written]) <= 1
    assert read(tmp_path / "a").to_pydict() == rows.drop_columns("_split").to_pydict()
    for file in (file for shard in written for file in shard.files):
        data = (tmp_path / "a" / file.path).read_bytes()
        assert (file.bytes, file.sha256) == (len(data), hashlib.sha256(data).hexdigest())


def test_batches_without_an_order_give_the_same_bytes_every_time(tmp_path):
    batches = [numbered(40)[start : start + 4] for start in range(0, 40, 4)]
    assert write(tmp_path / "a", batches, ordered=False) == write(tmp_path / "b", batches[::-1], ordered=False)


@pytest.mark.parametrize("count", [0, 3])
def test_an_empty_batch_invents_no_split_and_a_named_split_is_never_missing(tmp_path, count):
    shards = write(tmp_path, [numbered(0), numbered(count, "test")], splits=["dev", "test"])
    assert [(shard.split, shard.rows) for shard in shards] == [("dev", 0), ("test", count)]
    assert read(tmp_path, "dev").schema == read(tmp_path, "test").schema


@pytest.fixture(scope="module")
def every_type(tmp_path_factory):
    columns = {
        "input_ids": pa.array([[1, 127, 128], [], [2**31 - 1, 16_384], [5] * 300], IDS),
        "offset_mapping": pa.array([[(0, 1)] * 3, [], [(2, 300)] * 2, [(7, 8)] * 300], pa.list_(SPAN)),
        "tokens": [["말", "", "a\0b"], [], ["🙂", "가" * 200], ["x"] * 300],
        "labels": [2, None, -(2**63), 2**63 - 1],
        "keep:score": pa.array([0.1, -2.5, None, float("inf")], pa.float32()),
        "keep:제목": ["서울", None, "", "글" * 9000],
        "keep:flag": [True, False, None, True],
        "keep:small": pa.array([[-100, 100] * 300, [], None, [0]], pa.list_(pa.int8())),
        "keep:blob": pa.array([b"\xff\x00", b"", None, b"a"], pa.large_binary()),
        "keep:nothing": pa.nulls(4),
        "keep:answers": [{"text": ["a", "나"], "start": [1, 500]}, {"text": [], "start": []}, None, {"text": [None]}],
        "keep:people": [[{"age": 3}, {"age": 4}], [], [None], None],
        "keep:meta": [{"year": 1999}, {"year": None}, None, {"year": -1}],
    }
    rows = pa.concat_batches([pa.record_batch(columns)] * 5)
    folder = tmp_path_factory.mktemp("every_type")
    padding = Padding(SequenceSettings(max_length=4, pad_value=-100), -100, embedding_size=3)
    write(folder / "padded", [rows[:7], rows[7:]], padding, formats=BOTH, num_shards=3, one_hot=True)
    write(folder / "ragged", [rows[:7], rows[7:]], formats=BOTH, num_shards=23)
    return folder


def leaves(value, path=()):
    if isinstance(value, list):
        return [leaf for each in value for leaf in leaves(each, path)]
    if isinstance(value, dict):
        return leaves(value[path[0]], path[1:])
    return [] if value is None else [value.encode() if isinstance(value, str) else value]


def tf_records(folder):
    import tensorflow as tf

    return tf.data.TFRecordDataset(sorted(map(str, folder.glob("tfrecord/*"))))


@pytest.mark.parametrize("shape", ["padded", "ragged"])
def test_tensorflow_parses_what_parquet_holds(every_type, shape):
    import tensorflow as tf

    integers = ["input_ids", "offset_mapping", "labels", "flag", "small", "answers.start", "people.age", "meta.year"]
    types = dict.fromkeys(integers + ["attention_mask", "one_hot"] * (shape == "padded"), tf.int64)
    types |= dict.fromkeys(["tokens", "제목", "blob", "nothing", "answers.text"], tf.string) | {"score": tf.float32}
    records, rows = tf_records(every_type / shape), read(every_type / shape).to_pylist()

    parsed = tf.io.parse_example(next(iter(records.batch(99))), {k: tf.io.RaggedFeature(t) for k, t in types.items()})
    for name in types:
        assert parsed[name].to_list() == [leaves(row, name.split(".")) for row in rows], name
    assert [set(tf.train.Example.FromString(each.numpy()).features.feature) for each in records] == [set(types)] * 20


def test_tensorflow_reads_fixed_shapes_and_fills_in_a_missing_label(every_type):
    import tensorflow as tf

    features = {
        "input_ids": tf.io.FixedLenFeature([4], tf.int64),
        "offset_mapping": tf.io.FixedLenFeature([4, 2], tf.int64),
        "one_hot": tf.io.FixedLenFeature([4, 3], tf.int64),
        "labels": tf.io.FixedLenFeature([], tf.int64, default_value=-1),
        "score": tf.io.FixedLenFeature([], tf.float32, default_value=-1),
    }
    records = tf_records(every_type / "padded").map(lambda record: tf.io.parse_single_example(record, features))
    parsed, table = next(iter(records.batch(99))), read(every_type / "padded")
    for name in features:
        assert parsed[name].numpy().tolist() == [-1 if row is None else row for row in table[name].to_pylist()]


def test_types_that_an_example_lacks_are_written_as_bytes_or_numbers(tmp_path):
    import tensorflow as tf

    columns = {
        "input_ids": [[1]],
        "day": [datetime.date(2020, 1, 2)],
        "price": [decimal.Decimal("1.50")],
        "code": pa.array([7]).dictionary_encode(),
        "uuid": pa.array([uuid.UUID(int=255).bytes], pa.uuid()),
        "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
    }
    write(tmp_path, [pa.record_batch(columns)], formats=BOTH)
    features = tf.train.Example.FromString(next(iter(tf_records(tmp_path))).numpy()).features.feature
    assert {name: [*each.bytes_list.value, *each.int64_list.value] for name, each in features.items()} == {
        "input_ids": [1],
        "day": [b"2020-01-02"],
        "price": [b"1.50"],
        "code": [7],
        "uuid": [b"\0" * 15 + b"\xff"],
        "map.key": [b"a"],
        "map.value": [1],
    }


@pytest.mark.parametrize("shape", ["padded", "ragged"])
def test_hugging_face_datasets_loads_the_parquet(every_type, tmp_path, shape):
    import datasets

    files = sorted(map(str, (every_type / shape).glob("parquet/*")))
    loaded = datasets.load_dataset("parquet", data_files=files, split="train", cache_dir=str(tmp_path))
    assert loaded.to_list() == read(every_type / shape).to_pylist()
