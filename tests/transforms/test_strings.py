import numpy as np
import pyarrow as pa
import pytest

from malmoi.transforms.batches.arrays import partition_of
from malmoi.transforms.batches.strings import code_points, from_code_points, from_utf8, hash_tokens, rewrite, utf8
from texts import random_texts


@pytest.mark.parametrize("texts", [[], [""], random_texts(1)])
def test_a_slice_comes_back_from_bytes_and_from_code_points(texts):
    strings = pa.array(["앞", *texts, "뒤"])[1:-1]
    assert from_utf8(*utf8(strings)).to_pylist() == texts
    assert from_code_points(*code_points(strings)).to_pylist() == texts
    assert code_points(strings)[1].tolist() == [ord(character) for text in texts for character in text]


def test_rewrite_changes_only_the_given_rows():
    assert rewrite(pa.array(list("abcd"))[1:], np.array([0, 2]), str.upper).to_pylist() == ["B", "c", "D"]


def test_a_hash_depends_on_the_token_alone():
    tokens = random_texts(2, 100)
    assert hash_tokens(pa.array(tokens)).tolist() == [hash_tokens(pa.array([token]))[0] for token in tokens]


def test_like_tokens_spread_evenly():
    tokens = pa.array([f"제{number}장" for number in range(16_000)])
    assert np.bincount(partition_of(hash_tokens(tokens), 16)).max() < 1150
