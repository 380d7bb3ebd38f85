import random

import numpy as np
import pyarrow as pa
import pytest

from malmoi.transforms.core.arrays import partition_of
from malmoi.transforms.core.strings import (
    code_points,
    dictionary_encode,
    from_code_points,
    from_utf8,
    hash_tokens,
    rewrite,
    utf8,
)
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


@pytest.mark.parametrize("count", [0, 100, 60_000, 200_000])
@pytest.mark.parametrize("letters", ["ab\0", "a\0\x0f\x10", "가나다라마바사아자차카타파하a😀"])
def test_distinct_tokens_are_numbered_in_the_order_first_seen(letters, count):
    rng = random.Random(count)
    longest = 20 if letters.isascii() else 7
    words = ["".join(rng.choices(letters, k=rng.randint(0, longest))) for _ in range(30_000)]
    words += [word + rng.choice(letters) for word in words]
    tokens = rng.choices(words, k=count)
    indices, distinct = dictionary_encode(pa.array(["앞", *tokens, "뒤"])[1:-1])
    assert distinct.to_pylist() == list(dict.fromkeys(tokens))
    assert distinct.take(indices).to_pylist() == tokens
