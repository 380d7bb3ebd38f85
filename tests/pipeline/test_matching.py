"""Near duplicates, decontamination and weights: the records that depend on other records or on their file."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from malmoi.pipeline import Dataset, load_config, run
from malmoi.transforms.cleaning import Verdict, judge_keys
from malmoi.transforms.errors import UserError
from support import RAGGED, ROOT, build
from texts import kowiki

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
        "clean": {"near_duplicates": 0.8, "deduplicate": True},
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


def test_a_million_records_with_one_key():
    places = np.arange(10**6)[::-1].copy()
    keys = pa.record_batch({"key": np.full(10**6, 8, np.uint64), "split": np.zeros(10**6, np.uint8), "place": places})
    found, verdicts = judge_keys([keys])
    assert found.tolist() == list(range(1, 10**6)) and set(verdicts.tolist()) == {Verdict.NEAR_DUPLICATE}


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
    expected = [text for text in train if not any(grams(text) & grams(other) for other in test)]
    assert texts_of(built) == expected and texts_of(built, "test") == test
    assert built.counts()["filtered"] == {"decontaminate": 200 - len(expected)}
    assert built.counts("test")["records_in_train"] == sum(text in expected for text in test)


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
