from importlib.util import find_spec

import numpy as np
import pytest

from malmoi.pipeline import Dataset
from malmoi.pipeline.config.loading import load_config
from malmoi.pipeline.dataset.diffing import diff
from malmoi.transforms.errors import UserError
from support import RAGGED, build, hub, need, shared

T5 = "google/flan-t5-small"
PAIRS = {"a.csv": "text,en\n학교에 갔다,I went to School\n비가 온다,It rains\n비가 온다,It RAINS\n"}
OWN = {
    "input": {"target": "en"},
    "tokenizer": {"kind": "morph"},
    "target": {"tokenizer": {"kind": "word"}, "clean": {"lowercase": True}, "max_length": 4},
}


def test_a_target_with_its_own_cleaning_tokenizer_vocabulary_and_length(tmp_path, command):
    from transformers import AutoTokenizer

    built = build(tmp_path, PAIRS, clean={"deduplicate": True}, output={"shuffle_seed": 3, "tokens": True}, **OWN)
    dataset, rows = Dataset.open(built.path), sorted(built.table().to_pylist(), key=lambda row: row["labels"])
    assert dataset.target_vocabulary.spell(range(5, 11)) == ["i", "went", "to", "school", "it", "rains"]
    assert "it" not in built.vocabulary and built.counts()["filtered"] == {"deduplicate": 1}
    assert [row["labels"] for row in rows] == [[5, 6, 7, 3], [9, 10, 3, -100]]
    assert [row["decoder_input_ids"] for row in rows] == [[2, 5, 6, 7], [2, 9, 10, 0]]
    assert built.counts()["targets"] == {"tokens": 6, "oov_tokens": 0, "truncated": 1, "empty": 0}
    assert built.counts()["tokens"] == 7
    encoder = dataset.encoder()
    assert encoder.decode_target(rows[1]["labels"]) == "it rains"
    assert encoder.encode("비가 온다") == {name: rows[1][name] for name in ("input_ids", "attention_mask", "tokens")}
    assert AutoTokenizer.from_pretrained(built.path / "target")("It rains", add_special_tokens=False)["input_ids"] == [
        9,
        10,
    ]
    assert command("inspect", built.path)["samples"]["train"][1]["target"] == ["it", "rains", "[SEP]"]
    command("verify", built.path)


def test_ids_stay_in_both_vocabularies(tmp_path):
    config = OWN | {"vocabulary": {"extend": "latest"}, "target": OWN["target"] | {"max_length": "longest"}}
    first = Dataset.open(build(tmp_path, PAIRS, **config).path)
    day = {"a.csv": "text,en\n눈이 온다,now now it snows a lot\n"}
    second = Dataset.open(build(tmp_path, day, **config).path)
    assert second.table()["labels"].to_pylist() == [[11, 11, 5, 12, 3]]
    assert diff(first, second)["ids_stable"] and not diff(first, second)["compatible"]
    assert build(tmp_path, day, **config).reused
    assert build(tmp_path, day, force=True, **config).column("labels") == [[11, 11, 5, 12, 3]]
    for target in ({}, {"tokenizer": {"kind": "syllable"}}, {"tokenizer": {"kind": "word"}}):
        with pytest.raises(UserError, match="cannot be the parent"):
            build(tmp_path, day, **config | {"target": target})


def test_ragged_targets_and_trained_pieces(tmp_path):
    built = build(tmp_path, PAIRS, input={"target": "en"}, target={"tokenizer": {"kind": "wordpiece"}}, sequence=RAGGED)
    dataset = Dataset.open(built.path)
    assert dataset.encoder().decode_target(built.column("labels")[0]) == "I went to School"
    batch = next(dataset.batches(format="numpy", pad=True))
    assert batch["labels"].shape == batch["decoder_input_ids"].shape == (3, len(built.column("labels")[0]))
    assert batch["labels"][1, -1] == -100 and batch["input_ids"].shape == (3, 2)


@pytest.mark.parametrize(
    "config",
    [
        {"target": {"max_length": 5}},
        {"input": {"target": "en", "label": "y"}},
        {"input": {"target": "en"}, "sequence": {"overflow": "window"}},
        {"input": {"target": "en"}, "target": {"clean": {"deduplicate": True}}},
        {"input": {"target": "en"}, "target": {"tokenizer": {"kind": "wordpiece"}, "vocabulary": {"oov": "drop"}}},
    ],
)
def test_settings_that_cannot_apply(tmp_path, config):
    with pytest.raises(UserError, match="does not apply"):
        build(tmp_path, PAIRS, **config)


@pytest.mark.engines
def test_the_parallel_corpus_gives_the_ids_and_the_loss_of_transformers(tmp_path):
    need(find_spec("torch"), "PyTorch is not installed")
    import torch
    import transformers

    folder = shared("corpora/parallel")
    source = {"paths": folder, "format": "aligned", "text": "ko", "target": "en"}
    tokenizer = {"kind": "pretrained", "source": hub(T5)}
    lengths = {"sequence": {"max_length": 32}, "target": {"max_length": 24}}
    built = build(tmp_path, input=source, tokenizer=tokenizer, gates={"max_oov_rate": 1}, **lengths)  # T5 has no Hangul
    korean, english = ((folder / f"jhe-koen-dev.{each}").read_text("utf-8-sig").splitlines() for each in ("ko", "en"))
    reference = transformers.AutoTokenizer.from_pretrained(T5)
    options = {"truncation": True, "padding": "max_length", "return_tensors": "pt"}
    theirs, targets = (
        dict(reference(korean, max_length=32, **options)),
        reference(text_target=english, max_length=24, **options),
    )
    theirs["labels"] = targets["input_ids"].masked_fill(targets["attention_mask"] == 0, -100)
    ours = next(Dataset.open(built.path).batches("train", len(korean), format="numpy"))
    assert ours.keys() == theirs.keys() and all((ours[name] == theirs[name].numpy()).all() for name in ours)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5).eval()
    with torch.no_grad():
        losses = [
            model(**{name: torch.as_tensor(each[name][:32]).long() for name in each}).loss for each in (ours, theirs)
        ]
    assert losses[0] == losses[1] > 0


@pytest.mark.engines
def test_a_small_encoder_decoder_learns_from_the_chatbot_corpus(tmp_path):
    need(find_spec("torch"), "PyTorch is not installed")
    import torch

    source = {"splits": {"train": shared("corpora/chatbot/ChatbotData.csv"), "test": 0.1}, "text": "Q", "target": "A"}
    config = {"tokenizer": {"kind": "morph"}, "vocabulary": {"max_size": 1500}, "sequence": {"max_length": 16}}
    dataset = Dataset.open(build(tmp_path, input=source, **config).path)
    torch.manual_seed(0)
    size = dataset.manifest.embedding_size
    embed, decode, choose = (
        torch.nn.Embedding(size, 64, 0),
        torch.nn.GRU(64, 64, batch_first=True),
        torch.nn.Linear(64, size),
    )
    optimizer = torch.optim.Adam(torch.nn.ModuleList([embed, decode, choose]).parameters(), 0.01)

    def loss(batch):
        ids, given, labels = (
            torch.as_tensor(batch[name]).long() for name in ("input_ids", "decoder_input_ids", "labels")
        )
        states, _ = decode(embed(given), embed(ids).sum(1).div(4).tanh()[None])
        return torch.nn.functional.cross_entropy(choose(states).flatten(0, 1), labels.flatten())

    test = next(dataset.batches("test", 2000, format="numpy"))
    for epoch in range(4):
        for batch in dataset.batches("train", 64, format="numpy", shuffle_seed=1, epoch=epoch):
            optimizer.zero_grad()
            loss(batch).backward()
            optimizer.step()
    learnt, unrelated = loss(test).item(), loss(test | {"input_ids": np.roll(test["input_ids"], 500, 0)}).item()
    print(learnt, unrelated)
    assert learnt < np.log(size) / 2 and learnt < unrelated - 0.05


def test_a_target_that_the_tokenizer_does_not_know_draws_a_warning(tmp_path):
    tokenizer = {"kind": "pretrained", "source": hub("google/flan-t5-small")}
    built = build(tmp_path, PAIRS, input={"text": "en", "target": "text"}, tokenizer=tokenizer)
    assert "of the targets' tokens are unknown" in built.manifest["warnings"][-1]


def test_a_vocabulary_that_counted_no_token_is_not_taken_for_a_pretrained_one(tmp_path):
    files = {"in.jsonl": '{"text": "가", "answer": ""}\n'}
    target = {"max_length": 2, "vocabulary": {"oov_buckets": 3}}
    built = build(tmp_path, files, input={"target": "answer"}, target=target, gates={"max_empty_rate": None})
    assert (built.column("labels"), built.column("decoder_input_ids")) == ([[3, -100]], [[2, 0]])


def test_a_targets_new_kind_drops_the_old_kinds_keys_and_its_errors_name_it():
    config = {
        "input": {"paths": "a.csv", "target": "to"},
        "target": {"tokenizer": {"kind": "pretrained", "source": "a/b"}},
    }
    config = load_config(config, overrides=["target.tokenizer.kind=word", "target.clean.stopwords=absent.txt"])
    assert config.target.tokenizer.kind == "word"
    with pytest.raises(UserError, match=r"^target: clean\.stopwords"):
        config.with_files_loaded()
