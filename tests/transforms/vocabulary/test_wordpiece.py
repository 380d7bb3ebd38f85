import unicodedata

import pytest
from tokenizers import BertWordPieceTokenizer
from transformers import AutoTokenizer, BertTokenizer

from malmoi.transforms import CleanSettings, TokenizerSettings
from malmoi.transforms.errors import UserError
from malmoi.transforms.processes.pool import close_processes
from malmoi.transforms.tokenizers import sampling
from malmoi.transforms.tokenizers.encode import encode
from support import RAGGED, build, need_java, write_files
from texts import (
    FULL_CORPUS,
    UNCHANGED,
    assert_as_reference,
    exported,
    fit,
    kowiki,
    kowiki_batches,
    random_texts,
    tokenized,
)

WORDPIECE = {"kind": "wordpiece"}


def train(texts, tokenizer=WORDPIECE, **settings):
    starts = range(0, len(texts), 20_000)
    return fit((tokenized(texts[at : at + 20_000], UNCHANGED, **tokenizer) for at in starts), tokenizer, **settings)


def pieces_of(text, vocabulary, tokenizer=WORDPIECE):
    return encode(tokenized([text], **tokenizer), vocabulary, keep_tokens=True)["tokens"][0].as_py()


def save(folder, vocabulary, tokenizer):
    write_files(folder, exported(vocabulary, TokenizerSettings(**tokenizer), CleanSettings(**UNCHANGED)))
    return AutoTokenizer.from_pretrained(folder)


def test_three_trainings_give_the_same_bytes(tmp_path):
    files = {f"{part}.txt": "\n".join(kowiki()[part::100]) for part in range(3)}
    settings = {"tokenizer": WORDPIECE, "vocabulary": {"max_size": 6000}}
    runs = [build(tmp_path / str(run), files, workers=workers, **settings) for run, workers in enumerate([1, 2, 2])]
    assert len(runs[0].vocabulary) == 6000
    assert runs[0].digests() == runs[1].digests() == runs[2].digests()
    for name in ("tokenizer.json", "vocab.txt"):
        assert len({(run.path / name).read_bytes() for run in runs}) == 1


def test_held_out_text_takes_as_many_tokens_as_with_the_librarys_training(monkeypatch):
    if FULL_CORPUS:
        lines, size = [line for part in range(8) for line in kowiki(part)], 32_000
    else:
        lines, size = kowiki()[::6], 8000
    held_out, lines = lines[::10], [line for index, line in enumerate(lines) if index % 10]
    library = BertWordPieceTokenizer(lowercase=False, strip_accents=False)
    library.train_from_iterator(lines, size, min_frequency=2, limit_alphabet=100_000, show_progress=False)
    expected = sum(map(len, library.encode_batch(held_out, add_special_tokens=False)))

    def ratio():
        vocabulary = train(lines, max_size=size, min_frequency=2)
        return len(encode(tokenized(held_out, UNCHANGED, **WORDPIECE), vocabulary)["input_ids"].flatten()) / expected

    assert ratio() == pytest.approx(1, abs=0.02)
    if not FULL_CORPUS:  # which is above the bounds as they are
        monkeypatch.setattr(sampling, "MAX_WORDS", 30_000)
        monkeypatch.setattr(sampling, "MAX_REPEATS", 100_000)
        assert ratio() == pytest.approx(1, abs=0.02)


def test_the_sample_does_not_depend_on_the_partitions(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_WORDS", 500)
    first, second = (train(kowiki()[:300], max_size=2500, partitions=partitions) for partitions in (1, 7))
    assert first.to_parquet() == second.to_parquet()


def test_the_trained_vocabulary_equals_transformers_on_wikipedia(tmp_path):
    vocabulary = train(kowiki()[::30], max_size=8000)
    reference = save(tmp_path, vocabulary, WORDPIECE)
    for texts in kowiki_batches():
        assert_as_reference(reference, texts, vocabulary, **WORDPIECE)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"lowercase": True},
        {"lowercase": True, "strip_accents": True, "limit_alphabet": 300},
        {"handle_chinese_chars": False, "clean_text": False},
        {"wordpieces_prefix": "@@", "special_tokens": ["<url>"]},
        {"morphemes": True},
    ],
)
def test_each_setting_equals_transformers_on_random_unicode(tmp_path, settings):
    tokenizer, texts = WORDPIECE | settings, [*random_texts(12, 1000), "", "a" * 101]
    vocabulary = train(texts[::2], tokenizer, max_size=5000)
    reference = save(tmp_path, vocabulary, tokenizer)
    assert_as_reference(reference, texts, vocabulary, **tokenizer)
    assert len(reference) == len(vocabulary)


@pytest.mark.parametrize("settings", [{}, {"morphemes": True, "lowercase": True}])
def test_transformers_loads_the_version_and_gives_its_ids(tmp_path, settings):
    lines = [*kowiki()[::150], "Seoul의 [SEP] Café", unicodedata.normalize("NFD", "풀어 쓴 한글")]
    files = {"in.txt": "\n".join(lines)}
    built = build(tmp_path, files, tokenizer=WORDPIECE | settings, vocabulary={"max_size": 4000}, sequence=RAGGED)
    composed = [unicodedata.normalize("NFC", line) for line in lines]
    for kind, texts in [(AutoTokenizer, lines), (BertTokenizer, composed)]:
        loaded = kind.from_pretrained(built.path)
        assert (
            dict(loaded(texts)) == built.table().select(["input_ids", "token_type_ids", "attention_mask"]).to_pydict()
        )
        assert (loaded.pad_token_id, loaded.mask_token_id) == (0, 4)
    assert built.counts()["oov_tokens"] == 0


def test_no_piece_is_learnt_across_morphemes():
    texts, tokenizer = ["학교에서 공부했다"] * 5, WORDPIECE | {"morphemes": True}
    assert pieces_of(texts[0], train(texts)) == ["학교에서", "공부했다"]
    assert pieces_of(texts[0], train(texts, tokenizer), tokenizer) == ["학교", "##에서", "공부", "##했", "##다"]


def test_an_analyzer_that_restores_stems_still_covers_the_text():
    need_java()
    text, tokenizer = "학교에 갔다 왔다", WORDPIECE | {"morphemes": True, "analyzer": "hannanum"}
    pieces = pieces_of(text, train([text], tokenizer), tokenizer)
    close_processes()
    assert pieces[:2] == ["학교", "##에"]
    assert "".join(pieces).replace("#", "") == text.replace(" ", "")


def test_text_that_spells_an_extra_special_token_is_cut_into_pieces():
    tokenizer = WORDPIECE | {"special_tokens": ["URL"]}
    vocabulary = train(["URL"], tokenizer)
    assert vocabulary.tokens[5].as_py() == "URL"
    assert "".join(pieces_of("URL", vocabulary, tokenizer)).replace("#", "") == "URL"
    assert min(encode(tokenized(["URL"], **tokenizer), vocabulary)["input_ids"][0].as_py()) > 5


def test_a_size_below_the_alphabet_is_explained():
    with pytest.raises(UserError, match="limit_alphabet"):
        train(["가나다라마바사"], max_size=10)
    assert len(train(["가나다라마바사"], WORDPIECE | {"limit_alphabet": 2}, max_size=10)) <= 10
