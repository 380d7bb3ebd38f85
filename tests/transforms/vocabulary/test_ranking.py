import random
import zlib
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from malmoi.transforms import Vocabulary, VocabularySettings
from malmoi.transforms.core import Batch
from malmoi.transforms.errors import UserError
from malmoi.transforms.tokenizers.encode import encode
from malmoi.transforms.vocabulary import counting
from malmoi.transforms.vocabulary.ranking import build_vocabulary
from malmoi.transforms.vocabulary.rules import VocabularyRules
from support import build, shared
from texts import fit, kowiki, tokenized

WORDS = [
    *"abcdefghijklmnop가나다라마바사",
    "[PAD]",
    "[UNK]",
    "[SEP]",
    "a-long-word-0-with-one-end",
    "a-long-word-1-with-one-end",
]


def ids_of(text, vocabulary):
    return encode(tokenized([text]), vocabulary)["input_ids"][0].as_py()


@pytest.mark.parametrize("seed", range(60))
def test_vocabulary_and_ids_equal_plain_python(seed, monkeypatch):
    monkeypatch.setattr(counting, "_ROWS_MERGED_AT_ONCE", 0)
    rng = random.Random(seed)
    sides = ["", "pair_"][: rng.randint(1, 2)]
    oov = rng.choice(["first", "last", "drop"])
    specials, buckets = oov == "first" and rng.random() < 0.5, 0 if oov == "drop" else rng.choice([0, 3])
    max_size, min_frequency = rng.choice([None, 9, 15, 100]), rng.choice([1, 2, 3])
    rows = [
        {"_split": rng.choice(["train", "train", "test"])}
        | {side + "text": " ".join(rng.choices(WORDS, k=rng.randrange(5))) for side in sides}
        for _ in range(rng.randint(1, 40))
    ]

    head = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"][: 5 if specials else 2 if oov == "first" else 1]
    tail = [f"[UNK] {bucket}" for bucket in range(buckets)] or ["[UNK]"] * (oov == "last")
    fitted = [row for row in rows if row["_split"] == "train"]
    counts = Counter(word for row in fitted for side in sides for word in row[side + "text"].split())
    reserved = head + ["[UNK]"] * (oov != "drop")
    words = [word for word, count in counts.most_common() if count >= min_frequency and word not in reserved]
    words = words[: max_size and max_size - len(head) - len(tail)]
    tokens = head + words + tail

    def look_up(word):
        if word in words:
            return [tokens.index(word)]
        if buckets:
            return [len(head) + len(words) + zlib.crc32(word.encode()) % buckets]
        return [] if oov == "drop" else [tokens.index("[UNK]")]

    starts = range(0, len(rows), 7)
    batches = [tokenized(Batch(pa.RecordBatch.from_pylist(rows[at : at + 7]), order=at)) for at in starts]
    settings = {"oov": oov, "oov_buckets": buckets, "max_size": max_size, "min_frequency": min_frequency}
    built = fit(rng.sample(batches, len(batches)), special_tokens=specials, partitions=rng.randint(1, 5), **settings)
    vocabulary = Vocabulary.from_parquet(built.to_parquet())
    assert vocabulary.tokens.to_pylist() == tokens
    assert vocabulary.counts.tolist() == [counts[token] * (token in words) for token in tokens]
    for side in sides:
        ids = [row for batch in batches for row in encode(batch, vocabulary)[side + "input_ids"].to_pylist()]
        assert ids == [[index for word in row[side + "text"].split() for index in look_up(word)] for row in rows]


def test_buckets_never_change():
    vocabulary = fit([tokenized(["a"])], oov="last", oov_buckets=1000)
    assert ids_of("123456789 a", vocabulary) == [2 + 0xCBF43926 % 1000, 1]  # CRC-32's check value


def test_tokens_and_unknown_ones_are_counted():
    counts = encode(tokenized(["a b [PAD]", "a"]), fit([tokenized(["a"])], oov="drop")).stats.counts["train"]
    assert (counts["tokens"], counts["oov_tokens"]) == (4, 2)


def test_extending_keeps_old_ids():
    parent = fit([tokenized(["a b a"])], oov="last", oov_buckets=1)
    more = [tokenized(["[UNK] [UNK] [UNK] c d d b e"])]
    child = fit(more, parent=parent, extend="latest", max_new_tokens=2)
    assert child.tokens.to_pylist() == ["[PAD]", "a", "b", "[UNK] 0", "d", "c"]
    assert ids_of("a c e", child) == [1, 5, 3]
    assert len(fit(more, parent=parent, extend="latest", max_size=4)) == 4


def test_nothing_counted_leaves_the_reserved_tokens():
    assert build_vocabulary([], VocabularyRules(VocabularySettings())).tokens.to_pylist() == ["[PAD]", "[UNK]"]
    assert len(fit([], {"kind": "wordpiece"})) == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"special_tokens": True, "max_size": 5}, "5 are reserved"),
        ({"special_tokens": True, "oov": "last"}, "remove vocabulary.oov"),
        ({"tokenizer": {"kind": "wordpiece"}, "oov_buckets": 4}, "remove vocabulary.oov_buckets"),
    ],
)
def test_settings_that_leave_no_sound_layout_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        fit([tokenized(["a"])], **settings)


@pytest.mark.engines
def test_every_id_of_wikipedia_equals_keras(tmp_path):
    from keras.src.legacy.preprocessing.text import Tokenizer
    from keras.utils import pad_sequences

    paths = str(shared("corpora/kowiki") / "part-*")
    built = build(tmp_path, input={"paths": paths}, clean={"normalize": "none"}, sequence={"max_length": 128})
    lines = [line for part in range(8) for line in kowiki(part)]
    keras = Tokenizer(num_words=50_000, oov_token="[UNK]", lower=False, analyzer=str.split)
    keras.fit_on_texts(lines)
    assert built.vocabulary == ["[PAD]", *(keras.index_word[index] for index in range(1, 50_000))]
    expected = pad_sequences(keras.texts_to_sequences(lines), maxlen=128, padding="post", truncating="post")
    ids = built.table()["input_ids"].combine_chunks().flatten().to_numpy()
    assert np.array_equal(ids.reshape(-1, 128), expected)
