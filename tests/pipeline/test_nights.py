"""A broken night stops with no gate in the config; and dates, retries and rollbacks move neither LATEST nor an id."""

import base64
import json
import unicodedata
from importlib.metadata import version

import pyarrow.parquet as pq
import pytest

from malmoi.pipeline import Dataset, load_config
from malmoi.transforms.errors import GateError, UserError
from night_support import CLASSES, Nightly, as_tsv, date_of, reviews, tokens_of
from support import MBERT, hub, malmoi, shared, write_files

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYOUTS = {"accumulating": "in/*.tsv", "a file a day": "in/{date}.tsv", "a window": "in/{date-1d..date}.tsv"}


def broken_nights(rows, yesterday):
    """Each with the gates that may stop it."""
    return {
        "empty texts": (as_tsv(("", label) for _, label in rows), {"max_empty_rate"}),
        "mojibake": (
            as_tsv((text.encode().decode("cp437"), label) for text, label in rows),
            {"sharp_drift", "unfit_input"},
        ),
        "question marks": (
            as_tsv((text.encode("ascii", "replace").decode(), label) for text, label in rows),
            {"sharp_drift"},
        ),
        "error pages": (as_tsv(("503 Service Unavailable", label) for _, label in rows), {"sharp_drift"}),
        "no labels": (as_tsv((text, "") for text, _ in rows), {"max_unlabelled_rate"}),
        "no label column": (
            "text\n" + "".join(f"{text}\n" for text, _ in rows),
            {"max_unlabelled_rate", "unfit_input"},
        ),
        "one label": (as_tsv((text, rows[0][1]) for text, _ in rows), {"sharp_drift"}),
        "swapped": (as_tsv((label, text) for text, label in rows), {"new_classes", "unfit_input"}),
        "no header": (as_tsv(rows).partition("\n")[2], {"unfit_input"}),
        "base64": (as_tsv((base64.b64encode(text.encode()).decode(), label) for text, label in rows), {"sharp_drift"}),
        "delivered twice": (as_tsv(yesterday), {"delivered_twice"}),
    }


def check_broken_nights(job, day, rows, yesterday, command):
    latest = job.latest
    for name, (content, gates) in broken_nights(rows, yesterday).items():
        job.deliver(day, content)
        failure = command(*job.arguments(day), status=3)
        assert failure["code"] == "gate" and gates & set(failure["gates"]), (name, failure)
        assert str(job.file(day)) in failure["error"], name
        assert not any(text[:15] in failure["error"] for text, _ in rows if len(text) > 15), name
        assert job.latest == latest


@pytest.mark.parametrize(
    ("paths", "settings"),
    [*((paths, {}) for paths in LAYOUTS.values()), ("in/*.tsv", {"output": {"append": True}})],
    ids=[*LAYOUTS, "appending"],
)
def test_a_broken_night_stops_and_leaves_nothing_behind(paths, settings, tmp_path, command):
    job = Nightly(tmp_path, paths, settings)
    for day in (0, 1, 2):
        job.deliver(day)
    job.run(1), job.run(2)
    check_broken_nights(job, 3, reviews(3), reviews(2), command)
    mended = job.night(3)
    assert mended.manifest.label_names == sorted(CLASSES) and "503" not in tokens_of(mended)


@pytest.mark.engines
@pytest.mark.parametrize(("layout", "kind"), [("accumulating", "word"), ("a file a day", "word")])
def test_thirty_nights_of_real_reviews_raise_no_false_alarm(layout, kind, tmp_path, command):
    lines = shared("corpora/nsmc/train_sample.txt").read_text("utf-8").splitlines()[1:]
    rows = [line.replace('"', "").split("\t")[1:] for line in lines]
    settings = {"tokenizer": {"kind": "pretrained", "source": hub(MBERT)}} if kind == "mbert" else {}
    job, nights = Nightly(tmp_path, LAYOUTS[layout], settings), [rows[at : at + 300] for at in range(0, 9300, 300)]
    for day in range(30):
        assert job.night(day, nights[day]).version == job.latest
    check_broken_nights(job, 30, nights[30], nights[29], command)


def test_one_bad_file_among_the_new_ones_is_named(tmp_path):
    job = Nightly(tmp_path)
    job.night(1)
    job.deliver(2), job.deliver(3, [("", "보통")] * 15 + reviews(3, 5)), job.deliver(4)
    with pytest.raises(GateError, match=f"^{job.file(3)}: 15 of 20 records are empty") as caught:
        job.run(4)
    assert str(job.file(2)) not in str(caught.value)


def test_a_new_file_is_judged_alone_among_many_small_ones(tmp_path):
    job = Nightly(tmp_path)
    for day in range(120):
        job.deliver(day, reviews(day, 12))
    job.run(120)
    with pytest.raises(GateError, match="11 of 12 records have no label"):
        job.night(121, [(text, "") for text, _ in reviews(121, 11)] + reviews(0, 1))


def test_a_language_or_a_class_to_each_file_is_no_drift(tmp_path):
    job = Nightly(tmp_path)
    for day in (1, 2, 3):
        english = [(f"the rain in w{day}x{row} stays", "영어") for row in range(15)]
        write_files(tmp_path, {f"in/{day}-en.tsv": as_tsv(english)})
        assert not job.night(day, reviews(day, 600)).reused


PARTS = {
    "pair": {"input": {"text_pair": "more"}},
    "target": {"input": {"target": "more", "label": None}},
    "chat": {"task": "chat", "input": {"target": "more", "label": None}, "sequence": {"max_length": 99}},
}


@pytest.mark.parametrize("name", PARTS)
def test_each_part_of_a_record_is_judged(name, tmp_path, command):
    tokenizer = {"tokenizer": {"kind": "pretrained", "source": hub(SMOL)}} if name == "chat" else {}
    job = Nightly(tmp_path, settings=PARTS[name] | tokenizer)

    def deliver(day, first=str, second=str):
        rows = (
            (f"{first(text)}\t{second(other)}", y)
            for (text, y), (other, _) in zip(reviews(day), reviews(day + 50), strict=True)
        )
        job.deliver(day, as_tsv(rows).replace("text\t", "text\tmore\t", 1))

    deliver(1)
    job.run(1)
    for changes, gate in (
        ({"first": lambda text: ""}, "max_empty_rate"),
        ({"second": lambda text: ""}, "max_empty_rate"),
        ({"second": lambda text: "가가 가나 가다"}, "sharp_drift"),
        ({"second": lambda text: text.encode().decode("cp437")}, "sharp_drift"),
    ):
        deliver(2, **changes)
        failure = command(*job.arguments(2), status=3)
        assert gate in failure["gates"] and str(job.file(2)) in failure["error"]
    deliver(2)
    assert not job.run(2).reused


def test_empty_targets_fail_on_a_first_run_too(tmp_path):
    with pytest.raises(GateError, match="120 of 120 targets are empty"):
        Nightly(tmp_path, settings={"input": {"label": None, "target": "y"}}).night(
            1, [(text, "") for text, _ in reviews(1)]
        )


def test_files_that_are_cut_converted_or_of_another_split(tmp_path, command):
    job = Nightly(tmp_path, settings={"input": {"splits": {"test": "test/*.tsv"}}})
    write_files(tmp_path, {"test/1.tsv": as_tsv(reviews(91)), "in/0.tsv": "text\ty\n"})
    job.deliver(1), job.night(2)
    mojibake = as_tsv((text.encode().decode("cp437"), y) for text, y in reviews(92))
    for name, content, gate in (
        ("in/3.tsv", as_tsv(reviews(3))[:-2], "new_classes"),
        ("in/3.tsv", as_tsv(reviews(2)).replace("\n", "\r\n"), "delivered_twice"),
        ("test/2.tsv", mojibake, "sharp_drift"),
        (f"in/{date_of(1)}.tsv", as_tsv(reviews(1)[:20]), "size_collapse"),
    ):
        write_files(tmp_path, {name: content})
        failure = command(*job.arguments(3), status=3)
        assert failure["gates"] == [gate] and name in failure["error"]
        (tmp_path / name).unlink()
    job.deliver(1, as_tsv(reviews(1)).replace("\n", "\r\n"))
    job.deliver(4, [])
    assert not job.night(3).reused


def test_several_labels_may_not_vanish(tmp_path):
    job = Nightly(tmp_path, settings={"input": {"label_type": "multi"}})
    job.night(1)
    with pytest.raises(GateError, match=r"have 0\.0 labels each"):
        job.night(2, [(text, "") for text, _ in reviews(2)])


def test_a_collapse_and_a_stale_delivery_fail(tmp_path, command):
    job = Nightly(tmp_path, "in/{date}.tsv")
    job.night(1), job.night(2)
    for rows, gate in ((reviews(3, 30), "size_collapse"), (reviews(1), "delivered_twice")):
        job.deliver(3, rows)
        assert command(*job.arguments(3), status=3)["gates"] == [gate]


def test_accept_overrules_only_the_gates_that_the_config_does_not_set(tmp_path, command):
    job = Nightly(tmp_path, settings={"gates": {"max_truncated_rate": 0.4}})
    job.night(1)
    job.deliver(2, [("가가 " * 20, "보통")] * 50)
    assert command(*job.arguments(2), "--accept", status=3)["gates"] == ["max_truncated_rate"]
    job.deliver(2, [(text, "") for text, _ in reviews(2, 200)])
    accepted = command(*job.arguments(2), "--accept")
    assert job.latest == accepted["version"] and job.run(2).reused
    assert not job.night(3, reviews(3, 200)).reused


def test_other_settings_make_no_night_but_a_date_that_a_scheduler_fills_in_does(tmp_path):
    job = Nightly(tmp_path)
    job.deliver(1), job.deliver(2, reviews(2, 20))
    job.run(1, f"input.paths={job.file(1)}")
    with pytest.raises(GateError, match="only 20 records"):
        job.run(2, f"input.paths={job.file(2)}", "gates.max_oov_rate=0.9")
    assert not job.run(2, f"input.paths={job.file(2)}", "sequence.max_length=11").reused


def test_each_failure_has_a_code(tmp_path, command):
    job = Nightly(tmp_path, "in/{date}.tsv")

    def code(*more, status=2):
        return command(*job.arguments(1), *more, status=status)["code"]

    assert code() == "no_input"
    job.deliver(1, "text\ty\n")
    assert code() == "no_input"
    job.deliver(1)
    assert (code("--set", "sequence.max_lenght=3"), code("--set", "input.text=review")) == ("bad_config", "bad_input")
    assert code("--set", "gates.min_records=1000", status=3) == "gate"
    job.run(1)
    (job.root / "LATEST").write_text("?")
    assert code() == "damaged"


# Dates


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("{date-7d}.txt", ["2026-02-22.txt"]),
        ("{date+1d:%m%d}.txt", ["0302.txt"]),
        ("{date-2d..date}.txt", ["2026-02-27.txt", "2026-02-28.txt", "2026-03-01.txt"]),
        ("{date-3d..date-2d:%d}-{date:%d}.txt", ["26-01.txt", "27-01.txt"]),
        ("{date-1d..date:%m}/{date-1d..date:%d}.txt", ["02/28.txt", "03/01.txt"]),
        ("{date-9d..date:%m}.txt", ["02.txt", "03.txt"]),
    ],
)
def test_dates_in_paths(written, expected):
    config = load_config({"input": {"paths": f"/in/{written}"}}, date=date_of(1))
    assert list(config.input.paths) == [f"/in/{each}" for each in expected]
    assert (config.date, config.as_requested()["input"]["paths"]) == ("2026-03-01", [f"/in/{written}"])


@pytest.mark.parametrize(
    "given",
    [
        {"paths": "{date-7}"},
        {"paths": "{date..date-1d}"},
        {"paths": "{date-9999999d}"},
        {"where": "d > '{date-1d..date}'"},
    ],
)
def test_a_malformed_date_is_refused(given):
    with pytest.raises(UserError, match="date"):
        load_config({"input": given})


@pytest.mark.parametrize("vocabulary", [{"extend": "latest"}, {}])
def test_a_backfill_and_a_retry_leave_latest_alone(vocabulary, tmp_path, command):
    job = Nightly(tmp_path, "in/{date}.tsv", {"vocabulary": vocabulary})
    first, third = job.night(1), job.night(3)
    second = job.night(2)
    assert (job.latest, second.is_latest, third.is_latest) == (third.version, False, True)
    for day, result in enumerate((first, second, third), 1):
        retried = job.run(day)
        assert (retried.reused, retried.version, job.latest) == (True, result.version, third.version)
    listed = command("versions", job.root)["versions"]
    assert [each["date"] for each in listed] == ["2026-03-01", "2026-03-03", "2026-03-02"]
    assert job.run(1, force=True).version == first.version and job.latest == third.version


def test_a_day_without_news_reuses_the_latest_also_when_it_is_retried(tmp_path):
    job = Nightly(tmp_path)
    first = job.night(1)
    assert job.run(2).version == first.version
    job.night(3)
    job.file(3).unlink()
    assert job.run(2).version == first.version != job.latest


# Ids


def starts_with(later, earlier):
    return tokens_of(later)[: len(tokens_of(earlier))] == tokens_of(earlier)


def test_a_backfills_ids_stay_even_through_prune(tmp_path, command):
    job = Nightly(tmp_path, "in/{date}.tsv")
    job.night(2)
    backfill = job.night(1)
    command("prune", job.root, "--yes")
    assert starts_with(job.night(3), backfill)


@pytest.mark.parametrize("loses_log", [False, True])
def test_a_rollback_gives_away_only_the_ids_of_untagged_versions(loses_log, tmp_path, command):
    job = Nightly(tmp_path, "in/{date}.tsv")
    first, tagged, bad = job.night(1), job.night(2), job.night(3)
    command("tag", tagged.path, "deployed")
    command("rollback", job.root, first.version)
    if loses_log:
        (job.root / "log.json").write_text("[{")
    later = job.night(4)
    assert starts_with(later, tagged) and "w3x0" not in tokens_of(later)
    command("tag", later.path, "staging")
    assert "staging" in command("rollback", job.root, bad.version, status=2)["error"]


def test_a_rolled_back_version_returns_only_if_accepted(tmp_path, command):
    job = Nightly(tmp_path)
    first, bad = job.night(1), job.night(2)
    command("rollback", job.root)
    assert [each["rolled_back"] for each in command("versions", job.root)["versions"]] == [False, True]
    for day in (2, 3):
        assert command(*job.arguments(day), status=3)["gates"] == ["rolled_back"]
        command("prune", job.root, "--yes")
    job.deliver(3)
    assert f"{job.file(2)}: it came with {bad.version}" in command(*job.arguments(3), status=3)["error"]
    job.file(3).unlink()
    assert job.latest == first.version
    assert job.run(2, accept=True).version == bad.version == job.latest


def test_extend_keeps_the_class_ids_of_a_pretrained_tokenizer(tmp_path):
    write_files(tmp_path, {"vocab.txt": "[PAD]\n[UNK]\n[CLS]\n[SEP]\n비\n"})
    job = Nightly(tmp_path, settings={"tokenizer": {"kind": "pretrained", "source": "vocab.txt"}})
    first = job.night(1, [("비", "b"), ("비", "c")])
    second = job.night(2, [("비", "a")])
    assert second.manifest.label_names == ["b", "c", "a"] and tokens_of(second) == tokens_of(first)

    job.run(2, "vocabulary.extend=null")
    with pytest.raises(GateError, match="extend: latest"):
        job.night(3, [("비", "aa")], "vocabulary.extend=null")


# Forgetting


def stored_text(folder):
    """All that the files below a folder hold, as far as it can be read."""
    for path in filter(lambda each: each.is_file(), folder.rglob("*")):
        yield (
            str(pq.read_table(path).to_pydict())
            if path.suffix == ".parquet"
            else path.read_bytes().decode(errors="replace")
        )


@pytest.mark.parametrize(
    ("kind", "is_deleted", "append"),
    [
        ("word", True, False),
        ("word", False, True),
        ("wordpiece", False, False),
        ("bpe", False, False),
        ("unigram", True, False),
    ],
)
def test_a_forgotten_name_is_in_no_file_and_all_ids_stay(kind, is_deleted, append, tmp_path, command):
    settings = {"tokenizer": {"kind": kind}, "input": {"keep": "text"}, "gates": {"max_rejected_rate": 0.5}}
    settings["vocabulary"] = {"extend": "latest", "max_size": 3000}
    job = Nightly(tmp_path, settings=settings | {"output": {"tokens": True, "append": append}})
    personal = [("홍길동 가가 홍길동은 Kildare KILDARE Kildareshire", "홍길동")] * 30 + [("홍길동\t너무", "많다")]
    first = job.night(1, personal + reviews(1))
    with pytest.raises(GateError):
        job.night(2, [("홍길동", "")] * 20)
    job.file(2).unlink()
    if is_deleted:
        job.deliver(1)
    write_files(tmp_path, {"names.txt": "홍길동\nkildare\n"})
    forget = f"vocabulary.forget={tmp_path}/names.txt"
    second = job.run(2, forget, accept=True)
    before, after = tokens_of(first), tokens_of(second)
    erased = [index for index, token in enumerate(before) if after[index] != token]
    assert erased and [after[index] for index in erased] == [f"[FORGOTTEN] {index}" for index in erased]
    assert len(erased) < 20 and ("Kildareshire" in after) == (kind == "word")
    assert (
        command("diff", first.path, second.path)["ids_stable"]
        or second.manifest.label_names != first.manifest.label_names
    )
    assert set(Dataset.open(second.path).encoder().encode("홍길동 Kildare")["input_ids"]).isdisjoint(erased)

    job.night(3, None, forget)
    command("prune", job.root, "--cache", "--yes")
    as_bytes = "홍길동".encode().decode("latin-1")[:2] + "įê¸¸ëıĻ"
    for text in stored_text(tmp_path / "out"):
        for name in (
            "홍길동",
            unicodedata.normalize("NFD", "홍길동"),
            json.dumps("홍길동")[1:-1],
            as_bytes,
            "KILDARE",
            "Kildare ",
        ):
            assert name not in text


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["vocabulary.forget=[가]"], "one letter"),
        (["vocabulary.forget=[가가]", "clean.drop_matching=가가"], "the manifest would store"),
        (["vocabulary.forget=[가가]", "vocabulary.extend=null", "vocabulary.reuse=latest"], "use extend"),
    ],
)
def test_a_name_that_cannot_be_forgotten_is_refused(overrides, message, tmp_path):
    job = Nightly(tmp_path)
    job.night(1)
    with pytest.raises(UserError, match=message):
        job.run(1, *overrides)


def test_a_backfill_cannot_forget_before_the_latest_has(tmp_path):
    job, forget = Nightly(tmp_path, "in/{date}.tsv"), "vocabulary.forget=[w1x7]"
    job.night(1), job.night(2)
    with pytest.raises(UserError, match="first run with them for the latest"):
        job.run(1, forget)
    assert "w1x7" not in tokens_of(job.run(2, forget)) + tokens_of(job.run(1, forget))


def test_a_pretrained_tokenizer_forgets_in_texts_and_kept_columns(tmp_path):
    write_files(tmp_path, {"vocab.txt": "[PAD]\n[UNK]\n[CLS]\n[SEP]\n비\n"})
    job = Nightly(
        tmp_path, settings={"tokenizer": {"kind": "pretrained", "source": "vocab.txt"}, "input": {"keep": "text"}}
    )
    result = job.night(1, [("비 홍길동", "a"), ("비", "a"), ("비 비", "b")], "vocabulary.forget=[홍길동]")
    assert Dataset.open(result.path).table()["text"][0].as_py() == "비 [UNK]"


def test_a_date_far_ahead_is_refused():
    with pytest.raises(UserError, match="over a year ahead"):
        load_config({}, date=date_of(99_999))


def test_prune_finishes_what_a_killed_one_began_and_mends_the_pointer(tmp_path, command):
    job = Nightly(tmp_path)
    first = job.night(1)
    pointer = (job.root / ".huggingface.yaml").read_bytes()
    second = job.night(2)
    (job.root / first.version / "manifest.json").unlink()
    (job.root / ".huggingface.yaml").write_bytes(pointer)
    command("prune", job.root, "--yes")
    assert not (job.root / first.version).exists() and second.version in (job.root / ".huggingface.yaml").read_text()


def test_the_version_is_printed():
    assert malmoi("--version").stdout == f"malmoi {version('malmoi')}\n"
