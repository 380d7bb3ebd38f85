import pytest
from transformers import AutoTokenizer

from malmoi.transforms import CleanSettings, TokenizerSettings
from malmoi.transforms.tokenizers.encode import encode
from support import RAGGED, build, write_files
from texts import exported, fit, kowiki, random_texts, tokenized


@pytest.mark.parametrize("settings", [{}, {"oov": "last", "pad_token": "<pad>"}, {"special_tokens": True}])
@pytest.mark.parametrize("kind", ["word", "syllable"])
def test_auto_tokenizer_gives_the_same_ids(tmp_path, kind, settings):
    texts = [*random_texts(13), "<pad> [PAD] a[SEP] [SEP]\x1c[UNK]"]
    batch = tokenized(texts, kind=kind)
    vocabulary = fit([batch], {"kind": kind}, max_size=500, **settings)
    write_files(tmp_path, exported(vocabulary, TokenizerSettings(kind=kind), CleanSettings()))
    ids = encode(batch, vocabulary)["input_ids"].to_pylist()
    expected = [[2, *row, 3] for row in ids] if "special_tokens" in settings else ids
    assert AutoTokenizer.from_pretrained(tmp_path)(texts)["input_ids"] == expected


def test_auto_tokenizer_loads_a_version_of_words(tmp_path):
    lines = kowiki()[::150]
    settings = {"clean": {"lowercase": True}, "vocabulary": {"max_size": 2000}, "sequence": RAGGED}
    built = build(tmp_path, {"in.txt": "\n".join(lines)}, **settings)
    assert AutoTokenizer.from_pretrained(built.path)(lines)["input_ids"] == built.column("input_ids")


@pytest.mark.parametrize(
    ("kind", "clean", "settings"),
    [("jaso", {}, {}), ("word", {"min_token_length": 2}, {}), ("word", {}, {"oov_buckets": 2})],
)
def test_no_file_is_written_that_would_give_other_ids(kind, clean, settings):
    vocabulary = fit([tokenized(["말 모이"], clean, kind=kind)], {"kind": kind}, **settings)
    assert exported(vocabulary, TokenizerSettings(kind=kind), CleanSettings(**clean)) == {}
