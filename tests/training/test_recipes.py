"""Each recipe of the manual gives its model the loss that transformers' own preprocessing of the sample gives."""

import csv
import json
import re
import string
from contextlib import chdir
from itertools import accumulate, groupby, pairwise
from types import SimpleNamespace

import pytest

from malmoi.pipeline import Dataset
from support import MBERT, ROOT, hub, run_examples
from training_support import randomized, summed_loss, trainer_loss

pytestmark = pytest.mark.engines

SAMPLES = ROOT / "run_configs/sample"
SMOL, BART = "HuggingFaceTB/SmolLM2-135M-Instruct", "facebook/bart-large-cnn"


def run_recipes(page, folder, first=None, last=None):
    """Run a page's blocks between two headings. Gives its variables, and its trainers by their datasets' names."""
    import datasets
    import transformers

    text = (ROOT / page).read_text("utf-8")
    text = text[text.index(first) : text.index(last)] if first else text
    printed = run_examples(text.replace("```python", "```"), folder)
    variables, trainers, opened = {}, {}, []
    train, open_dataset = transformers.Trainer.train, Dataset.open

    def note_and_train(trainer):
        trainers[opened[-1].rpartition("/")[2]] = trainer
        return train(trainer)

    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(transformers.Trainer, "train", note_and_train)
        patch.setattr(Dataset, "open", lambda path: opened.append(path) or open_dataset(path))
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", folder / "hf")
        blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        exec("\n".join(["import datasets", "from malmoi.pipeline import Dataset", *blocks]), variables)
    for trainer in trainers.values():
        trainer.args.output_dir = str(folder / "trained")
        randomized(trainer.model)
    return SimpleNamespace(variables=variables, trainers=trainers, printed=printed, folder=folder)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    hub(MBERT), hub(BART)
    return run_recipes("docs/models.md", tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    hub(MBERT)
    return run_recipes("docs/recipes.md", tmp_path_factory.mktemp("recipes"), "## transformers' Trainer", "## tf.data")


def tokenizer_of(source):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(source)


def version(page, name):
    return next(page.folder.glob(f"datasets/{name}/*/"))


def table(name):
    return list(csv.DictReader((SAMPLES / name).read_text("utf-8").splitlines(), delimiter="\t"))


def paragraphs(text):
    return [
        list(lines) for is_filled, lines in groupby(text.splitlines(), lambda line: bool(line.strip())) if is_filled
    ]


def morpheme_ids(texts, folder):
    """MeCab's own morphemes, by the version's vocabulary."""
    import mecab_ko
    import pyarrow.parquet as pq

    tokens = pq.read_table(folder / "vocabulary.parquet")["token"].to_pylist()
    return [list(map(tokens.index, mecab_ko.Tagger("-Owakati").parse(text).split())) for text in texts]


def assert_same_loss(trainer, records, **options):
    expected = summed_loss(trainer.model, records, **options)
    assert trainer_loss(trainer) == pytest.approx(expected, abs=1e-3)


def labelled(record):
    return sum(label >= 0 for label in record["labels"])


def test_every_trainer_of_the_pages_is_checked(models, recipes):
    assert set(models.trainers) == {"token_labels", "bart", "language_modelling", "several_labels"}
    assert set(recipes.trainers) == {"ragged", "masked", "scores", "answers"}
    for name in ("token_labels", "seq2seq", "language_modelling"):
        assert 'class="trained"' in (version(models, name) / "report.html").read_text("utf-8")


def test_token_labels(models):
    trainer, tokenizer, records = models.trainers["token_labels"], tokenizer_of(MBERT), []
    ids = {name: index for index, name in trainer.model.config.id2label.items()}
    for sentence in paragraphs((SAMPLES / "entities.conll").read_text("utf-8")):
        words, tags = zip(*map(str.split, sentence), strict=True)
        encoded = tokenizer(list(words), is_split_into_words=True)
        pairs = pairwise([None, *encoded.word_ids()])
        records.append(
            {**encoded, "labels": [-100 if word in (None, last) else ids[tags[word]] for last, word in pairs]}
        )
    assert_same_loss(trainer, records, count=labelled)


def test_sequence_to_sequence(models):
    tokenizer = tokenizer_of(BART)
    records = [tokenizer(row["korean"], text_target=row["english"]) for row in table("translation.tsv")]
    assert_same_loss(models.trainers["bart"], records, count=labelled)


def test_sequence_to_sequence_with_vocabularies_of_its_own(models):
    import pyarrow.parquet as pq
    import torch

    source, target, decoder, output = map(models.variables.get, ("source", "target", "decoder", "output"))
    rows, folder, losses = table("translation.tsv"), version(models, "seq2seq"), []
    words = pq.read_table(folder / "target/vocabulary.parquet")["token"].to_pylist()
    for row, ids in zip(rows, morpheme_ids([row["korean"] for row in rows], folder), strict=True):
        said = ["[CLS]", *(word.strip(string.punctuation) for word in row["english"].lower().split()), "[SEP]"]
        framed, state = torch.tensor(list(map(words.index, said))), source(torch.tensor(ids)).sum(0) / 16
        logits = output(decoder(target(framed[None, :-1]), state[None, None])[0])[0]
        losses += torch.nn.functional.cross_entropy(logits, framed[1:], reduction="none").tolist()
    assert models.variables["loss"].item() == pytest.approx(sum(losses) / len(losses), abs=1e-3)


def test_causal_language_model(models):
    tokenizer = tokenizer_of(version(models, "language_modelling"))
    texts = ["\n".join(each) for path in sorted(SAMPLES.glob("*.txt")) for each in paragraphs(path.read_text("utf-8"))]
    encoded = tokenizer(texts)["input_ids"]
    stream = [index for ids in encoded for index in ids]
    edges = sorted({*accumulate(map(len, encoded)), *range(0, len(stream), 64)})
    records = [dict.fromkeys(["input_ids", "labels"], stream[start:stop]) for start, stop in pairwise(edges)]
    assert_same_loss(models.trainers["language_modelling"], records)


def test_several_labels(models):
    rows = table("emotions.tsv")
    names = sorted({name for row in rows for name in row["emotions"].split(",") if name})
    encoded = morpheme_ids([row["comment"] for row in rows], version(models, "several_labels"))
    records = [
        {"input_ids": ids, "labels": [float(name in row["emotions"].split(",")) for name in names]}
        for row, ids in zip(rows, encoded, strict=True)
    ]
    assert_same_loss(models.trainers["several_labels"], records, count=lambda _: 1)


def test_a_pair_and_its_class(recipes):
    tokenizer, names = tokenizer_of(MBERT), ["entailment", "neutral", "contradiction"]
    records = [
        {**tokenizer(row["premise"], row["hypothesis"]), "labels": names.index(row["label"])}
        for row in table("nli_train.tsv")
    ]
    assert_same_loss(recipes.trainers["ragged"], records, count=lambda _: 1)


def test_a_pair_and_its_score(recipes):
    tokenizer, rows = tokenizer_of(MBERT), table("sts.tsv")
    records = [{**tokenizer(row["sentence1"], row["sentence2"]), "labels": float(row["score"])} for row in rows]
    assert_same_loss(recipes.trainers["scores"], records, count=lambda _: 1)


def test_question_answering(recipes):
    tokenizer, records = tokenizer_of(MBERT), []
    options = {"max_length": 64, "stride": 16, "truncation": "only_second", "return_overflowing_tokens": True}
    articles = json.loads((SAMPLES / "questions.json").read_bytes())["data"]
    for passage, question in ((p, q) for each in articles for p in each["paragraphs"] for q in p["qas"]):
        for window in tokenizer(question["question"], passage["context"], **options).encodings:
            ends = [None]
            for answer in question["answers"][:1]:
                start = answer["answer_start"]
                ends = [window.char_to_token(place, 1) for place in (start, start + len(answer["text"]) - 1)]
            positions = dict(zip(["start_positions", "end_positions"], [0, 0] if None in ends else ends, strict=True))
            records.append({"input_ids": window.ids, "token_type_ids": window.type_ids, **positions})
    # The softmax is over the row's positions, so both sides must be padded alike.
    padded = tokenizer.pad(records, padding="max_length", max_length=64)
    records = [dict(zip(padded, values, strict=True)) for values in zip(*padded.values(), strict=True)]
    assert_same_loss(recipes.trainers["answers"], records, count=lambda _: 1)


def test_masked_language_model(recipes):
    import torch

    trainer, tokenizer = recipes.trainers["masked"], tokenizer_of(version(recipes, "masked"))
    lines = [line for path in sorted(SAMPLES.glob("*.txt")) for line in path.read_text("utf-8").splitlines() if line]
    own = [tokenizer(line, truncation=True, max_length=48, return_special_tokens_mask=True) for line in lines]
    losses = []
    for rows in (list(trainer.train_dataset), own):
        torch.manual_seed(0)  # the collator draws the masks
        losses.append(trainer.model(**trainer.data_collator(rows)).loss.item())
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)


def test_chat(tmp_path):
    import trl

    page, tokenizer, records = run_recipes("docs/chat.md", tmp_path), tokenizer_of(hub(SMOL)), []
    with_blocks = trl.chat_template_utils.get_training_chat_template(tokenizer)
    for line in (SAMPLES / "conversations.jsonl").read_text("utf-8").splitlines():
        options = {"chat_template": with_blocks, "return_assistant_tokens_mask": True}
        encoded = tokenizer.apply_chat_template(json.loads(line)["messages"], **options)
        ids, masks = encoded["input_ids"], encoded["assistant_masks"]
        is_behind_end = [last == tokenizer.eos_token_id for last in [None, *ids[:-1]]]  # TRL learns the line break too
        labels = [
            index if mask and not skips else -100 for index, mask, skips in zip(ids, masks, is_behind_end, strict=True)
        ]
        records.append({"input_ids": ids, "labels": labels})
    assert_same_loss(page.trainers["chat"], records)
    assert "⟦7일입니다.<|im_end|>⟧" in page.printed
