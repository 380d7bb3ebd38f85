import shutil
import unicodedata

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer

from malmoi.transforms.errors import UserError
from malmoi.transforms.tokenizers.encode import encode
from malmoi.transforms.tokenizers.subwords import library as encoding
from malmoi.transforms.tokenizers.tokenizer import TokenizerSettings
from support import MBERT, build, hub, write_files
from texts import BMP, UNCHANGED, assert_as_reference, fit, kowiki, kowiki_batches, random_texts, tokenized

UNCASED = "google-bert/bert-base-uncased"
OTHERS = [
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    pytest.param("FacebookAI/xlm-roberta-base", marks=pytest.mark.engines),
]
EDGES = ["", " ", "\0", "a" * 100, "a" * 101, "ㅋ" * 5000, "😀" * 50, " 앞  뒤 ", "a [MASK] b"]


def assert_as_transformers(name, batches, source=None):
    tokenizer = {"kind": "pretrained", "source": str(source or name)}
    reference, vocabulary = AutoTokenizer.from_pretrained(name), fit([], tokenizer)
    for texts in batches:
        assert_as_reference(reference, texts, vocabulary, **tokenizer)
    return reference, vocabulary


def assert_same_special_tokens(reference, vocabulary):
    special_tokens, texts = vocabulary.special_tokens, ["one two", "three"]
    for template in special_tokens.templates:
        given = texts[: len(template.type_ids)]
        row = list(template.special_tokens[0])
        for text, type_id, gap in zip(given, template.type_ids, template.special_tokens[1:], strict=True):
            row += [(index, type_id) for index in reference.encode(text, add_special_tokens=False)] + gap
        expected = reference(*given, return_token_type_ids=True)
        assert row == list(zip(expected["input_ids"], expected["token_type_ids"], strict=True))
    assert special_tokens.pad_id == (reference.eos_token_id if reference.pad_token is None else reference.pad_token_id)
    assert len(vocabulary) == len(reference)


@pytest.mark.parametrize("name", [MBERT, UNCASED])
def test_the_fast_path_equals_transformers(name):
    every_character = ["a".join(BMP[start : start + 8]) for start in range(0, len(BMP), 8)]
    batches = [EDGES, [""], random_texts(6, 3000), every_character, *kowiki_batches()]
    assert_same_special_tokens(*assert_as_transformers(hub(name), batches))
    assert TokenizerSettings(kind="pretrained", source=name).load()._split_quickly


@pytest.mark.parametrize("name", OTHERS)
def test_bpe_and_unigram_equal_transformers(name):
    batches = [EDGES, [""], random_texts(7, 1100), kowiki()[::200]]
    assert_same_special_tokens(*assert_as_transformers(hub(name), batches))


@pytest.mark.parametrize("name", OTHERS)
def test_a_text_cut_into_passages_equals_transformers(name, monkeypatch):
    monkeypatch.setattr(encoding, "_PASSAGE", 1500)
    monkeypatch.setattr(encoding, "_CHARACTERS_AT_ONCE", 3000)
    texts = [" ".join(random_texts(8, 1500)), "\n".join(random_texts(9, 1500)), "말 모이,  words. " * 2000]
    assert_as_transformers(hub(name), [[*texts, "ab" * 5000 + " 끝", "짧다"]])


@pytest.mark.parametrize("name", [UNCASED, *OTHERS])
def test_text_never_gets_a_special_id(name):
    tokenizer = {"kind": "pretrained", "source": hub(name)}
    vocabulary = fit([], tokenizer)
    spelt = vocabulary.tokens.take(vocabulary.special_tokens.reserved).to_pylist()
    ids = encode(tokenized([*spelt, "a".join(spelt)], **tokenizer), vocabulary)["input_ids"].flatten().to_pylist()
    assert set(ids) & set(vocabulary.special_tokens.reserved) <= {vocabulary.special_tokens.unknown_id}


@pytest.mark.parametrize(
    ("name", "files", "source"),
    [
        (UNCASED, ["vocab.txt"], "vocab.txt"),
        (MBERT, ["vocab.txt"], "."),
        (UNCASED, ["vocab.txt", "tokenizer_config.json"], "vocab.txt"),
        (UNCASED, ["tokenizer.json"], "tokenizer.json"),
        (UNCASED, ["tokenizer.json", "tokenizer_config.json"], "."),
    ],
)
def test_files_and_folders_give_what_the_hub_name_gives(tmp_path, name, files, source):
    for file in files:
        shutil.copy(hf_hub_download(hub(name), file), tmp_path / file)
    assert_same_special_tokens(*assert_as_transformers(name, [random_texts(8, 200)], tmp_path / source))


def test_added_words_padding_and_truncation_of_a_saved_tokenizer(tmp_path):
    saved = AutoTokenizer.from_pretrained(hub(UNCASED))
    saved.add_tokens(["말모이"])
    saved(["a"], padding="max_length", truncation=True, max_length=4)
    saved.save_pretrained(tmp_path)
    assert_as_transformers(tmp_path, [["the말모이 is a long list of words", "a"]])


def test_a_revision_follows_the_name():
    assert_as_transformers(hub(UNCASED), [["plain words"]], f"{UNCASED}@main")


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        ({}, "absent/vocab.txt", "found no"),
        ({"notes.md": "x"}, ".", "found no"),
        ({"vocab.txt": "a\nb\n"}, "vocab.txt", r"lacks \[CLS\]"),
        ({"vocab.txt": b"\xff\xfe"}, "vocab.txt", "cannot be read"),
        ({"tokenizer.json": "{}"}, "tokenizer.json", "cannot be read"),
        ({"vocab.txt": "[UNK]\n[CLS]\n[SEP]", "tokenizer_config.json": "[]"}, ".", "cannot be read"),
        ({"tokenizer.json": Tokenizer(models.BPE()).to_str()}, ".", "no tokens"),
    ],
)
def test_a_bad_source_is_explained(tmp_path, files, source, message):
    write_files(tmp_path, files)
    with pytest.raises(UserError, match=message):
        fit([], {"kind": "pretrained", "source": str(tmp_path / source)})


@pytest.mark.parametrize("name", [MBERT, "FacebookAI/roberta-base"])
def test_the_version_holds_the_tokenizer(tmp_path, name):
    lines = ["서울에 Rain이 온다", "끝"]
    settings = {"tokenizer": {"kind": "pretrained", "source": hub(name)}, "sequence": {"max_length": 32}}
    built = build(tmp_path, {"in.txt": "\n".join(lines)}, **settings)
    for source in (name, built.path):
        expected = AutoTokenizer.from_pretrained(source)(lines, padding="max_length", max_length=32)
        assert built.column("input_ids") == expected["input_ids"]


def test_decomposed_hangul_is_counted():
    old_hangul = "\u1112\u1176\u11ab 각\u11ab"  # which have no syllables
    batch = tokenized(
        [unicodedata.normalize("NFD", "한글"), "한글", old_hangul], UNCHANGED, kind="pretrained", source=hub(UNCASED)
    )
    assert batch.stats.problems["decomposed_hangul"] == 1
