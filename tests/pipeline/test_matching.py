"""Near duplicates, decontamination and weights: the records that depend on other records or on their file."""

import json
import random
from collections import Counter

import numpy as np
import pytest

from malmoi.pipeline import Dataset, load_config, run
from malmoi.transforms.cleaning.matching.keys import Keys, judge_keys
from malmoi.transforms.errors import UserError
from support import RAGGED, ROOT, build, hub, shared
from texts import kowiki

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = {"output": {"tokens": True}, "sequence": RAGGED}


def texts_of(built, split="train"):
    return list(map(" ".join, built.column("tokens", split)))


def similarity(a, b):
    first, second = ({text[at : at + 5] for at in range(len(text) - 4)} for text in (a, b))
    return len(first & second) / len(first | second)


def planted(originals, seed=0):
    """A copy of each text with some of its characters changed, and its true similarity."""
    draw = random.Random(seed)
    for text in originals:
        rate = draw.choice([0.002, 0.005, 0.01, 0.05, 0.06, 0.08])
        copy = "".join("뷁" if draw.random() < rate else character for character in text) + "."
        yield copy, similarity(text, copy)


def assert_planted_copies_go(folder, originals):
    copies = list(planted(originals))
    files = {"a.txt": "\n".join(originals), "b.txt": "\n".join(copy for copy, _ in copies)}
    built = build(folder, files, clean={"near_duplicates": 0.8, "normalize": "none"}, output={"provenance": True})
    kept = {
        line for source, line in zip(built.column("source"), built.column("line"), strict=True) if source == "b.txt"
    }
    gone = [(line not in kept, value) for line, (_, value) in enumerate(copies, 1)]
    close, far = [each for each, value in gone if value >= 0.9], [each for each, value in gone if value <= 0.6]
    print(f"{sum(close)} of {len(close)} close copies go, and {sum(far)} of {len(far)} far ones")
    assert np.mean(close) >= 0.98 and np.mean(far) <= 0.01
    return built


def random_lines(count, seed=1):
    draw = random.Random(seed)
    return ["".join(draw.choices("가나다라마바사아자차카타파하 ", k=200)).strip() for _ in range(count)]


def test_close_copies_go_and_far_ones_stay(tmp_path):
    assert assert_planted_copies_go(tmp_path, random_lines(600)).column("source").count("a.txt") == 600


@pytest.mark.engines
def test_planted_copies_in_korean_wikipedia(tmp_path):
    assert_planted_copies_go(tmp_path, [line for line in kowiki() if len(line) > 100])


def test_the_first_stays_whatever_was_cached_and_other_splits_are_only_counted(tmp_path):
    a, b, c = random_lines(3)
    files = {"train/b.txt": f"{a}\n{a}\n{b} 끝\n비\n눈\n비\n", "test.txt": f"{a} 끝\n{c}\n{c}!\n눈\n"}
    config = {
        "input": {"splits": {"train": "train", "test": "test.txt"}},
        "clean": {"near_duplicates": 0.8, "deduplicate": True, "drop_leaks": False},
    }
    build(tmp_path / "cached", files, **config, **TEXTS)
    cached, fresh = (
        build(tmp_path / name, files | {"train/a.txt": b}, **config, **TEXTS) for name in ("cached", "fresh")
    )
    assert cached.digests() == fresh.digests()
    assert texts_of(fresh) == [" ".join(text.split()) for text in (b, a, "비", "눈")]
    assert fresh.counts()["filtered"] == {"deduplicate": 2, "near_duplicates": 1}
    test = fresh.counts("test")
    assert (test["rows"], test["records_near_train"], test["records_in_train"]) == (3, 2, 1)
    config["clean"].pop("drop_leaks")
    tight = build(tmp_path / "cached", files, **config, **TEXTS)
    assert (len(texts_of(tight)), tight.counts()["filtered"]["drop_leaks"]) == (2, 2)
    assert (tight.counts("test")["rows"], tight.manifest["warnings"]) == (3, [])


def test_a_million_records_with_one_key():
    places = np.arange(10**6)[::-1].copy()
    keys = Keys.BANDS.listed(np.full(10**6, 8, np.uint64), np.zeros(10**6, np.uint8), places, 1)
    judged = judge_keys(keys, drops_leaks=True).to_pydict()
    assert (judged["place"], set(judged["other"])) == (list(range(1, 10**6)), {0})


@pytest.mark.parametrize("size", [1, 3, 5])
def test_decontamination_equals_a_plain_search(tmp_path, size):
    draw = random.Random(size)
    words = [f"대한민국임시{number}정부수립기념" for number in range({1: 300, 3: 9, 5: 4}[size])]
    train, test = ([" ".join(draw.choices(words, k=draw.randint(1, 9))) for _ in range(count)] for count in (200, 20))

    def grams(text):
        return {tuple(text.split()[at : at + size]) for at in range(len(text.split()) - size + 1)}

    files = {
        "a.txt": "\n".join(train[:90]),
        "b.txt": "\n".join(train[90:]).replace(" ", " \t"),
        "t.txt": "\n".join(test),
    }
    built = build(
        tmp_path,
        files,
        input={"splits": {"train": "[ab].txt", "test": "t.txt"}},
        clean={"decontaminate": size},
        **TEXTS,
    )

    def matches(text, other):
        is_whole_inside = f" {other} " in f" {text} " and (len(other.split()) >= 3 or text == other)
        return grams(text) & grams(other) or is_whole_inside

    expected = [text for text in train if not any(matches(text, other) for other in test)]
    assert texts_of(built) == expected and texts_of(built, "test") == test
    assert built.counts()["filtered"] == {"decontaminate": 200 - len(expected)}
    assert built.counts("test")["records_in_train"] == 0


def test_decontamination_ignores_case_and_punctuation_and_sees_filtered_records(tmp_path):
    train = ['Quiz: "WHICH river, runs through Seoul?" Han', "그는 비가 많이 왔다 했다", "네 그렇습니다 맞아요", "네!"]
    files = {"a.txt": "\n".join(train), "t.txt": "which river runs through seoul\n비가 많이 왔다\n네\n"}
    clean = {"decontaminate": 4, "drop_matching": "^비가"}
    built = build(tmp_path, files, input={"splits": {"train": "a.txt", "test": "t.txt"}}, clean=clean, **TEXTS)
    assert texts_of(built) == ["네 그렇습니다 맞아요"]


def test_candidates_that_are_not_alike_stay(tmp_path):
    book = shared("corpora/gutenberg").glob("*.txt")
    source = {"paths": str(next(book)), "document_separator": r"^CHAPTER \d+"}
    counts = build(tmp_path, input=source, clean={"near_duplicates": 0.5}, sequence=RAGGED).counts()
    assert counts["records_kept"] == counts["records_read"] >= 64


PREAMBLE = " ".join(random_lines(3, seed=7))


def chat(question, answer, system=None, call=None):
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    if call:
        messages[1]["tool_calls"] = [
            {"id": question + answer + str(system), "function": {"name": "f", "arguments": call}}
        ]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + messages}


LAYOUTS = {
    "system prompt": ({"messages": "messages"}, lambda question, answer: chat(question, answer, PREAMBLE)),
    "first turn": ({"messages": "messages"}, lambda question, answer: chat(f"{PREAMBLE}\n{question}", answer)),
    "call": ({"messages": "messages"}, lambda question, answer: chat(PREAMBLE, "", call={"q": question + answer})),
    "before a text": ({}, lambda question, answer: {"text": f"{PREAMBLE} {question} {answer}"}),
    "behind a text": ({"target": "y"}, lambda question, answer: {"text": f"{question} {PREAMBLE}", "y": answer}),
    "the whole text": ({"target": "y"}, lambda question, answer: {"text": PREAMBLE, "y": f"{question} {answer}"}),
}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}{% for c in m.tool_calls or [] %}"
    "{{ c.function | tojson }}{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}"
    "<|im_start|>assistant\n{% endif %}"
)


def build_records(folder, source, clean, **splits):
    files = {f"{split}.jsonl": "\n".join(map(json.dumps, records)) for split, records in splits.items()}
    source = {"splits": {split: f"{split}.jsonl" for split in splits}} | source
    tokenizer = {}
    if "messages" in source:
        tokenizer = {"kind": "pretrained", "source": hub(SMOL), "chat_template": "t.jinja"}
    return build(folder, files | {"t.jinja": TEMPLATE}, input=source, clean=clean, tokenizer=tokenizer, sequence=RAGGED)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_most_records_share_makes_none_of_them_match(tmp_path, layout):
    source, make = LAYOUTS[layout]
    pairs = [(line[:30], line[30:60]) for line in random_lines(70)]
    train = [make(*pair) for pair in (*pairs[:60], pairs[0], (pairs[1][0], pairs[1][1] + "요"), pairs[60])]
    clean = {"deduplicate": True, "near_duplicates": 0.7, "decontaminate": 13, "drop_leaks": False}
    built = build_records(tmp_path, source, clean, train=train, test=[make(*pair) for pair in pairs[60:]])
    assert built.counts()["filtered"] == {"deduplicate": 1, "near_duplicates": 1, "decontaminate": 1}
    assert built.counts("test")["records_kept"] == 10


def random_words(count, draw):
    return " ".join("".join(draw.choices("abcdefghijklmnop", k=6)) for _ in range(count))


def test_several_templates_beside_a_file_of_other_texts(tmp_path):
    draw = random.Random(0)
    templates = [random_words(30, draw) for _ in range(3)]
    files = {
        name: "".join(f"{templates[number % 3]} {random_words(5, draw)}\n" for number in range(count))
        for name, count in (("a.txt", 4500), ("test.txt", 30))
    }
    files["b.txt"] = "".join(f"{random_words(40, draw)}\n" for _ in range(250))
    source = {"splits": {"train": ["a.txt", "b.txt"], "test": "test.txt"}}
    built = build(tmp_path, files, input=source, clean={"near_duplicates": 0.7, "decontaminate": 13})
    assert (built.counts()["rows"], built.counts("test")["rows"]) == (4750, 30)


def test_a_passage_that_all_of_test_asks_about_is_not_in_train(tmp_path):
    draw = random.Random(0)
    passage, others = random_words(80, draw), [{"text": random_words(20, draw)} for _ in range(50)]
    test = [{"text": f"{passage} {random_words(6, draw)}"} for _ in range(25)]
    built = build_records(tmp_path, {}, {"decontaminate": 13}, train=[*others, {"text": f"so {passage}"}], test=test)
    assert built.counts()["filtered"] == {"decontaminate": 1}


def test_a_chat_is_the_same_under_another_system_prompt(tmp_path):
    source = {"messages": "messages"}
    train = [chat("비?", "네", "가"), chat("비?", "네", "나"), chat("눈?", "네", "가"), chat("해?", "네")]
    built = build_records(tmp_path, source, {"deduplicate": True}, train=train, test=[chat("눈?", "네")])
    assert built.counts()["filtered"] == {"deduplicate": 1, "drop_leaks": 1}
    train = [chat(f"질문 {number}", "네", system) for number in range(40) for system in ("가", "나", None)]
    built = build_records(tmp_path, source | {"splits": {"train": "train.jsonl", "test": 0.5}}, {}, train=train)
    assert built.counts()["records_filtered"] == built.counts()["rows"] % 3 == 0


def test_a_system_prompt_that_holds_the_content_is_compared(tmp_path):
    draw, source = random.Random(0), {"messages": "messages"}
    chats = [chat("Is this spam?", draw.choice(["Yes", "No"]), random_words(20, draw)) for _ in range(80)]
    clean = {"deduplicate": True, "near_duplicates": 0.8, "decontaminate": 13}
    built = build_records(tmp_path, source, clean, train=[*chats[:50], chats[0]], test=chats[49:])
    assert (built.counts()["rows"], built.counts("test")["rows"]) == (49, 31)
    built = build_records(tmp_path, source, {}, train=chats[:50], test=chats[49:52])
    assert built.counts()["filtered"] == {"drop_leaks": 1}
    built = build_records(tmp_path, source | {"splits": {"train": "train.jsonl", "test": 0.3}}, {}, train=chats)
    assert 15 < built.counts("test")["rows"] == 80 - built.counts()["rows"] < 35


def test_a_leak_in_another_case_or_spacing(tmp_path):
    train, test = [{"text": "It rains  today"}, {"text": "It snows"}], [{"text": "it\xa0rains\ntoday "}]
    assert build_records(tmp_path, {}, {}, train=train, test=test).counts()["filtered"] == {"drop_leaks": 1}


def test_train_loses_what_another_split_has_and_never_reads_its_files(tmp_path):
    files = {"d/a.txt": "비가 온다 \n눈이 온다\n비가 온다\n", "d/test.txt": "비가 온다\n달\n", "v.txt": "달\n"}
    built = build(tmp_path, files, input={"splits": {"train": "d", "test": "d/test.txt", "dev": "v.txt"}}, **TEXTS)
    assert [texts_of(built, split) for split in ("train", "test", "dev")] == [
        ["눈이 온다"],
        ["비가 온다", "달"],
        ["달"],
    ]
    assert (built.counts()["records_read"], built.counts()["filtered"]) == (3, {"drop_leaks": 2})
    assert "달" not in built.vocabulary and "비가" not in built.vocabulary
    with pytest.raises(UserError, match="never in train"):
        build(tmp_path, files, input={"splits": {"train": "v.txt", "test": "*.txt"}})


def test_a_share_that_one_text_keeps_empty_is_refused(tmp_path):
    files = {"a.csv": "text,y\n" + "".join(f"시를 써 줘,시 {number}\n" for number in range(200))}
    source = {"splits": {"train": "a.csv", "test": 0.1}, "target": "y"}
    with pytest.raises(UserError, match=r"input\.split_by"):
        build(tmp_path, files, input=source)
    assert build(tmp_path, files, input=source | {"split_by": "y"}).counts("test")["rows"] > 5


def test_a_split_whose_files_are_empty_is_refused(tmp_path):
    with pytest.raises(UserError, match="the files of test hold no records"):
        build(tmp_path, {"a.txt": "비", "b.txt": ""}, input={"splits": {"train": "a.txt", "test": "b.txt"}})


def test_weights_repeat_and_thin_out_train_alone(tmp_path):
    files = {
        f"{name}/a.txt": "".join(f"{name} {number}\n" for number in range(400)) for name in ("often", "rare", "plain")
    }
    source = {"paths": list(files), "splits": {"test": 0.1}, "weights": {"often": 2.5, "rare/*.txt": 0.25}}
    built, plain = (build(tmp_path, files, input=source | more, **TEXTS) for more in ({}, {"weights": {}}))
    assert texts_of(built, "test") == texts_of(plain, "test")
    times, before = Counter(texts_of(built)), Counter(text.split()[0] for text in texts_of(plain))
    rows = Counter(text.split()[0] for text in times.elements())
    assert {count for text, count in times.items() if text.startswith("often")} == {2, 3}
    assert [rows[name] / before[name] for name in ("often", "rare", "plain")] == pytest.approx([2.5, 0.25, 1], abs=0.07)
    counts = built.counts()
    assert (counts["records_kept"], counts["rows"]) == (len(times), times.total())
    assert counts["filtered"] == {"weights": before["rare"] - rows["rare"]}
    assert counts["sources"] == {
        "often": 2 * rows["often"],
        "rare/*.txt": 2 * rows["rare"],
        "all other files": 2 * rows["plain"],
    }
    assert 'id="sources"' in (built.path / "report.html").read_text("utf-8")

    shuffled = texts_of(
        build(tmp_path, files, input=source, sequence=RAGGED, output={"tokens": True, "shuffle_seed": 1})
    )
    assert Counter(shuffled) == times and sum(map(str.__eq__, shuffled, shuffled[1:])) < 10
    packed = build(tmp_path, files, input=source, sequence={"max_length": 30, "overflow": "pack"})
    assert np.sum(packed.column("attention_mask")) == 3 * times.total()
    with pytest.raises(UserError, match="names no file"):
        build(tmp_path, files, input=source | {"weights": {"absent/*": 2}})


def test_the_ready_config_makes_packed_rows_without_personal_data(tmp_path):
    config = load_config(ROOT / "run_configs/pretraining.yaml", {"output": {"path": tmp_path}})
    dataset = Dataset.open(run(config).path)
    assert {"near_duplicates", "min_chars"} <= dataset.manifest.splits["train"].filtered.keys()
    text = dataset.encoder().decode(dataset.table()["input_ids"].combine_chunks().flatten().to_pylist(), False)
    assert "[PHONE]" in text and "010-" not in text and "<doc" not in text
