import string
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from malmoi.transforms import CleanSettings
from malmoi.transforms.cleaning.matching.fingerprints import (
    add_cleaned_fingerprints,
    list_fingerprints,
    loosely,
    match_fingerprints,
)
from malmoi.transforms.cleaning.steps.duplicates import with_fingerprinting
from malmoi.transforms.core import Batch
from malmoi.transforms.errors import UserError
from texts import BMP, random_texts, tokens_of

TEXTS = random_texts(3, 2000) + BMP


def clean_to_compare(batch, cleaner, offsets):
    return add_cleaned_fingerprints(with_fingerprinting(cleaner).clean(batch, offsets))


def cleaned(texts, **settings):
    return CleanSettings(**settings).cleaner.clean(Batch(pa.record_batch({"text": pa.array(texts, pa.string())})))


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize("form", ["NFC", "NFKC", "none"])
def test_normalizing_and_lowercase_are_pythons(form, lowercase):
    texts = [text for text in TEXTS if form != "NFKC" or not any("ㄱ" <= letter <= "ㆎ" for letter in text)]
    expected = [text if form == "none" else unicodedata.normalize(form, text) for text in texts]
    result = cleaned(texts, normalize=form, lowercase=lowercase)["text"].to_pylist()
    assert result == [text.lower() if lowercase else text for text in expected]


def test_nfkc_spares_chat_jamo():
    assert cleaned(["ㅋㅋㅠㅠ ＡＢ ㈜"], normalize="NFKC")["text"].to_pylist() == ["ㅋㅋㅠㅠ AB (주)"]


def test_each_punctuation_mark_but_the_apostrophe_becomes_a_space():
    def is_mark(character):
        return character != "'" and (character in string.punctuation or unicodedata.category(character)[0] == "P")

    expected = ["".join(" " if is_mark(character) else character for character in text) for text in TEXTS]
    assert cleaned(TEXTS, normalize="none", strip_punctuation=True)["text"].to_pylist() == expected


def test_sentences_are_counted_as_records_and_keep_their_columns():
    batch = Batch(pa.record_batch({"text": ["비가 온다. 우산을 챙겨라! 어디 있지?", None, "끝"], "labels": [7, 8, 9]}))
    result = CleanSettings(sentences="ko").cleaner.clean(batch)
    assert result["text"].to_pylist() == ["비가 온다.", "우산을 챙겨라!", "어디 있지?", "", "끝"]
    assert result["labels"].to_pylist() == [7, 7, 7, 8, 9]
    assert result.stats.counts["train"]["records_read"] == 2


@pytest.mark.parametrize("language", ["ko", "en", "ja", "zz"])
def test_sentences_lose_no_text(language):
    texts = random_texts(4, 2000)
    sentences = cleaned(texts, sentences=language, normalize="none")["text"].to_pylist()
    assert "".join("".join(sentences).split()) == "".join("".join(texts).split())


def test_drop_matching_looks_at_both_texts_before_punctuation_goes():
    batch = Batch(pa.record_batch({"text": ["<DOC id=1>", "본문", "질문"], "pair_text": ["a", "b", "<DOC>"]}))
    result = CleanSettings(drop_matching="^<DOC", lowercase=True, strip_punctuation=True).cleaner.clean(batch)
    assert result["text"].to_pylist() == ["본문"]
    assert result.stats.counts["train"]["records_filtered"] == 2


def test_an_empty_batch_passes_every_step():
    settings = CleanSettings(sentences="en", drop_matching="x", lowercase=True, strip_punctuation=True)
    assert not len(
        clean_to_compare(Batch(pa.record_batch({"text": pa.array([], pa.string())})), settings.cleaner, True)
    )


def test_stop_words_from_a_list_a_file_and_a_built_in_list(tmp_path):
    (tmp_path / "stop.txt").write_text("THE\r\n그리고\r\n", "utf-8-sig")
    for stopwords, expected in [
        (["The", "s"], ["good", "그리고", "went"]),
        (str(tmp_path / "stop.txt"), ["good", "s", "went"]),
        ("english", ["good", "s", "그리고", "went"]),
        ("korean", ["the", "good", "s", "went"]),
    ]:
        assert tokens_of(["The good s 그리고 went"], {"stopwords": stopwords, "lowercase": True}) == [expected]


def test_a_bad_stop_word_file_is_named(tmp_path):
    (tmp_path / "old.txt").write_text("그리고", "cp949")
    for name, cause in [("old.txt", "not UTF-8"), ("absent.txt", "no file")]:
        with pytest.raises(UserError, match=f"{name} is {cause}"):
            tokens_of(["a"], {"stopwords": str(tmp_path / name)})


def test_token_length_is_in_characters():
    assert tokens_of(["물 나무 a be", "불"], {"min_token_length": 2}) == [["나무", "be"], []]


def test_splits_are_compared_by_the_words_that_python_finds():
    texts = [*TEXTS, *(f"{each}a{each}b {each}c{each}{each}d{each}" for each in "".join(BMP))]
    lowered = pc.utf8_lower(pa.array(texts)).to_pylist()
    assert loosely(pa.array(texts)).to_pylist() == [" ".join(text.split()) for text in lowered]


def test_duplicates_go_within_a_split_and_are_counted_across():
    rows = [("train", "a", "b"), ("train", "ab", ""), ("train", "A", "b"), ("test", "a", "b"), ("test", "c", "d")]
    batch = Batch(pa.record_batch(list(map(list, zip(*rows, strict=True))), ["_split", "text", "pair_text"]))
    listed = list_fingerprints(clean_to_compare(batch, CleanSettings(lowercase=True).cleaner, False), 1)
    matches = match_fingerprints([listed[2:], listed[:2]])
    dropped = matches.records["row"].filter(matches.is_duplicate).to_pylist()
    assert (dropped, matches.records["split"].filter(matches.is_in_train).to_pylist(), len(matches.records)) == (
        [2],
        ["test"],
        5,
    )
