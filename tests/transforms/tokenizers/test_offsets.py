"""An offset slices the source of its token out of the original text."""

import unicodedata

import hgtk
import pyarrow as pa
import pytest

from malmoi.transforms import CleanSettings
from malmoi.transforms.core import Batch
from malmoi.transforms.tokenizers.encode import encode
from support import MBERT, hub
from texts import fit, random_texts, tokenized

KINDS = ["word", "syllable", "jaso", "morph", "wordpiece", "pretrained"]
CLEANINGS = [
    {"normalize": "none", "lowercase": True},
    {"normalize": "NFC", "strip_punctuation": True},
    {"normalize": "NFKC", "lowercase": True, "sentences": "en"},
    {"normalize": "NFC", "sentences": "ko", "stopwords": ["가", "a", "["]},
]


def located(texts, clean, kind):
    """Each row's original text, tokens and offsets."""
    tokenizer = {"kind": kind} | ({"source": hub(MBERT)} if kind == "pretrained" else {})
    batch = tokenized(Batch(pa.record_batch({"text": texts, "original": texts})), clean, offsets=True, **tokenizer)
    rows = encode(batch, fit([batch], tokenizer), keep_tokens=True).rows.select(["original", "tokens", "offsets"])
    return zip(*rows.to_pydict().values(), strict=True)


@pytest.mark.parametrize("clean", CLEANINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_on_random_unicode(kind, clean):
    settings = CleanSettings(**clean)
    for text, tokens, offsets in located(random_texts(9, 400), clean, kind):
        assert offsets == sorted(offsets, key=lambda span: span[0])
        for token, (start, end) in zip(tokens, offsets, strict=True):
            assert 0 <= start < end <= len(text)
            source = settings.cleaner.normalization.normalize_text(text[start:end]).replace(
                "ς", "σ"
            )  # its lowercase depends on what follows
            token = token.replace("ς", "σ")
            if kind == "jaso":
                source = hgtk.text.decompose(source, latin_filter=False)
            if kind in ("wordpiece", "pretrained"):
                token = "" if token == "[UNK]" else token.removeprefix("##")
                source = "".join(each for each in source if each in token)  # BERT removes controls
            assert token.strip() in source, ascii((text, token, start, end))
            if kind in ("word", "morph") and text.isascii():
                assert token == source


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("word", ["İ", "ﬁn", "한글", "ＯＫ"]),
        ("morph", ["İ", "İ", "ﬁn", "한글", "ＯＫ"]),
        ("wordpiece", ["İ", "ﬁn", "한글", "ＯＫ"]),
        ("syllable", ["İ", "İ", " ", "ﬁ", "ﬁ", "n", ".", "한", "글", " ", "Ｏ", "Ｋ"]),
    ],
)
def test_spans_are_tight_where_cleaning_changes_lengths(kind, expected):
    text = " İ ﬁn.  " + unicodedata.normalize("NFD", "한글") + " ＯＫ"
    clean = {"normalize": "NFKC", "lowercase": True, "sentences": "en", "strip_punctuation": True}
    sources = [text[start:end] for _, _, offsets in located([text], clean, kind) for start, end in offsets]
    assert [unicodedata.normalize("NFC", source) for source in sources] == expected


def test_a_pair_has_offsets_of_its_own():
    batch = tokenized(Batch(pa.record_batch({"text": ["e\u0301 a"], "pair_text": [" b e\u0301"]})), offsets=True)
    assert batch["offsets"].to_pylist() == [[[0, 2], [3, 4]]]
    assert batch["pair_offsets"].to_pylist() == [[[1, 2], [3, 5]]]
