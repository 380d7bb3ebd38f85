import io
import json
import random
import re
from contextlib import suppress

import pytest
from personal_data_cases import ALL, FOUND, SPARED
from pydantic import ValidationError
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer

from malmoi.pipeline import Dataset
from malmoi.pipeline.cli.commands.summary import print_summary
from malmoi.transforms import CleanSettings, TokenizerSettings
from malmoi.transforms.cleaning.step import NoNormalizerError
from malmoi.transforms.tokenizers.encode import encode
from malmoi.transforms.tokenizers.normalizers import normalizers_of
from support import MBERT, RAGGED, build, hub, write_files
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


CLEANING = {
    "mask": ALL,
    "replace": [[r"(?:ㅋ|ㅎ){3,}", "ㅋㅋ"], [r"^\w\s+?(?=\w)", ""], [r"\b\d+년", "YEAR"], [r"\s{2,}|\t$", " "]],
    "strip_punctuation": True,
}
PERSONAL = [text for texts in FOUND.values() for text in texts if "\u200b" not in text and "%" not in text]
CHECKED_BY_DIGIT = ("1000000000000000", "8801043014809")


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize("kind", ["word", "syllable", "wordpiece", "bpe", "unigram"])
def test_the_library_alone_cleans_and_masks_as_the_dataset_did(tmp_path, kind, lowercase):
    spared = [each for each in SPARED if each not in CHECKED_BY_DIGIT]
    lines = [f"그 번호는{text}로, {text}.  ㅋㅋㅋㅋ ΟΔΟΣ Σ 1999년" for text in (*PERSONAL, *spared)] + kowiki()[::400]
    lines += ["the 010 1234 5678kim@a.com 010-1234-5678kim@a.com \ufeff010-1234-5678"] * 2
    lines += [
        "010 1234 5678 4111 1111 1111 1111 010 1234 5678@a.com a@b.com-kim@c.com",
        "a [PHONE] b [Email] [rrn]",
    ] * 2
    clean = CLEANING | {"lowercase": lowercase}
    clean |= {"stopwords": "korean", "min_token_length": 2} if kind == "word" else {}
    built = build(tmp_path, {"in.txt": "\n".join(lines)}, clean=clean, tokenizer={"kind": kind}, sequence=RAGGED)
    library = Tokenizer.from_file(str(built.path / "tokenizer.json"))
    for line, encoding, ids in zip(lines, library.encode_batch(lines), built.column("input_ids"), strict=True):
        assert encoding.ids == ids, (line, encoding.tokens)
    assert AutoTokenizer.from_pretrained(built.path)(lines)["input_ids"] == built.column("input_ids")
    assert built.manifest["tokenizer_notes"] == []
    assert "[PHONE]" in built.vocabulary


def test_a_number_that_only_its_check_digit_spares_is_masked_by_the_library():
    assert normalized(CleanSettings(mask=ALL), " ".join(CHECKED_BY_DIGIT)) == "[CARD] [RRN]"


@pytest.mark.parametrize("kinds", [ALL, ["phone", "card"], ["email"], ["rrn", "email"]])
def test_the_library_masks_neighbours_as_the_dataset_does(kinds):
    draw, clean = random.Random(0), CleanSettings(mask=kinds)
    parts = ["010 1234 5678", "010-1234-5678", "(02) 123-4567", "+82 10 1234 5678", "900101-1234568"]
    parts += ["4111 1111 1111 1111", "4111-0502-1111-1111", "kim@example.com", "a.b@c.co.kr", "번호", "1234"]
    parts += ["2024", "02", "3782 822463 10005"]
    library = library_normalizer(clean)
    for _ in range(2000):
        text = "".join(draw.choice(parts) + draw.choice([" ", " ", ", ", "/", "-", "_", "\n"]) for _ in range(4))
        assert library.normalize_str(text) == clean.cleaner.steps[-1].serve_text(text), text


def normalized(clean, text):
    return library_normalizer(clean).normalize_str(text)


def library_normalizer(clean):
    description = json.loads(Tokenizer(models.BPE()).to_str())
    description["normalizer"] = {"type": "Sequence", "normalizers": normalizers_of(clean.cleaner)}
    return Tokenizer.from_str(json.dumps(description)).normalizer


def test_a_random_pattern_is_refused_or_replaces_as_in_python():
    draw, translated = random.Random(0), 0
    atoms = [*"a가&-.^$]", r"\w", r"\W", r"\s", r"\S", r"\d", r"\b", r"\Z", r"\1", "[^a]", "[a&가-힣]", r"[^\W\d]", "|"]
    atoms += ["(a|가)", "(?:a.)", "(?=a)", "(?<!가)", r"[\[\s]", "(?i:a)", "(a*)", r"\n"]
    repeats = [*[""] * 8, "+", "*", "?", "+?", "{2}", "{2}?", "{,2}", "{1,2}+", "++"]
    for _ in range(600):
        pattern = "".join(draw.choice(atoms) + draw.choice(repeats) for _ in range(draw.randint(1, 4)))
        with suppress(NoNormalizerError, ValidationError):
            clean = CleanSettings(replace=[[pattern, draw.choice(["", "#", r"\\$1\n"])]], normalize="none")
            for text in ("".join(draw.choices("aaA가가 \n\x1c\x1f1²٣_\u0304&-[]", k=12)) for _ in range(10)):
                assert normalized(clean, text) == clean.cleaner.steps[0].serve_text(text), (pattern, text)
            translated += 1
    assert translated > 200


def test_lowercase_and_punctuation_are_as_in_python():
    clean, draw = CleanSettings(lowercase=True, strip_punctuation=True, normalize="none"), random.Random(1)
    sigmas = " ".join("".join(draw.choices("ΣΣA.'ʰ가\u0304", k=4)) for _ in range(500))
    expected = text = sigmas + "".join(map(chr, [*range(0x1C80), *range(0x2000, 0x3100), *range(0xFE00, 0xFFF0)]))
    for step in clean.cleaner.steps:
        expected = step.serve_text(expected)
    assert normalized(clean, text) == expected


@pytest.mark.parametrize(
    ("kind", "settings", "has_file", "note"),
    [
        ("jaso", {}, False, "is not written, as the tokenizers library has no jaso tokenizer"),
        ("word", {"vocabulary": {"oov_buckets": 2}}, False, "is not written, .* buckets"),
        ("word", {"clean": {"replace": [["(.)이", r"\1"]]}}, False, "clean.replace: a replacement copies a group"),
        ("word", {"clean": {"normalize": "NFKC"}}, False, "clean.normalize: .* chat jamo"),
        ("syllable", {"clean": {"stopwords": ["이"]}}, False, "clean.stopwords"),
        ("bpe", {"clean": {"strip_html": True}}, True, "needs clean text, as it cannot do clean.strip_html"),
        ("bpe", {"clean": {"mask": ALL, "replace": [["[A-Z]", ""]]}}, True, r"clean.replace changes \[CARD\]"),
    ],
)
def test_the_run_says_what_the_file_cannot_do(tmp_path, kind, settings, has_file, note):
    built = build(tmp_path, {"in.txt": "말 모이"}, tokenizer={"kind": kind}, **settings)
    assert (built.path / "tokenizer.json").exists() == has_file
    [said] = built.manifest["tokenizer_notes"]
    assert re.match(f"tokenizer.json .*{note}", said)
    print_summary(Dataset.open(built.path).manifest, printed := io.StringIO())
    assert said in printed.getvalue()


def test_a_pretrained_file_stays_the_models_own(tmp_path):
    tokenizer = {"kind": "pretrained", "source": hub(MBERT)}
    assert build(tmp_path, {"in.txt": "말 모이"}, tokenizer=tokenizer).manifest["tokenizer_notes"] == []
    [said] = build(tmp_path, {"in.txt": "말 모이"}, tokenizer=tokenizer, clean={"mask": ALL}).manifest[
        "tokenizer_notes"
    ]
    assert "the model's own, without clean.mask;" in said
    lowered = build(tmp_path, {"in.txt": "말 모이"}, tokenizer=tokenizer, clean={"lowercase": True})
    assert "the model's own, without clean.lowercase;" in lowered.manifest["tokenizer_notes"][0]
