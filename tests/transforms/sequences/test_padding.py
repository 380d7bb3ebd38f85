from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from malmoi.transforms.core.columns import shard_columns
from malmoi.transforms.errors import UserError
from malmoi.transforms.sequences.padding import Padding, add_one_hot, pad
from malmoi.transforms.sequences.settings import SequenceSettings
from malmoi.transforms.tasks.question_answering import QuestionAnswering
from malmoi.transforms.vocabulary.vocabulary import SpecialTokens, Vocabulary

VOCABULARY = Vocabulary(pa.array(["<pad>", "[UNK]", "가", "b"]), np.zeros(4, np.int64), SpecialTokens())


def padded(columns, one_hot=False, **settings):
    batch, padding = pa.record_batch(columns), Padding.of(SequenceSettings(**settings), VOCABULARY)
    rows = pad(batch, padding, shard_columns(QuestionAnswering.columns))
    return (add_one_hot(rows, padding.embedding_size) if one_hot else rows).to_pydict()


@pytest.mark.parametrize(("padding", "truncating"), list(product(["post", "pre", "none"], ["post", "pre"])))
def test_every_column_is_cut_and_filled_alike(padding, truncating):
    random = np.random.default_rng(0)
    rows = [random.integers(1, 99, size).tolist() for size in random.integers(0, 12, 50)]
    columns = {
        "input_ids": pa.array(rows),
        "tokens": pa.array([list(map(str, row)) for row in rows]),
        "sequence_ids": pa.array(rows),
        "offset_mapping": pa.array([[[n, n + 1] for n in row] for row in rows], pa.list_(pa.list_(pa.int32(), 2))),
    }
    sliced = {name: column[3:] for name, column in columns.items()}
    result = padded(sliced, max_length=6, padding=padding, truncating=truncating, pad_value=-100)

    def by_hand(row, pad_value):
        kept = row[:6] if truncating == "post" else row[-6:]
        fill = [pad_value] * (6 - len(kept))
        return {"post": kept + fill, "pre": fill + kept, "none": kept}[padding]

    for name, pad_value in {"input_ids": -100, "tokens": "<pad>", "sequence_ids": -1, "offset_mapping": [0, 0]}.items():
        assert result[name] == [by_hand(row, pad_value) for row in sliced[name].to_pylist()]
    assert result["attention_mask"] == [by_hand([1] * len(row), 0) for row in rows[3:]]


def test_answer_positions_move_with_front_padding():
    columns = {"input_ids": [[2, 3], [2, 3, 3]], "start_positions": [0, 1], "end_positions": [0, 2]}
    result = padded(columns, max_length=4, padding="pre")
    assert (result["start_positions"], result["end_positions"]) == ([2, 2], [2, 3])


@pytest.mark.parametrize(
    ("pad_value", "vectors"),
    [
        (None, [[0, 0, 1, 0], [1, 0, 0, 0]]),
        (-1, [[0, 0, 1, 0], [0, 0, 0, 0]]),
        ("after_vocabulary", [[0, 0, 1, 0, 0], [0, 0, 0, 0, 1]]),
    ],
)
def test_one_hot_has_space_for_the_pad_value(pad_value, vectors):
    assert padded({"input_ids": [[2]]}, one_hot=True, max_length=2, pad_value=pad_value)["one_hot"] == [vectors]


def test_a_real_tokens_id_cannot_pad():
    with pytest.raises(UserError, match="'가'"):
        padded({"input_ids": [[2]]}, pad_value=2)


@pytest.mark.parametrize(
    ("columns", "overflow"),
    [
        ({"input_ids": [[2]], "pair_input_ids": [[3]]}, "truncate"),
        ({"input_ids": [[2, 3, 3]]}, "window"),
        ({"input_ids": [[2, 3, 3]]}, "pack"),
    ],
)
def test_rows_that_were_never_arranged_lose_nothing_in_silence(columns, overflow):
    with pytest.raises(UserError, match="put Arrange"):
        padded(columns, max_length=2, overflow=overflow)
