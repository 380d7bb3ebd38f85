import pytest

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import UserError
from support import RAGGED, ROOT, build
from texts import random_texts

SAMPLE = (ROOT / "run_configs/sample/korean.txt").read_text("utf-8")
CLEANING = {"strip_html": True, "mask": "phone", "replace": [["ㅋ+", "ㅋ"]]}


@pytest.mark.parametrize(
    "config",
    [
        {"clean": {"normalize": "NFKC", "lowercase": True}, "vocabulary": {"oov": "drop"}},
        {"sequence": {"max_length": 5, "padding": "pre", "truncating": "pre", "pad_value": -1}},
        {"tokenizer": {"kind": "morph"}, "vocabulary": {"oov_buckets": 3}, "sequence": RAGGED},
        {"tokenizer": {"kind": "wordpiece"}, "sequence": {"max_length": 9}, "output": {"special_tokens_mask": True}},
        {"tokenizer": {"kind": "bpe"}},
        {"clean": CLEANING | {"stopwords": "korean", "strip_punctuation": True}},
        *({"clean": CLEANING, "tokenizer": {"kind": kind}} for kind in ("wordpiece", "bpe", "unigram")),
        {"clean": CLEANING, "tokenizer": {"kind": "wordpiece", "lowercase": True, "strip_accents": True}},
        {"tokenizer": {"kind": "wordpiece", "wordpieces_prefix": "@@", "special_tokens": ["the"], "clean_text": False}},
    ],
)
def test_one_text_gets_the_row_that_it_has_in_a_batch(tmp_path, config):
    encoder = Dataset.open(build(tmp_path, {"a.txt": SAMPLE}, **config).path).encoder()
    texts = ["", "[PAD] [SEP]", "<b>010-1234-5678</b>로 ㅋㅋㅋ", *SAMPLE.split("\n"), *random_texts(3)[:200]]
    texts += ["the theme", "a[PHONE]b [phone] [EMAIL]", "[UNK]", "다" * 100, "다" * 101]
    columns = encoder.encode_batch(texts)
    for index, text in enumerate(texts):
        row = encoder.encode(text)
        assert row == {name: rows[index] for name, rows in columns.items()}
        row["attention_mask"].append(7)  # a caller's change must not reach the next row
    with pytest.raises(UserError, match="valid Unicode"):
        encoder.encode("\ud800")


@pytest.mark.parametrize("rule", ["longest_first", "only_second"])
def test_one_pair_gets_the_row_that_it_has_in_a_batch(tmp_path, rule):
    settings = {
        "input": {"text_pair": "other"},
        "clean": CLEANING,
        "sequence": {"max_length": 16, "pair_truncation": rule},
    }
    encoder = Dataset.open(build(tmp_path, {"a.csv": "text,other\n비가 온다,a b\n"}, **settings).path).encoder()
    texts, pairs = ["", "비가 010-1234-5678", "a b a"] * 40, random_texts(4)[:120]
    columns = encoder.encode_batch(texts, pairs)
    assert list(map(encoder.encode, texts, pairs)) == [
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    ]
    with pytest.raises(UserError, match="give two texts"):
        encoder.encode("비가")


@pytest.mark.parametrize("sequence", [{"overflow": "window", "stride": 2}, {"overflow": "pack", "padding": "pre"}])
def test_one_text_gets_the_windows_or_packed_rows_that_it_has_as_a_batch(tmp_path, sequence):
    built = build(tmp_path, {"a.txt": SAMPLE}, tokenizer={"kind": "bpe"}, sequence=sequence | {"max_length": 8})
    encoder = Dataset.open(built.path).encoder()
    for text in ["", SAMPLE, *SAMPLE.split("\n")[:20] * 2]:
        rows = encoder.encode(text)
        assert rows == encoder.encode_batch([text])
        rows["attention_mask"][0].append(7)
