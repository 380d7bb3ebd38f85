"""The whole job on pairs, questions and packing, against transformers and plain Python."""

import json
import random
from itertools import accumulate

import apache_beam as beam
import pytest

from malmoi.pipeline.job.write import stage as writing
from malmoi.transforms import Pack, WriteShards
from malmoi.transforms.beam import sequences as ptransforms
from support import MBERT, ROOT, build, hub, shared

PRETRAINED = {"kind": "pretrained", "source": MBERT}


@pytest.fixture(scope="module")
def reference():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(hub(MBERT))


def assert_columns_equal(table, encoded):
    for name, expected in encoded.items():
        if name == "offset_mapping":
            expected = [list(map(list, row)) for row in expected]
        assert table[name].to_pylist() == expected, name


def answer_positions(offsets, sequence_ids, answer):
    """The rule of transformers' question-answering example, with its search kept inside the context."""
    start, end = answer["answer_start"], answer["answer_start"] + len(answer["text"])
    context = [position for position, text in enumerate(sequence_ids) if text == 1]
    if offsets[context[0]][0] > start or offsets[context[-1]][1] < end:
        return 0, 0
    return max(at for at in context if offsets[at][0] <= start), min(at for at in context if offsets[at][1] >= end)


@pytest.mark.parametrize(("length", "stride"), [(384, 128), (96, 32)])
def test_xquad_equals_transformers(tmp_path, reference, length, stride):
    path = shared("corpora/xquad/xquad.en.json")
    paragraphs = [each for article in json.loads(path.read_bytes())["data"] for each in article["paragraphs"]]
    questions = [question | {"context": each["context"]} for each in paragraphs for question in each["qas"]]
    built = build(
        tmp_path,
        input={"paths": str(path), "format": "squad"},
        tokenizer=PRETRAINED,
        sequence={"max_length": length, "stride": stride},
    )
    encoded = reference(
        [question["question"] for question in questions],
        [question["context"] for question in questions],
        truncation="only_second",
        max_length=length,
        stride=stride,
        padding="max_length",
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    asked = [questions[sample] for sample in encoded["overflow_to_sample_mapping"]]
    texts = [[-1 if text is None else text for text in encoded.sequence_ids(row)] for row in range(len(asked))]
    positions = list(map(answer_positions, encoded["offset_mapping"], texts, [each["answers"][0] for each in asked]))
    expected = dict(encoded) | {
        "sequence_ids": texts,
        "example_id": [question["id"] for question in asked],
        "start_positions": [start for start, _ in positions],
        "end_positions": [end for _, end in positions],
    }
    assert set(built.table().column_names) == set(expected)
    assert_columns_equal(built.table(), expected)

    is_exact = {
        question["id"]: question["context"][offsets[start][0] : offsets[end][1]] == question["answers"][0]["text"]
        for question, offsets, (start, end) in zip(asked, encoded["offset_mapping"], positions, strict=True)
        if start
    }
    audit = [built.counts()["answers"][name] for name in ("exact", "inside_token", "in_no_window")]
    assert audit == [sum(is_exact.values()), len(is_exact) - sum(is_exact.values()), len(questions) - len(is_exact)]


@pytest.mark.parametrize(
    ("file", "label", "length"), [("xnli.dev.ko.tsv", "gold_label", 48), ("sts-dev.tsv", "score", 33)]
)
def test_kornlu_pairs_equal_transformers(tmp_path, reference, file, label, length):
    path = shared(f"corpora/kornlu/{file}")
    header, *rows = (line.split("\t") for line in path.read_text("utf-8").rstrip("\n").split("\n"))
    cells = dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))
    built = build(
        tmp_path,
        input={"paths": str(path), "text": "sentence1", "text_pair": "sentence2", "label": label},
        tokenizer=PRETRAINED,
        sequence={"max_length": length},
        output={"offsets": True},
    )
    options = {"truncation": True, "max_length": length, "padding": "max_length", "return_offsets_mapping": True}
    assert_columns_equal(built.table(), reference(cells["sentence1"], cells["sentence2"], **options))
    number_of = float if label == "score" else sorted(set(cells[label])).index
    assert built.column("labels") == pytest.approx(list(map(number_of, cells[label])))


@pytest.mark.parametrize("kind", ["word", "morph", "syllable", "jaso", "wordpiece"])
def test_labelled_tokens_spell_the_answer_with_every_tokenizer(tmp_path, kind):
    source = {
        "paths": str(ROOT / "run_configs/sample/questions.json"),
        "format": "squad",
        "keep": ["context", "answers"],
    }
    sequence = {"max_length": 72, "stride": 24, "max_question_length": 16, "padding": "pre"}
    built = build(tmp_path, input=source, clean={"lowercase": True}, tokenizer={"kind": kind}, sequence=sequence)
    found = set()
    for row in built.table().to_pylist():
        first, last = row["start_positions"], row["end_positions"]
        if row["sequence_ids"][first] == 1:
            spelt = row["context"][row["offset_mapping"][first][0] : row["offset_mapping"][last][1]]
            [answer] = row["answers"]["text"]
            assert spelt.startswith(answer) and " " not in spelt[len(answer) :]
            found.add(row["example_id"])
        else:
            assert first == last and built.vocabulary[row["input_ids"][first]] == "[CLS]"
    assert found == {f"{language}-{number}" for language in ("ko", "en") for number in (1, 2, 3)}


@pytest.mark.parametrize(("length", "wrapped"), [(7, False), (64, True)])
def test_packing_loses_no_token(tmp_path, length, wrapped):
    draw = random.Random(length)
    documents = {
        name: [[f"w{draw.randrange(50)}" for _ in range(draw.choice([1, 2, 6, 13, 150]))] for _ in range(30)]
        for name in ("a", "b", "test")
    }
    built = build(
        tmp_path,
        {f"{name}.txt": "\n".join(map(" ".join, each)) for name, each in documents.items()},
        input={"splits": {"train": ["a.txt", "b.txt"], "test": "test.txt"}},
        clean={"drop_leaks": False},
        sequence={"max_length": length, "overflow": "pack", "add_special_tokens": wrapped},
        output={"num_shards": 3},
        workers=1,
    )
    vocabulary = built.vocabulary
    for split, each in {"train": documents["a"] + documents["b"], "test": documents["test"]}.items():
        stream = [token for words in each for token in ["[CLS]"] * wrapped + words + ["[SEP]"]]
        rows = [stream[start : start + length] for start in range(0, len(stream), length)]
        assert built.counts(split)["rows"] == len(rows)
        for row, tokens in zip(built.table(split).to_pylist(), rows, strict=True):
            spare = length - len(tokens)
            assert [vocabulary[index] for index in row["input_ids"]] == tokens + ["[PAD]"] * spare
            assert row["attention_mask"] == [1] * len(tokens) + [0] * spare
            assert row["document_ids"] == [0, *accumulate(token == "[SEP]" for token in tokens[:-1])] + [-1] * spare


@pytest.mark.parametrize(
    ("padding", "output"),
    [
        ("post", {"num_shards": 40, "one_hot": True}),
        ("none", {"tokens": True, "offsets": True, "formats": ["parquet", "tfrecord"]}),
    ],
)
def test_packing_while_writing_gives_the_bytes_of_packing_first(tmp_path, monkeypatch, padding, output):
    @beam.ptransform_fn
    def pack_first(documents, settings, pad, spool, splits, length):
        return documents | Pack(length, f"{spool}-documents") | WriteShards(settings, pad, spool, splits)

    def shards(folder):
        draw = random.Random(0)
        text = "\n".join(" ".join(f"w{draw.randrange(50)}" for _ in range(draw.randint(1, 40))) for _ in range(30))
        built = build(
            folder,
            {"train.txt": text, "validation.txt": "w1", "test.txt": ""},
            input={"splits": {name: f"{name}.txt" for name in ("train", "validation", "test")}},
            sequence={"max_length": 32, "overflow": "pack", "padding": padding},
            output=output,
            gates={"min_records": None},
        )
        return built.digests()

    together = shards(tmp_path / "together")
    monkeypatch.setattr(writing, "WriteShards", pack_first)
    monkeypatch.setattr(ptransforms, "_TOKENS_A_TASK", 200)
    assert len(together) > 6
    assert shards(tmp_path / "apart") == together
