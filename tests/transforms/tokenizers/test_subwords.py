"""gigatoken for BPE, and the array work for Unigram, give the ids and offsets of the tokenizers library."""

import json
import random
import unicodedata
from itertools import chain, product

import numpy as np
import pyarrow as pa
import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from malmoi.transforms.core.strings import byte_alphabet
from malmoi.transforms.tokenizers.kinds.pretrained.files import resolve
from malmoi.transforms.tokenizers.kinds.pretrained.tokenizer import LoadedTokenizer
from malmoi.transforms.tokenizers.subwords import bpe, native
from malmoi.transforms.tokenizers.subwords.runs import fast_splitter, split_runs
from support import hub
from texts import FULL_CORPUS, kowiki, kowiki_batches, random_texts

LLAMA = "HuggingFaceTB/SmolLM3-3B"
MODELS = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    LLAMA,
    "google/flan-t5-small",
    "FacebookAI/roberta-base",
    pytest.param("FacebookAI/xlm-roberta-base", marks=pytest.mark.engines),
]
BITS = [
    *"''   \n\t\r\xa0\u3000▁1²٣.!aZ가漢é\u0304\ua66f",
    "'s",
    "'re",
    "'ll",
    "'S",
    "the",
    "ing",
    "<unk>",
    "</s>",
    "<|endoftext|>",
    "<think>",
    "</code>",
    "<|im_end|>",
    "'ſ",
    "123456",
    "aaaa",
    "ㅋ" * 40,
]


def awkward_texts(seed, count):
    draw = random.Random(seed)
    return ["".join(draw.choices(BITS, k=draw.randrange(12))) for _ in range(count)]


def loaded(library):
    return LoadedTokenizer({"tokenizer.json": library.to_str().encode(), "tokenizer_config.json": b"{}"})


def splitter_of(tokenizer):
    return fast_splitter(tokenizer.library, tokenizer.pieces, tokenizer.files["tokenizer.json"])


def assert_as_library(tokenizer, texts):
    splitter, expected = (
        splitter_of(tokenizer),
        tokenizer.library.encode_batch(texts, add_special_tokens=False),
    )
    normalizer = tokenizer.library.normalizer
    located, plain = (splitter.split(pa.array(texts, pa.string()), offsets) for offsets in (True, False))
    found = zip(texts, expected, located.column().to_pylist(), located.offsets_column().to_pylist(), strict=True)
    for text, encoding, tokens, spans in found:
        assert list(map(tokenizer.library.token_to_id, tokens)) == encoding.ids, ascii(text)
        is_shifted = normalizer and text and not normalizer.normalize_str(text[0])  # a fault of the library's
        assert is_shifted or list(map(tuple, spans)) == encoding.offsets, ascii(text)
    assert plain.column().to_pylist() == located.column().to_pylist()


@pytest.fixture(scope="module", params=MODELS)
def tokenizer(request):
    return LoadedTokenizer(resolve(hub(request.param), None, {}))


def test_random_unicode_and_awkward_text(tokenizer):
    count = 50_000 if FULL_CORPUS else 2_000
    assert_as_library(tokenizer, [*random_texts(1, count), *awkward_texts(2, count), "가" * 5000, ""])
    for texts in ([], [""], [" "], ["\u0301"]):
        assert_as_library(tokenizer, texts)


def test_a_mark_that_vanishes_between_spaces(tokenizer):
    marks = "\u0304\u0345\u0483\u05b0\u05c1\ua66f\uaab0"
    assert_as_library(tokenizer, [f"a{space}{mark}  b" for space in " \xa0\u3000" for mark in marks])


def test_runs_end_only_in_characters_that_stand_alone():
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    runs = split_runs(pa.array([f"{character} a" for character in characters]), offsets=False)
    ends = [character for character, count in zip(characters, runs.lengths, strict=True) if count > 1]
    assert set("a.é가힣漢яλ") < set(ends)
    assert {unicodedata.category(character) for character in ends}.isdisjoint(["Mn", "Mc", "Me", "Cc", "Cf", "Zs"])


def test_korean_wikipedia(tokenizer):
    """Ids on all that is read, and offsets on the start of each batch, since the library gives those slowly."""
    for texts in kowiki_batches():
        assert_as_library(tokenizer, texts[:300])
        expected = [each.ids for each in tokenizer.library.encode_batch_fast(texts, add_special_tokens=False)]
        tokens = tokenizer.split(pa.array(texts), offsets=False)
        ids = np.array(list(map(tokenizer.library.token_to_id, tokens.dictionary.to_pylist())))[tokens.indices]
        assert tokens.lengths.tolist() == list(map(len, expected))
        np.testing.assert_array_equal(ids, np.fromiter(chain.from_iterable(expected), np.int64))


@pytest.mark.parametrize("seed", range(8))
def test_random_merges_within_and_across_characters(seed):
    """The merges are in another order than their ids, and a missing byte leaves its texts to the library."""
    draw, characters = random.Random(seed), "가각나é a1'"
    pieces = sorted({byte_alphabet()[byte] for byte in characters.encode()})[seed % 2 :]
    texts, merges = ["".join(draw.choices(characters, k=draw.randrange(20))) for _ in range(300)], []
    spelt = "".join(byte_alphabet()[byte] for byte in "".join(texts).encode())
    while len(merges) < 3 + 8 * seed:
        left, right = draw.choices(pieces, k=2)
        if left + right in spelt and left + right not in pieces:
            merges.append((left, right))
            pieces.append(left + right)
    draw.shuffle(merges)
    library = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges))
    library.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    assert_as_library(loaded(library), texts)


def test_a_special_token_does_not_stand_in_for_a_missing_byte():
    library = Tokenizer(models.BPE({"a": 0, "Â": 1}, []))
    library.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    library.add_special_tokens(["§"])
    assert_as_library(loaded(library), ["a§a", "a"])


@pytest.mark.parametrize("spares_first_space", [False, True])
@pytest.mark.parametrize("model", ["openai-community/gpt2", "google/flan-t5-small"])
def test_trimmed_offsets(model, spares_first_space):
    library = Tokenizer.from_buffer(resolve(hub(model), None, {})["tokenizer.json"])
    trimmer = processors.RobertaProcessing(("</s>", 1), ("<s>", 0), add_prefix_space=spares_first_space)
    library.post_processor = processors.Sequence([processors.Sequence([trimmer])])
    assert_as_library(loaded(library), ["hello big world", " a Ġb Ġ", *awkward_texts(4, 300)])


def test_trimmed_offsets_of_word_pieces():
    library = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "Ġa": 2}, unk_token="[UNK]"))
    library.normalizer = normalizers.BertNormalizer(lowercase=False)
    library.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    library.post_processor = processors.RobertaProcessing(("a", 1), ("a", 1))
    tokenizer = loaded(library)
    tokens = tokenizer.split(pa.array(["a Ġa"] * 1000), offsets=True)
    expected = tokenizer.library.encode("a Ġa", add_special_tokens=False).offsets
    assert list(map(tuple, tokens.offsets_column()[0].as_py())) == expected == [(0, 1), (3, 4)]


@pytest.mark.parametrize(
    ("change", "is_taken"),
    [
        (lambda each: each["pre_tokenizer"].update(add_prefix_space=True), True),
        (lambda each: each["model"]["merges"].reverse(), True),
        (lambda each: each["model"].update(ignore_merges=True), True),
        (lambda each: each.update(normalizer={"type": "Lowercase"}), False),
        (lambda each: each["added_tokens"][0].update(special=False), True),
        (lambda each: each["added_tokens"][0].update(special=False, normalized=False), True),
        (lambda each: each["added_tokens"][0].update(special=False, normalized=False, lstrip=True), True),
        (lambda each: each.update(normalizer={"type": "NFC"}), True),
        (lambda each: each["pre_tokenizer"].update(use_regex=False), False),
    ],
)
def test_other_settings_are_equal_or_left_to_the_library(change, is_taken):
    files = resolve(hub(MODELS[0]), None, {})
    change(description := json.loads(files["tokenizer.json"]))
    tokenizer = LoadedTokenizer(files | {"tokenizer.json": json.dumps(description).encode()})
    assert bool(splitter_of(tokenizer)) == is_taken
    if is_taken:
        assert_as_library(tokenizer, awkward_texts(3, 1000))


def with_pattern(pattern):
    """A tokenizer in which any two bytes merge, so that its ids show where the pre-tokenizer cuts."""
    merges = list(product(byte_alphabet(), repeat=2))
    random.Random(0).shuffle(merges)
    pieces = [*byte_alphabet(), *map("".join, merges)]
    library = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges))
    first = {"GPT-2": [], "digits": [pre_tokenizers.Digits(True)]}.get(pattern)
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=first is not None)
    first = [pre_tokenizers.Split(Regex(pattern), "isolated")] if first is None else first
    library.pre_tokenizer = pre_tokenizers.Sequence([*first, last]) if first else last
    return loaded(library)


@pytest.mark.parametrize("name", ["GPT-2", "digits", *bpe.PATTERNS])
def test_each_models_pattern_cuts_every_character_as_the_library_does(name):
    codes = [code for code in range(0x21000) if not 0xD800 <= code < 0xE000]
    codes = codes if FULL_CORPUS else [*codes[:0x300], *random.Random(name).sample(codes[:0x20000], 3000)]
    codes += [*range(0x21000, 0x110000, 997), *range(0xE0000, 0xE01F0, 7)]
    texts = [f"a{each} 1{each}A{each}b !{each}'{each}" for each in map(chr, codes)]
    tokenizer, texts = (
        with_pattern(bpe.PATTERNS.get(name, name)),
        [*texts, *awkward_texts(5, 3000), *random_texts(6, 1000)],
    )
    found = splitter_of(tokenizer).split(pa.array(texts), offsets=False).column().to_pylist()
    expected = tokenizer.library.encode_batch(texts)
    assert [
        ascii(text) for text, ours, theirs in zip(texts, found, expected, strict=True) if ours != theirs.tokens
    ] == []


def test_an_unknown_pattern_is_left_to_the_library():
    assert splitter_of(with_pattern(r"\w+|\W")) is None


def test_the_ids_stay_when_gigatoken_is_loaded_anew(monkeypatch):
    monkeypatch.setattr(native, "_BYTES_A_CACHE", 10)
    assert_as_library(with_pattern("GPT-2"), awkward_texts(7, 100))


def test_a_chunk_that_gigatoken_spreads_over_threads():
    tokenizer, texts = with_pattern(bpe.PATTERNS["Llama 3"]), [*awkward_texts(8, 2000), "긴 글, long's 12345 " * 400]
    found = splitter_of(tokenizer).split(pa.array(texts * 40), offsets=False).column()
    expected = pa.array([each.tokens for each in tokenizer.library.encode_batch(texts)])
    assert found.cast(expected.type).equals(pa.concat_arrays([expected] * 40))


@pytest.mark.parametrize("crosses_words", [False, True])
@pytest.mark.parametrize(
    ("model", "options"),
    [("Llama", {}), ("Llama", {"legacy": True}), ("Llama", {"add_prefix_space": False}), ("Gemma", {})],
)
def test_sentencepieces_bpe_as_transformers_builds_it(model, options, crosses_words):
    import transformers

    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace(split=not crosses_words)
    reserved = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=2000, limit_alphabet=500, special_tokens=reserved, show_progress=False)
    trained.train_from_iterator([*kowiki()[:200], *awkward_texts(9, 1000)], trainer)
    learnt = json.loads(trained.to_str())["model"]
    merges = list(map(tuple, learnt["merges"]))
    built = getattr(transformers, f"{model}Tokenizer")(
        vocab=learnt["vocab"], merges=merges, add_bos_token=True, **options
    )
    built.add_tokens(["<think>", "\n\t", AddedToken("▁the", normalized=True), AddedToken("ing", lstrip=True)])
    texts = [*awkward_texts(10, 2000), *random_texts(11, 1000), *kowiki()[200:500], "<0x41> <s>"]
    tokenizer = loaded(built.backend_tokenizer)
    assert splitter_of(tokenizer).model.split(pa.array(texts), offsets=False)[0].mean() > 0.5
    assert_as_library(tokenizer, texts)
