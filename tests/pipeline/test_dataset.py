import json
import shutil
import unicodedata

import numpy as np
import pytest

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import UserError
from support import MBERT, RAGGED, build, hub

TEXTS = [
    "비가 그치면 산책을 나가자.",
    "The river froze early this year, didn't it?",
    unicodedata.normalize("NFD", "강물이 일찍 얼었다"),
    "",
    "ㅋㅋ 산책 [PAD] 😀 비가 비가 온다 " * 4,
]
PAIRS = ["우산을 챙기자", "It did.", "겨울이 왔다 " * 9, "빈 질문", "끝"]
KINDS = ["word", "morph", "syllable", "jaso", "wordpiece", "pretrained"]
TASKS = {
    "single": {"sequence": {"max_length": 12, "padding": "pre"}},
    "pair": {"input": {"text_pair": "pair"}, "sequence": {"max_length": "p60"}},
    "window": {"sequence": {"max_length": 10, "overflow": "window", "stride": 3}},
    "pack": {"sequence": {"max_length": 16, "overflow": "pack"}},
    "squad": {"input": {"format": "squad"}, "sequence": {"max_length": 24}},
}


def tokenizer(kind):
    return {"kind": kind} | ({"source": hub(MBERT)} if kind == "pretrained" else {})


def rows_file(**extra):
    rows = [{"text": a, "pair": b, "question": a, "context": b, **extra} for a, b in zip(TEXTS, PAIRS, strict=True)]
    return {"in.jsonl": "\n".join(map(json.dumps, rows))}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_encoder_gives_the_datasets_own_rows_after_a_move(kind, task, tmp_path):
    settings = {"tokenizer": tokenizer(kind), "output": {"tokens": True, "offsets": True}, **TASKS[task]}
    built = build(tmp_path / "run", rows_file(), workers=1, clean={"lowercase": True}, **settings)
    stored = built.table().to_pydict()
    shutil.move(built.path, tmp_path / "moved")
    shutil.rmtree(tmp_path / "run")

    encoded = (
        Dataset.open(tmp_path / "moved").encoder().encode_batch(TEXTS, PAIRS if task in ("pair", "squad") else None)
    )
    assert set(stored) - set(encoded) <= {"start_positions", "end_positions", "example_id"}
    assert encoded == {name: stored[name] for name in encoded}


@pytest.mark.parametrize("kind", KINDS)
def test_decoding_gives_the_text_back(kind, tmp_path):
    text = "닭을 삶고 ㅋ water"
    built = build(tmp_path, {"in.txt": text}, workers=1, tokenizer=tokenizer(kind), sequence={"max_length": 40})
    encoder = Dataset.open(built.path).encoder()
    expected = text.replace("ㅋ", "[UNK]") if "[UNK]" in encoder.tokenize(text) else text
    assert encoder.decode(encoder.encode(text)["input_ids"]) == expected


def test_one_text(tmp_path):
    encoder = Dataset.open(build(tmp_path, {"in.txt": "해 달 달"}, sequence={"max_length": 3}).path).encoder()
    assert encoder.tokenize("해  별") == ["해", "별"]
    assert encoder.encode("해 별") == {"input_ids": [3, 1, 0], "attention_mask": [1, 1, 0]}
    assert encoder.encode(["달", "해 달"])["input_ids"] == [2, 1, 0]
    assert encoder.one_hot("해").tolist() == [[0, 0, 0, 1], [1, 0, 0, 0], [1, 0, 0, 0]]
    assert encoder.encode_batch([]) == {"input_ids": [], "attention_mask": []}
    for mistake in (
        lambda: encoder.encode("해", "달"),
        lambda: encoder.decode([4]),
        lambda: encoder.encode_batch("해"),
    ):
        with pytest.raises(UserError):
            mistake()


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    rows = "".join(f"w{number} x\t{number if number % 5 else ''}\n" for number in range(103))
    return build(
        tmp_path_factory.mktemp("numbered"),
        {"in.tsv": "text\tlabel\n" + rows},
        input={"label": "label"},
        sequence={"max_length": 3},
        output={"num_shards": 4, "offsets": True, "tokens": True, "formats": ["parquet", "tfrecord"]},
    )


@pytest.mark.parametrize("world_size", [1, 3, 40])
def test_ranks_share_the_rows_evenly_and_in_order(numbered, world_size):
    dataset = Dataset.open(numbered.path.parent)
    shares = [list(dataset.batches("train", 10, rank=rank, world_size=world_size)) for rank in range(world_size)]
    assert [row for share in shares for batch in share for row in batch.to_pylist()] == numbered.table().to_pylist()
    assert np.ptp([sum(map(len, share)) for share in shares]) <= 1
    assert all(len(batch) == 10 for share in shares for batch in share[:-1])


@pytest.mark.parametrize(("size", "world_size"), [(1, 7), (10, 200)])
def test_a_rank_that_would_be_a_batch_short_repeats_a_row(numbered, size, world_size):
    dataset = Dataset.open(numbered.path.parent)
    shares = [list(dataset.batches("train", size, rank=rank, world_size=world_size)) for rank in range(world_size)]
    assert len(set(map(len, shares))) == 1
    seen = {str(row) for share in shares for batch in share for row in batch.to_pylist()}
    assert seen == set(map(str, numbered.table().to_pylist()))
    assert dataset.table().to_pylist() == numbered.table().to_pylist()


def test_numpy_batches_and_the_feature_spec_agree(numbered):
    import tensorflow as tf

    dataset = Dataset.open(numbered.path)
    (arrays,) = dataset.batches(batch_size=200, format="numpy")
    (records,) = tf.data.TFRecordDataset(dataset.files(format="tfrecord")).batch(200)
    parsed = tf.io.parse_example(records, dataset.feature_spec())
    assert arrays["offset_mapping"].shape == (103, 3, 2)
    assert arrays["labels"][:3].tolist() == [-1, 1, 2]
    assert arrays.pop("tokens").tolist() == [[token.decode() for token in row] for row in parsed.pop("tokens").numpy()]
    assert {name: each.tolist() for name, each in arrays.items()} == {n: t.numpy().tolist() for n, t in parsed.items()}


def test_ragged_rows(tmp_path):
    dataset = Dataset.open(build(tmp_path, {"in.txt": "가 나\n가"}, sequence=RAGGED).path)
    (batch,) = dataset.batches(format="numpy", columns=["input_ids"])
    assert [row.tolist() for row in batch["input_ids"]] == [[2, 3], [2]]
    with pytest.raises(UserError, match="no split test"):
        dataset.table("test")
