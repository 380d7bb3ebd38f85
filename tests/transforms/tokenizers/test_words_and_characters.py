from functools import cache

import hgtk
import pyarrow as pa
import pytest
from pydantic import ValidationError

from malmoi.transforms import TokenizerSettings
from malmoi.transforms.core import Batch
from texts import BMP, UNCHANGED, kowiki_batches, random_texts, tokenized, tokens_of

TEXTS = [*random_texts(5, 2000), "a".join(BMP), "", " ", "끝\u3000", "\x85"]


def test_words_are_those_of_str_split():
    assert tokens_of(TEXTS, UNCHANGED) == [text.split() for text in TEXTS]


def test_syllables_are_the_characters():
    assert tokens_of(TEXTS, UNCHANGED, kind="syllable") == list(map(list, TEXTS))


@pytest.mark.parametrize("latin_filter", [False, True])
def test_jaso_are_hgtks_on_random_unicode(latin_filter):
    expected = [list(hgtk.text.decompose(text, latin_filter=latin_filter)) for text in TEXTS]
    assert tokens_of(TEXTS, UNCHANGED, kind="jaso", latin_filter=latin_filter) == expected


def test_jaso_are_hgtks_on_wikipedia():
    decompose = cache(lambda character: hgtk.text.decompose(character, latin_filter=False))
    for lines in kowiki_batches():
        tokens = tokenized(lines, UNCHANGED, kind="jaso")["tokens"].cast(pa.list_(pa.string()))
        expected = ["".join(map(decompose, line)) for line in lines]
        assert pa.compute.binary_join(tokens, "").to_pylist() == expected
        assert tokens.value_lengths().to_pylist() == list(map(len, expected))


def test_a_list_of_tokens_is_taken_as_it_is():
    batch = Batch(pa.record_batch({"text": ["새 집\x1f문", "새 집", "문"], "_text_is_split": [True, False, True]}))
    assert tokens_of(batch, kind="syllable") == [["새 집", "문"], ["새", " ", "집"], ["문"]]
    assert tokens_of(batch, kind="wordpiece") == [["새", "집", "문"], ["새", "집"], ["문"]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "word", "pos_tags": True}, "pos_tags belongs to kind morph"),
        ({"kind": "wordpiece", "analyzer": "okt"}, "only with morphemes"),
        ({"kind": "pretrained"}, "needs source"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        TokenizerSettings(**settings)
