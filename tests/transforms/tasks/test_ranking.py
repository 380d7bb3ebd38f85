"""The tasks preference, retrieval and multiple_choice, against transformers' own tokenizing."""

import csv
import io
import json
import random
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from malmoi.pipeline import Dataset
from malmoi.pipeline.cli.suggesting.config import suggest
from malmoi.transforms.errors import GateError, UserError
from malmoi.transforms.tasks.cells import parse_list
from support import MBERT, ROOT, build, hub, write_files

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAIR_KEYS = {"prompt": "prompt", "chosen": "chosen", "rejected": "rejected"}
EXAM_KEYS = {"text": "q", "choices": "c", "label": "a"}
TRIPLET_KEYS = {"text": "q", "positive": "p", "negative": "n"}
LENIENT = {"max_rejected_rate": None}
WORDS = ["비가", "온다", "rain", "falls", "<|im_end|>x", "2026", "항구에,", "\n"]


def lines(records):
    return {"a.jsonl": "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records)}


def pretrained(name):
    return {"kind": "pretrained", "source": hub(name)}


@cache
def reference(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(hub(name))


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def texts(draw, count):
    return [" ".join(draw.choices(WORDS[:4] + WORDS[5:7], k=draw.randint(1, 6))) + str(each) for each in range(count)]


def reasons(built):
    return {each["line"]: each["reason"] for each in built.rejects}


def spelt(built, column):
    return [" ".join(built.vocabulary[each] for each in row if each) for row in built.column(column)]


# Preferences

LAYOUTS = {
    "messages": lambda p, c, r: {"prompt": [user(p)], "chosen": [assistant(c)], "rejected": [assistant(r)]},
    "whole": lambda p, c, r: {"chosen": [user(p), assistant(c)], "rejected": [user(p), assistant(r)]},
    "repeated": lambda p, c, r: {"prompt": p, "chosen": [user(p), assistant(c)], "rejected": [user(p), assistant(r)]},
    "sharegpt": lambda p, c, r: {
        "prompt": [{"from": "human", "value": p}],
        "chosen": {"from": "gpt", "value": c},
        "rejected": {"from": "gpt", "value": r},
    },
    "as_chat": lambda p, c, r: {"prompt": p, "chosen": c, "rejected": r},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_of_pairs_gives_the_chat_templates_ids(layout, tmp_path):
    triples = [texts(random.Random(seed), 3) for seed in range(12)]
    records = [LAYOUTS[layout](*each) for each in triples]
    keys = {key: key for key in records[0]} | {"as_chat": layout == "as_chat"}
    built = build(tmp_path, lines(records), input=keys, tokenizer=pretrained(SMOL))
    render, encoder = reference(SMOL).apply_chat_template, Dataset.open(built.path).encoder()
    for row, (prompt, chosen, rejected) in zip(built.table().to_pylist(), triples, strict=True):
        assert row == LAYOUTS["messages"](prompt, chosen, rejected) | {
            "chosen_ids": render([user(prompt), assistant(chosen)])["input_ids"],
            "rejected_ids": render([user(prompt), assistant(rejected)])["input_ids"],
            "prompt_length": len(render([user(prompt)], add_generation_prompt=True)["input_ids"]),
        }
        assert encoder.encode(prompt, rejected)["input_ids"] == row["rejected_ids"]
    sizes = [
        [len(ids) - start for ids, start in zip(built.column(name), built.column("prompt_length"), strict=True)]
        for name in ("chosen_ids", "rejected_ids")
    ]
    audit = built.counts()["pairs"]
    assert [audit["chosen_tokens"], audit["rejected_tokens"]] == list(map(sum, sizes))
    assert audit["chosen_longer"] == sum(a > b for a, b in zip(*sizes, strict=True))
    assert "Where chosen is longer" in (built.path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("has_prompt", [True, False])
def test_plain_pairs_are_tokenized_whole_and_end_the_text(has_prompt, tmp_path):
    triples = [("The sky is", " blue.", " green."), ("하늘은 파", "랗다", "래서 싫다"), ("One, tw", "o", "elve")]
    records = [LAYOUTS["as_chat"](*each) for each in triples]
    records = records if has_prompt else [{"chosen": p + c, "rejected": p + r} for p, c, r in triples]
    built = build(tmp_path, lines(records), input={key: key for key in records[0]}, tokenizer=pretrained(SMOL))
    tokenizer = reference(SMOL)
    for row, (prompt, chosen, rejected) in zip(built.table().to_pylist(), triples, strict=True):
        assert (row["prompt"], row["chosen"], row["rejected"]) == (prompt, chosen, rejected)
        assert row["chosen_ids"] == tokenizer(prompt + chosen + tokenizer.eos_token)["input_ids"]
        assert row["rejected_ids"] == tokenizer(prompt + rejected + tokenizer.eos_token)["input_ids"]
        start = row["prompt_length"]
        assert row["chosen_ids"][:start] == row["rejected_ids"][:start] == tokenizer(prompt)["input_ids"][:start]
    assert built.column("prompt_length")[0] == 3


@pytest.mark.parametrize("kind", ["word", "bpe"])
def test_pairs_with_a_vocabulary_of_the_runs_own(kind, tmp_path):
    records = [LAYOUTS["as_chat"]("비가 오나", "많이 온다", "몰라")]
    built = build(tmp_path, lines(records), input=PAIR_KEYS, tokenizer={"kind": kind})
    [row], decode = built.table().to_pylist(), Dataset.open(built.path).encoder().decode
    assert decode(row["chosen_ids"][: row["prompt_length"]]) == "비가 오나"
    assert decode(row["rejected_ids"][row["prompt_length"] :]) == "몰라"


def test_pairs_that_teach_nothing_are_rejected(tmp_path):
    whole, long = LAYOUTS["whole"], "word " * 60
    records = [
        whole("q", "a", "b"),
        whole("q", "Same ", "same"),
        {"chosen": [user("q"), assistant("a")], "rejected": [user("other"), assistant("b")]},
        {"chosen": [assistant("a")], "rejected": [assistant("b")]},
        {"chosen": [user("q"), assistant("a")], "rejected": [user("q")]},
        {"chosen": [user("q"), assistant("a")]},
        whole(long, "a", "b"),
        whole("q", long, "b"),
    ]
    settings = {"clean": {"lowercase": True}, "sequence": {"max_length": 50}, "gates": LENIENT}
    keys = {"chosen": "chosen", "rejected": "rejected"}
    built = build(tmp_path, lines(records), input=keys, tokenizer=pretrained(SMOL), **settings)
    expected = ["are the same", "prompts differ", "input.prompt", "must end in", "no rejected", "in 50 tokens"]
    assert [part in reason for part, reason in zip(expected, reasons(built).values(), strict=True)] == [True] * 6
    assert len(built.column("chosen_ids")[1]) == 50 and built.counts()["truncated_rows"] == 1


def test_plain_pairs_beside_a_system_prompt_need_as_chat(tmp_path):
    records = [LAYOUTS["as_chat"]("q", "a", "b") | {"system": each} for each in ("", "Be brief.")]
    with pytest.raises(UserError, match="as_chat"):
        build(tmp_path, lines(records), input=PAIR_KEYS, tokenizer=pretrained(SMOL))
    built = build(tmp_path, lines(records), input=PAIR_KEYS | {"as_chat": True}, tokenizer=pretrained(SMOL))
    assert built.column("prompt") == [[user("q")], [{"role": "system", "content": "Be brief."}, user("q")]]


def test_a_mask_holds_where_two_whole_texts_part(tmp_path):
    records = [{"chosen": "번호는 010-1234-5678", "rejected": "번호는 010-1234-9999 아님"}]
    built = build(tmp_path, lines(records), input={"chosen": "chosen", "rejected": "rejected"}, clean={"mask": "phone"})
    assert "1234" not in str(built.table().to_pylist()) + str(built.vocabulary)


# Retrieval


def test_each_positive_goes_with_each_negative(tmp_path):
    records = [
        {"q": "q1", "p": ["p 1", "p2"], "n": ["n1", "", "P  1"]},
        {"q": "q2", "p": "p3", "n": "n2"},
        {"q": "q3", "p": "p4", "n": []},
        {"q": "q4", "p": ["p"] * 65, "n": ["n"] * 64},
    ]
    built = build(tmp_path, lines(records), input=TRIPLET_KEYS, output={"text": True}, gates=LENIENT)
    rows = list(zip(*(built.column(name) for name in ("text", "positive", "negative")), strict=True))
    assert rows == [*(("q1", p, n) for p in ("p 1", "p2") for n in ("n1", "P  1")), ("q2", "p3", "n2")]
    assert spelt(built, "negative_input_ids") == ["n1", "P 1", "n1", "P 1", "n2"]
    assert built.counts()["triplets"] == {"negative_is_positive": 1}
    assert "no negative" in reasons(built)[3] and "4,096" in reasons(built)[4]


@pytest.mark.parametrize("keys", [TRIPLET_KEYS, {"text": "q", "positive": "p"}])
def test_triplets_have_transformers_ids_and_the_encoder_gives_them_too(keys, tmp_path):
    records = [dict(zip("qpn", texts(random.Random(seed), 3), strict=True)) for seed in range(9)]
    settings = {"sequence": {"max_length": 8}, "positive": {"max_length": 12}}
    built = build(tmp_path, lines(records), input=keys, tokenizer=pretrained(MBERT), **settings)
    expected, served, encoder = {}, {}, Dataset.open(built.path).encoder()
    for key, column in keys.items():
        own, name = [each[column] for each in records], "query" if key == "text" else key
        made = reference(MBERT)(own, padding="max_length", truncation=True, max_length=12 if key == "positive" else 8)
        expected |= {f"{name}_{each}": made[each] for each in ("input_ids", "attention_mask")}
        served |= encoder.encode_batch(own) if key == "text" else encoder.encode_feature(key, own)
    assert built.table().to_pydict() == expected == served


# Multiple choice


@pytest.mark.parametrize("length", [12, 64])
def test_each_choice_is_a_pair_with_the_text(length, tmp_path):
    draw = random.Random(length)
    records = [{"q": texts(draw, 1)[0], "c": texts(draw, 2 + index % 3), "a": index % 2} for index in range(9)]
    built = build(
        tmp_path, lines(records), input=EXAM_KEYS, tokenizer=pretrained(MBERT), sequence={"max_length": length}
    )
    dataset = Dataset.open(built.path)
    for row, record in zip(built.table().to_pylist(), records, strict=True):
        count, options = len(record["c"]), {"padding": "max_length", "truncation": True, "max_length": length}
        made = dict(reference(MBERT)([record["q"]] * 4, record["c"] + [" "] * (4 - count), **options))
        assert row == made | {"labels": record["a"], "choice_mask": [1] * count + [0] * (4 - count)}
        assert dataset.encoder().encode(record["q"], record["c"]) == made
    assert next(dataset.batches(format="numpy"))["input_ids"].shape == (9, 4, length)
    assert built.counts()["choices"].items() >= {"first": 5, "second": 4, "third": 0, "fewer": 6}.items()


def test_an_empty_answer_among_messages_is_rejected(tmp_path):
    answers = [[], [{"role": "assistant", "content": " "}], [{"role": "assistant", "content": "[]"}]]
    records = [{"prompt": [user("hi")], "chosen": each, "rejected": "no"} for each in answers]
    built = build(tmp_path, lines(records), input=PAIR_KEYS, tokenizer=pretrained(SMOL), gates=LENIENT)
    assert reasons(built) == {1: "has no chosen answer", 2: "has no chosen answer"} and built.counts()["rows"] == 1


def test_labels_name_a_choice_in_any_usual_way(tmp_path):
    labels = [1, "1", 1.0, "B", "b", "(B)", "②", "배", " Pear ", "", -1, 3, "E", "귤"]
    records = [{"q": f"q{index}", "c": ["사과", "배", "pear"], "a": each} for index, each in enumerate(labels)]
    built = build(tmp_path, lines(records), input=EXAM_KEYS | {"label_start": 0}, gates=LENIENT)
    assert built.column("labels") == [1] * 8 + [2, None, None]
    assert list(reasons(built)) == [12, 13, 14] and "label_start" in reasons(built)[12]


@pytest.mark.parametrize("by_text", [True, False])
def test_where_choices_are_numbers_a_label_is_read_as_the_others_are(by_text, tmp_path):
    lists = [["3", "2", "1", "0"], ["10", "20", "30", "40"], ["7", "8", "9", "10"]]
    records = [{"q": str(each), "c": each, "a": each[0] if by_text else 0} for each in lists]
    assert build(tmp_path, lines(records), input=EXAM_KEYS).column("labels") == [0, 0, 0]


def test_labels_that_count_from_one_stop_the_run_until_that_is_said(tmp_path):
    records = [{"q": f"q{index}", "c": list("가나다라"), "a": 1 + index % 4} for index in range(80)]
    with pytest.raises(GateError, match="label_start"):
        build(tmp_path, lines(records), input=EXAM_KEYS)
    with pytest.raises(UserError, match="label_start"):
        build(tmp_path, lines(records), input=EXAM_KEYS, gates=LENIENT)
    with pytest.raises(UserError, match="label_start"):
        build(tmp_path, lines(records[:2]), input=EXAM_KEYS)
    assert build(tmp_path, lines(records), input=EXAM_KEYS | {"label_start": 1}).column("labels") == [0, 1, 2, 3] * 20


@pytest.mark.parametrize("tokenizer", [{"kind": "bpe"}, {"kind": "morph"}, {"kind": "word"}])
def test_choices_are_the_same_from_any_file_and_through_any_tokenizer(tokenizer, tmp_path):
    choices = [["하늘이 파랗다", "it's red", "9"], ["예", "아니요"]]
    records = [{"q": "무엇?", "c": each, "a": 0} for each in choices]
    table, sink = io.StringIO(), pa.BufferOutputStream()
    csv.writer(table).writerows(
        [["q", "c", "A", "B", "C", "a"], *(["무엇?", each, *[*each, ""][:3], 0] for each in choices)]
    )
    pq.write_table(pa.Table.from_pylist(records), sink)
    inputs = [lines(records), {"a.csv": table.getvalue()}, {"a.parquet": bytes(sink.getvalue())}]
    settings = {"tokenizer": tokenizer, "sequence": {"max_length": None}, "output": {"text": True}}
    first, *others = (
        build(tmp_path / str(index), each, input=EXAM_KEYS, **settings) for index, each in enumerate(inputs)
    )
    others.append(build(tmp_path, inputs[1], input=EXAM_KEYS | {"choices": list("ABC")}, **settings))
    assert all(each.table() == first.table() for each in others) and first.column("choices") == choices
    dataset = Dataset.open(first.path)
    decoded = [dataset.encoder().decode(ids).replace(" ", "") for ids in first.column("input_ids")[0]]
    assert decoded == ["무엇?하늘이파랗다", "무엇?it'sred", "무엇?9"]
    assert next(dataset.batches(format="numpy", pad=True))["attention_mask"].ndim == 3


def test_a_few_numbers_among_letters_may_count_from_one(tmp_path):
    records = [{"q": f"q{index}", "c": list("가나다라"), "a": each} for index, each in enumerate("ABCD" * 5 + "12")]
    with pytest.raises(UserError, match="label_start"):
        build(tmp_path, lines(records), input=EXAM_KEYS)


# All three


@pytest.mark.parametrize("seed", range(5))
def test_lists_are_read_as_numpy_prints_them(seed):
    draw, bits = random.Random(seed), ["it's", '"so"', "a, b", "\n", "\\", "' '", "가나 " * 9, "] [", "1 2", "..."]
    items = ["".join(draw.choices(bits, k=draw.randrange(5))) for _ in range(9)]
    for values in (items, [user(each) for each in items], [3, -1, 20]):
        assert parse_list(str(np.array(values, object))) == parse_list(str(values)) == values
    assert parse_list(str(np.array(["a"] * 2000, object))) is None  # which NumPy cuts short


def test_a_list_may_hold_objects_and_a_text_may_look_like_a_list(tmp_path):
    records = [
        {"q": "q", "p": "[1, 2]", "n": [{"title": "t", "text": "a"}, {"text": "b"}]},
        {"q": "q", "p": "p", "n": [{"id": 1}]},
    ]
    built = build(tmp_path, lines(records), input=TRIPLET_KEYS, output={"text": True}, gates=LENIENT)
    assert (built.column("positive"), built.column("negative")) == (["[1, 2]"] * 2, ["t\na", "b"])
    assert "not of texts" in reasons(built)[2]


RECORDS = {
    "preference": (PAIR_KEYS, lambda q, a, b: {"prompt": q, "chosen": a, "rejected": b}),
    "retrieval": (TRIPLET_KEYS, lambda q, a, b: {"q": q, "p": a, "n": [b]}),
    "multiple_choice": (EXAM_KEYS, lambda q, a, b: {"q": q, "c": [a, b], "a": "A"}),
}


@pytest.mark.parametrize("task", RECORDS)
def test_splits_duplicates_masks_functions_and_inspect_work_for_each(task, tmp_path, command):
    keys, make = RECORDS[task]
    records = [make(f"질문 {index // 2}", f"good 010-1234-5678 {index}", "bad") for index in range(60)]
    write_files(tmp_path, {"own.py": "def shout(text):\n    return text.upper() + '!'\n"})
    clean = {"deduplicate": True, "mask": "phone", "functions": "own.py:shout"}
    output = {"formats": ["parquet", "tfrecord", "jsonl"], "shuffle_seed": 1, "filtered": True}
    keys = keys | {"paths": "a.jsonl", "splits": {"validation": 0.3}}
    built = build(tmp_path, lines(records + records[:5]), input=keys, clean=clean, output=output)
    splits = built.manifest["splits"]
    assert [sum(each[name] for each in splits.values()) for name in ("rows", "duplicates")] == [60, 5]
    assert not any(b"1234-5678" in file.read_bytes() for file in built.path.rglob("*.*"))
    read = {
        split: [
            json.loads(line) for file in built.path.glob(f"jsonl/{split}-*") for line in file.read_bytes().splitlines()
        ]
        for split in splits
    }
    questions = [{each.get("prompt") or each["text"] for each in own} for own in read.values()]
    assert all(questions) and (task == "multiple_choice" or not set.intersection(*questions))
    shown = json.dumps(command("inspect", built.path, "--rows", "0:1")["rows"], ensure_ascii=False)
    assert "GOOD [PHONE]" in shown and "BAD!" in shown
    assert "BAD!" in json.dumps(command("inspect", built.path)["samples"])
    assert "BAD!" in (built.path / "report.html").read_text("utf-8")
    command("verify", built.path)
    command("reproduce", built.path, "--to", tmp_path / "copy", "--trust-code")


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("preferences.jsonl", PAIR_KEYS),
        ("passages.jsonl", {"text": "query", "positive": "positive", "negative": "negatives"}),
        ("exam.csv", {"text": "question", "choices": list("ABCD"), "label": "answer"}),
        (LAYOUTS["repeated"]("Why so?", "It is so.", "No."), {"chosen": "chosen", "rejected": "rejected"}),
        (LAYOUTS["sharegpt"]("Why so?", "It is so.", "No."), PAIR_KEYS),
        (
            {"system": "Be kind.", "question": "Why so?", "chosen": "It is so.", "rejected": "No."},
            PAIR_KEYS | {"prompt": "question", "as_chat": True},
        ),
        (
            {"anchor": "Why so?", "positive": "It is so.", "negative_1": "No way.", "negative_2": "Not so."},
            {"text": "anchor", "positive": "positive", "negative": ["negative_1", "negative_2"]},
        ),
        (
            {"question": "Why so?", "choices": {"text": ["so it is", "no"], "label": ["A", "B"]}, "answerKey": "B"},
            {"text": "question", "choices": "choices.text", "label": "answerKey", "label_start": 1},
        ),
        (
            {"question": {"stem": "Why so?", "choices": [{"text": "so it is"}, {"text": "no"}]}, "answerKey": "B"},
            {"text": "question.stem", "choices": "question.choices", "label": "answerKey"},
        ),
        (
            {"문제": "날씨는?", "①": "맑다", "②": "궂다", "정답": "②"},
            {"text": "문제", "choices": ["①", "②"], "label": "정답"},
        ),
        (
            {"query": "Why so?", "pos": ["It is so."], "neg": [{"text": "No way."}], "prompt": "Represent this:"},
            {"text": "query", "positive": "pos", "negative": "neg"},
        ),
        (
            {"input": "Why so?", "chosen": "It is so.", "rejected": "No.", "original_rejected": "No."},
            PAIR_KEYS | {"prompt": "input", "as_chat": True},
        ),
        ({"prompt": "The sky is", "chosen": " blue.", "rejected": " green."}, PAIR_KEYS),
        (
            {"지문": "비가 온다.", "문제": "날씨는?", "선택지": ["맑다", "궂다"], "정답": 2},
            {"text": ["지문", "문제"], "choices": "선택지", "label": "정답", "label_start": 1},
        ),
    ],
)
def test_init_recognises_each_task(file, expected, tmp_path, monkeypatch):
    files = {file: (ROOT / "run_configs/sample" / file).read_bytes()} if isinstance(file, str) else lines([file] * 3)
    write_files(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    config = yaml.safe_load(suggest(list(files)).config)
    assert {key: value for key, value in config["input"].items() if key not in ("splits", "format")} == expected
    config["tokenizer"] |= {"source": hub(SMOL)} if "chosen" in expected else {}
    assert build(tmp_path, **config).counts()["rows"] >= 3
