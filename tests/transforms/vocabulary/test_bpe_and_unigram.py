import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import UserError
from support import RAGGED, ROOT, build
from texts import FULL_CORPUS, kowiki, random_texts

KINDS = ["bpe", "unigram"]
SAMPLE = {f"{name}.txt": (ROOT / f"run_configs/sample/{name}.txt").read_text("utf-8") for name in ("korean", "english")}
BARE = RAGGED | {"add_special_tokens": False}


def trained(folder, kind, files=SAMPLE, size=700, morphemes=False, **config):
    config = {"vocabulary": {"max_size": size}, "sequence": BARE, "clean": {"normalize": "none"}} | config
    return build(folder, files, tokenizer={"kind": kind, "morphemes": morphemes}, **config)


@pytest.mark.parametrize("kind", KINDS)
def test_transformers_loads_the_version_and_gives_its_ids_and_offsets(tmp_path, kind):
    from transformers import AutoTokenizer

    built = trained(tmp_path, kind, sequence=RAGGED, output={"offsets": True})
    encoder, reference = Dataset.open(built.path).encoder(), AutoTokenizer.from_pretrained(built.path)
    lines = [line for name in sorted(SAMPLE) for line in SAMPLE[name].split("\n") if line]
    assert built.column("input_ids") == reference(lines)["input_ids"] and len(built.vocabulary) <= 700
    texts = [*lines, *random_texts(5)]
    ours, theirs = encoder.encode_batch(texts), reference(texts, return_offsets_mapping=True)
    assert ours["input_ids"] == theirs["input_ids"]
    assert [list(map(tuple, row)) for row in ours["offset_mapping"]] == theirs["offset_mapping"]
    assert all(row.count(3) == 1 for row in ours["input_ids"])  # though some texts spell [SEP]
    for text, ids in zip(texts if kind == "bpe" else lines, ours["input_ids"], strict=False):
        assert encoder.decode(ids) == reference.decode(ids, skip_special_tokens=True) == text


@pytest.mark.parametrize("kind", KINDS)
def test_three_trainings_give_the_same_bytes(tmp_path, kind):
    digests = [trained(tmp_path / str(workers), kind, workers=workers).digests() for workers in (1, 2, 3)]
    assert digests[0] == digests[1] == digests[2]


@pytest.mark.parametrize("kind", KINDS)
def test_no_piece_crosses_a_morpheme(tmp_path, kind):
    files = {
        "a.txt": "".join(f"학교에서 {name}{end} 만났다\n" for name in ("친구", "동생", "선생") for end in "을과") * 9
    }
    encoder = Dataset.open(trained(tmp_path, kind, files, morphemes=True).path).encoder()
    ids = encoder.encode("학교에서")["input_ids"]
    ends = {encoder.decode(ids[:count]) for count in range(len(ids))}
    assert "학교" in ends and encoder.decode(ids) == "학교에서"
    assert len(Dataset.open(trained(tmp_path, "bpe", files).path).encoder().tokenize("학교에서")) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_extending_keeps_the_ids(tmp_path, kind):
    parent = trained(tmp_path, kind, {"a.txt": SAMPLE["english.txt"]}, 400)
    child = trained(tmp_path, kind, {"a.txt": SAMPLE["korean.txt"]}, vocabulary={"extend": "latest", "max_size": 900})
    assert child.vocabulary[: len(parent.vocabulary)] == parent.vocabulary != child.vocabulary
    assert (
        Dataset.open(child.path).encoder().decode(child.column("input_ids")[0]) == SAMPLE["korean.txt"].split("\n")[0]
    )
    with pytest.raises(UserError, match="raise it"):
        trained(tmp_path, kind, size=100)


@pytest.mark.engines
@pytest.mark.parametrize("kind", KINDS)
def test_held_out_text_takes_about_the_tokens_of_the_librarys_own_training(tmp_path, kind):
    lines = [line for part in range(8) for line in kowiki(part)] if FULL_CORPUS else kowiki()[::4]
    train, test, size = (
        [line for at, line in enumerate(lines) if at % 10],
        lines[::10],
        32_000 if FULL_CORPUS else 8_000,
    )
    files = {"a.txt": "\n".join(train), "b.txt": "\n".join(test)}
    built = trained(tmp_path, kind, files, size, input={"splits": {"train": "a.txt", "test": "b.txt"}})
    options = {"vocab_size": size, "special_tokens": built.vocabulary[:5], "show_progress": False}
    if kind == "bpe":
        library = Tokenizer(models.BPE())
        library.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **options)
    else:
        library = Tokenizer(models.Unigram())
        library.pre_tokenizer = pre_tokenizers.Metaspace()
        trainer = trainers.UnigramTrainer(unk_token="[UNK]", **options)
    library.train_from_iterator(train, trainer)
    ours, theirs = built.counts("test")["tokens"], sum(map(len, library.encode_batch_fast(test)))
    print(f"{kind}: {ours:,} tokens against {theirs:,}")
    assert ours <= 1.02 * theirs


def test_a_placeholder_is_plain_text_without_masking(tmp_path):
    lines = ["[PHONE] a", "b [PHONE]", *(f"{letter}[PHONE]" for letter in "cdefghijklmnop")]
    built = trained(tmp_path, "unigram", {"a.txt": "\n".join(lines * 9)}, 60)
    library = Tokenizer.from_file(str(built.path / "tokenizer.json"))
    assert "[PHONE]" in built.vocabulary
    assert built.column("input_ids")[0] == library.encode(lines[0], add_special_tokens=False).ids


def test_the_report_shows_bytes_as_their_characters(tmp_path):
    report = (trained(tmp_path, "bpe").path / "report.html").read_text("utf-8")
    assert "Ġ" not in report and "The 261 letters and reserved ids" in report
