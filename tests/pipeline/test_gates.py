"""A bad day's data fails a gate or draws a warning, and `diff` shows how it differs."""

import datetime
import json
import random
from collections import Counter
from pathlib import Path

import pytest
from scipy.spatial.distance import jensenshannon

from malmoi.pipeline import load_config, run
from malmoi.pipeline.versions.drift import distance
from malmoi.transforms.errors import GateError, UserError
from support import build, write_files

GOOD = [("맑은 하늘", "pos"), ("궂은 하늘", "neg")] * 20
BAD_DAYS = {
    "max_empty_rate": ([("", "pos"), ("", "neg")] * 19 + GOOD[:2], 0.5, None, ""),
    "max_unlabelled_rate": ([(text, "") for text, _ in GOOD], 0.5, None, "맑은 하늘"),
    "min_records": (GOOD[:4], 20, "size of train", "맑은 하늘"),
    "max_drift": ([(text, "neg") for text, _ in GOOD], 0.3, "labels of train drift", "맑은 하늘"),
    "max_oov_rate": ([("맑은 잡음", "pos"), *GOOD[1:]], 0, None, "맑은 잡음"),
    "max_truncated_rate": ([("맑은 하늘 하늘", "pos"), *GOOD[1:]], 0, None, "맑은 하늘 하늘"),
    "max_rejected_rate": ([("<b>", "pos,more"), *GOOD * 3], 0, None, "<b>,pos,more"),
}


def day(folder, rows, **config):
    files = {"in.csv": "text,y\n" + "".join(f"{text},{label}\n" for text, label in rows)}
    defaults = {
        "input": {"label": "y"},
        "vocabulary": {"extend": "latest", "max_new_tokens": 0},
        "sequence": {"max_length": 2},
    }
    return build(folder, files, workers=1, **defaults | config)


@pytest.mark.parametrize("gate", BAD_DAYS)
def test_a_bad_day_fails_its_gate_with_a_report_and_warns_once_accepted(gate, tmp_path):
    rows, limit, warning, sample = BAD_DAYS[gate]
    good = day(tmp_path, GOOD, gates={gate: limit})
    with pytest.raises(GateError, match=f"gates.{gate}") as caught:
        day(tmp_path, rows, gates={gate: limit})
    report = Path(caught.value.report)
    assert str(report) in str(caught.value) and [each.name for each in good.path.parent.glob("*/")] == [good.path.name]
    page = report.read_text("utf-8")
    assert sample[:5] not in str(caught.value) or not sample
    assert f"gates.{gate}" in page and "in.csv, line 2" in page and "<b>," not in page
    first = json.loads((report.parent / "samples.jsonl").read_text("utf-8").splitlines()[0])
    assert (first["gate"], first["file"], first["line"], first["text"]) == (gate, str(tmp_path / "in.csv"), 2, sample)

    warnings = day(tmp_path, rows, accept=True).manifest["warnings"] if warning else []
    assert [warning in each for each in warnings] == [True] * bool(warning)


@pytest.mark.parametrize("gate", ["max_empty_rate", "max_unlabelled_rate"])
def test_mostly_empty_or_unlabelled_records_fail_by_default(gate, tmp_path):
    with pytest.raises(GateError, match=f"gates.{gate}: 0.5"):
        day(tmp_path, [*BAD_DAYS[gate][0], GOOD[0]])


def test_a_tokenizer_that_does_not_know_the_text_is_refused(tmp_path):
    write_files(tmp_path, {"vocab.txt": "[PAD]\n[UNK]\n[CLS]\n[SEP]\nrain\n"})
    config = {"tokenizer": {"kind": "pretrained", "source": "vocab.txt"}}
    with pytest.raises(UserError, match="50% of the tokens are unknown"):
        build(tmp_path, {"a.txt": "rain 비\n" * 600}, **config)
    assert build(tmp_path, input={"paths": "a.txt"}, gates={"max_oov_rate": 0.6}, **config).counts()["rows"] == 600
    with pytest.raises(UserError, match="split_special_tokens"):
        build(tmp_path, {"a.txt": "rain [SEP] rain\n" * 20}, name="other", **config)


def test_an_ordinary_day_draws_no_warning(tmp_path):
    draw = random.Random(0)
    for size in (40, 60, 35):
        assert day(tmp_path, draw.choices(GOOD, k=size)).manifest["warnings"] == []


def test_other_words_fail_the_drift_gate_even_for_a_version_that_exists(tmp_path, command):
    settings, other = {"vocabulary": {}}, [("blue sky", "pos"), ("grey sky", "neg")]
    root = day(tmp_path, other, **settings).path.parent
    latest = day(tmp_path, GOOD, **settings).path
    with pytest.raises(GateError, match=r"commonest tokens are at a distance of 1\.000"):
        day(tmp_path, other, gates={"max_drift": 0.9}, **settings)
    assert command("run", tmp_path / "config.yaml", status=3)["report"].endswith("report.html")
    assert command("versions", root)["latest"] == latest.name
    assert day(tmp_path, GOOD, gates={"max_drift": 0}, **settings).reused


def test_a_day_with_no_record_fails_min_records(tmp_path):
    with pytest.raises(GateError, match="only 0 records"):
        day(tmp_path, [], gates={"min_records": 1})


def test_a_test_set_may_lack_all_labels_but_the_gate_needs_a_label_column(tmp_path):
    files, gates = {"a.csv": "text,y\n비,1\n", "b.csv": "text\n눈\n"}, {"max_unlabelled_rate": 0}
    built = build(tmp_path, files, input={"splits": {"train": "a.csv", "test": "b.csv"}, "label": "y"}, gates=gates)
    assert (built.counts("test")["unlabelled_records"], built.manifest["warnings"]) == (1, [])
    with pytest.raises(UserError, match=r"without input\.label"):
        build(tmp_path, files, gates=gates)


def test_diff_and_the_report_show_drift_and_the_share_of_new_tokens(tmp_path, command):
    nightly = {"vocabulary": {"extend": "latest", "max_new_tokens": 1}}
    first = day(tmp_path, GOOD, **nightly)
    second = day(tmp_path, [("궂은 비 비 눈", "neg")] * 3 + [("맑은 하늘 하늘 하늘", "pos")], accept=True, **nightly)
    assert (second.counts()["tokens_unknown_to_parent"], second.counts()["oov_tokens"]) == (9, 3)
    drift = command("diff", first.path, second.path)["drift"]
    assert drift["label_distance"] == pytest.approx(jensenshannon([1, 1], [3, 1], base=2))
    assert (drift["labels"][0], drift["lengths"]["p50"]) == (["neg", 0.5, 0.75], [2, 4])
    assert (drift["tokens_risen"][0], drift["tokens_fallen"][0]) == (["비", 0, 6 / 16], ["하늘", 0.5, 3 / 16])
    page = (second.path / "report.html").read_text("utf-8")
    assert "Tokens that rose most" in page and "did not know 56.2% of the tokens" in page


def test_scores_drift_by_their_bins_and_not_by_their_digits(tmp_path, command):
    draw = random.Random(0)
    a, b, c = (
        day(tmp_path, [("비", draw.gauss(mean, 1)) for _ in range(2000)], accept=True).path for mean in (0, 0, 2)
    )
    assert (
        command("diff", a, b)["drift"]["label_distance"] < 0.1 < 0.5 < command("diff", a, c)["drift"]["label_distance"]
    )


@pytest.mark.parametrize("seed", range(10))
def test_the_distance_is_scipys(seed):
    a, b = (Counter(random.Random(seed * 2 + side).choices("abcdef"[side:], k=8)) for side in (0, 1))
    assert distance(a, b) == pytest.approx(
        jensenshannon(*([each[name] for name in "abcdef"] for each in (a, b)), base=2)
    )


def test_diff_lists_only_the_settings_that_the_user_changed(tmp_path, command):
    write_files(tmp_path, {"01.txt": "해", "02.txt": "해 달 별"})
    base = {"input": {"paths": f"{tmp_path}/{{date:%d}}.txt"}, "output": {"path": tmp_path / "out"}}

    def version(day, *overrides):
        return run(load_config(base, overrides=overrides, date=datetime.date(2026, 1, day)), workers=1).path

    for settings in (
        ["sequence.max_length=longest"],
        ["vocabulary.extend=latest", "vocabulary.max_new_tokens=5", "name=b"],
    ):
        assert command("diff", version(1, *settings), version(2, *settings))["settings"] == {}
    changed = command("diff", version(1), version(1, "tokenizer.kind=wordpiece", "vocabulary.max_size=50000"))[
        "settings"
    ]
    assert changed == {"tokenizer.kind": ["word", "wordpiece"]}
