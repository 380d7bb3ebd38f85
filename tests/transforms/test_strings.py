import random

import numpy as np
import pyarrow as pa
import pytest

from malmoi.transforms.core.arrays import distinct_indices, from_mask, partition_of, to_mask
from malmoi.transforms.core.strings import (
    code_points,
    dictionary_encode,
    dictionary_encode_slices,
    find_bytes,
    from_code_points,
    from_utf8,
    hash_tokens,
    rewrite,
    rows_with,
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


@pytest.mark.parametrize("start", ["", "가", "가나다라", "가나다라마", "가나다라마바"])
def test_words_that_differ_only_around_the_end_of_a_key_stay_apart(start):
    rng = random.Random(0)
    tokens = [start + "".join(rng.choices("ab\0", k=rng.randint(1, 6))) for _ in range(20_000)]
    tokens += [f"낱말{number}" for number in range(50_000)]
    rng.shuffle(tokens)
    sizes = np.array([len(token.encode()) for token in tokens])
    stops, data = np.cumsum(sizes + 1) - 1, np.frombuffer(" ".join(tokens).encode(), np.uint8)
    indices, distinct = dictionary_encode_slices(data, stops - sizes, stops)
    assert distinct.to_pylist() == list(dict.fromkeys(tokens))
    assert distinct.take(indices).to_pylist() == tokens


def test_rows_with_finds_what_in_finds():
    texts, sequences = random_texts(2), ["가".encode(), "가".encode()[:2], b"a", "😀".encode(), b"\xe1"]
    for count in range(len(sequences) + 1):
        expected = [row for row, text in enumerate(texts) if any(each in text.encode() for each in sequences[:count])]
        assert rows_with(pa.array(["가", *texts])[1:], sequences[:count]).tolist() == expected
    assert not len(rows_with(pa.array(["a"]), [b"abc"]))


def test_a_slice_of_a_mask_gives_its_positions_back():
    draw = np.random.default_rng(0)
    for size in range(40):
        mask = draw.random(size) < 0.3
        start, stop = sorted(draw.integers(0, size + 1, 2))
        assert to_mask(np.flatnonzero(mask), size).to_pylist() == mask.tolist()
        assert from_mask(pa.array(mask)[start:stop]).tolist() == np.flatnonzero(mask[start:stop]).tolist()


@pytest.mark.parametrize(("count", "most"), [(0, 1), (10, 5), (200_000, 300), (200_000, 100_000)])
def test_distinct_indices_are_numpys(count, most):
    values = np.random.default_rng(0).integers(0, most, count, np.int32)
    assert all(map(np.array_equal, distinct_indices(values), np.unique(values, return_inverse=True)))


@pytest.mark.parametrize("seed", range(5))
def test_sequences_are_found_across_the_edges_of_blocks(seed, monkeypatch):
    monkeypatch.setattr("malmoi.transforms.core.strings._BYTES_A_BLOCK", 7)
    draw = random.Random(seed)
    for _ in range(100):
        data = bytes(draw.choices(b"abc", k=draw.randrange(40)))
        sought = [bytes(draw.choices(b"abc", k=draw.randint(1, 9))) for _ in range(draw.randrange(4))]
        wanted = [start for start in range(len(data)) if data.startswith(tuple(sought), start)]
        assert find_bytes(np.frombuffer(data, np.uint8), sought).tolist() == wanted
