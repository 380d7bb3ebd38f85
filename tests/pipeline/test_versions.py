import json
import os
import shutil
import subprocess
import sys

import pytest

from malmoi.pipeline import Dataset, load_config, run
from malmoi.transforms.errors import GateError, MalmoiError, UserError
from support import POINTERS, build, malmoi, write_files

MONDAY = {"data/1.txt": "해 달 달\n별 달\n"}
TUESDAY = {"data/2.txt": "비 비 비 비 눈 해\n"}
FOLDER = {"paths": "data"}


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in (folder / "datasets").rglob("*") if path.is_file()}


def answer(*arguments, status=0):
    done = malmoi(*arguments, "--json", stdin=subprocess.DEVNULL)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def tokenized(folder, **config):
    write_files(folder, {"config.yaml": json.dumps({"input": FOLDER, "output": {"path": "datasets"}} | config)})
    return run(load_config(folder / "config.yaml")).chunks_tokenized


def test_an_unchanged_rerun_writes_nothing(tmp_path):
    first = build(tmp_path, MONDAY, input=FOLDER, workers=1)
    before = snapshot(tmp_path)
    again = build(tmp_path, MONDAY, input=FOLDER, workers=2, gates={"max_oov_rate": 0.5})
    assert (again.path, again.reused, first.reused) == (first.path, True, False)
    assert {
        path: time for path, time in snapshot(tmp_path).items() if "locks" not in path.parts
    }.items() <= before.items()


def test_the_id_follows_content_and_settings_not_places_or_times(tmp_path):
    first = build(tmp_path / "a", {"in.txt": "a b"})
    assert build(tmp_path / "b", {"other.txt": "a b"}, cache=False).path.name == first.path.name
    assert build(tmp_path / "a", {"in.txt": "a b"}, sequence={"max_length": 9}).path != first.path
    status = (tmp_path / "a/in.txt").stat()
    (tmp_path / "a/in.txt").write_text("a c")
    os.utime(tmp_path / "a/in.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert build(tmp_path / "a", input={"paths": "in.txt"}).vocabulary[2:] == ["a", "c"]


@pytest.mark.parametrize("after", ["scan", "tokenize"])
def test_input_that_changes_during_the_run_fails_it(tmp_path, after):
    write_files(tmp_path, MONDAY)

    def meddle(stage, done, total):
        if (stage, done) == (after, total):
            (tmp_path / "data/1.txt").write_text("해 달 달\n별 별\n", "utf-8")

    with pytest.raises(MalmoiError, match="changed during the run"):
        run({"input": {"paths": tmp_path / "data"}, "output": {"path": tmp_path / "out"}}, progress=meddle)
    assert not list(tmp_path.glob("out/dataset/*"))


def test_only_new_files_are_tokenized_and_the_bytes_are_those_of_a_fresh_run(tmp_path):
    write_files(tmp_path, TUESDAY)
    assert tokenized(tmp_path) == 1
    write_files(tmp_path, MONDAY)
    assert tokenized(tmp_path) == 1
    fresh = build(tmp_path / "fresh", MONDAY | TUESDAY, input=FOLDER)
    assert build(tmp_path, input=FOLDER).digests() == fresh.digests()
    output = {"path": "datasets", "tokens": True, "provenance": True, "shuffle_seed": 1, "formats": "tfrecord"}
    assert tokenized(tmp_path, sequence={"max_length": 3, "add_special_tokens": True}, output=output) == 0
    assert tokenized(tmp_path, clean={"lowercase": True}) == 2
    assert tokenized(tmp_path, sequence={"max_length": 5}, cache=False) == 2


@pytest.mark.parametrize("damage", [lambda data: data[:-60] + b"\1" + data[-59:], lambda data: data[:9], lambda _: b""])
def test_a_damaged_cache_entry_is_rebuilt(tmp_path, damage):
    build(tmp_path, MONDAY, input=FOLDER)
    (entry,) = tmp_path.glob("datasets/.malmoi/cache/*")
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert tokenized(tmp_path, sequence={"max_length": 4}) == 1
    assert entry.read_bytes() == whole


def test_extending_keeps_every_id(tmp_path):
    nightly = {
        "input": FOLDER,
        "vocabulary": {"extend": "latest", "oov": "last"},
        "sequence": {"max_length": "longest"},
    }
    first = build(tmp_path, MONDAY, **nightly)
    assert first.vocabulary == ["[PAD]", "달", "해", "별", "[UNK]"]
    assert build(tmp_path, **nightly).reused
    second = build(tmp_path, TUESDAY, **nightly)
    assert second.vocabulary == [*first.vocabulary, "비", "눈"]
    assert second.column("input_ids") == [[2, 1, 1], [3, 1, 0], [5, 5, 5]]
    assert (first.manifest["parent"], second.manifest["parent"]) == (None, first.path.name)
    again = build(tmp_path, **nightly)
    assert (again.reused, again.path) == (True, second.path)


@pytest.mark.parametrize(("limit", "is_full"), [({"max_size": 6}, True), ({"max_new_tokens": 1}, False)])
def test_an_extension_stops_at_its_limits(tmp_path, limit, is_full):
    build(tmp_path, MONDAY, input=FOLDER)
    second = build(tmp_path, TUESDAY, input=FOLDER, vocabulary={"extend": "datasets/dataset", **limit})
    assert second.vocabulary[5:] == ["비"]
    assert any("full" in warning for warning in second.manifest["warnings"]) == is_full


def test_reuse_inherits_vocabulary_classes_and_length(tmp_path):
    labelled = {"label": "label"}
    parent = build(
        tmp_path,
        {"a.csv": "text,label\n해 달,b\n달,c\n"},
        input=labelled,
        vocabulary={"pad_token": "<p>"},
        sequence={"max_length": 3, "pad_value": -1},
    )
    child = build(tmp_path, {"b.csv": "text,label\n비 해,c\n"}, input=labelled, vocabulary={"reuse": parent.path})
    assert child.digests()["vocabulary.parquet"] == parent.digests()["vocabulary.parquet"]
    assert (child.column("input_ids"), child.column("labels")) == ([[1, 3, -1]], [1])
    new_class = {"c.csv": "text,label\n해,a\n"}
    with pytest.raises(UserError, match="'a' is not one of the parent's classes"):
        build(tmp_path, new_class, input=labelled, vocabulary={"reuse": parent.path})
    extended = build(tmp_path, new_class, input=labelled, vocabulary={"extend": parent.path})
    assert extended.manifest["label_names"] == ["b", "c", "a"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tokenizer": {"kind": "jaso"}}, "another tokenizer"),
        ({"vocabulary": {"oov": "last"}}, "vocabulary.oov"),
        ({"vocabulary": {"max_size": 3}}, "max_size"),
        ({"sequence": {"add_special_tokens": True}}, "special tokens"),
        ({"clean": {"lowercase": True}}, "clean.lowercase"),
    ],
)
def test_a_setting_that_would_move_an_id_is_refused(tmp_path, settings, cause):
    build(tmp_path, MONDAY, input=FOLDER, workers=1)
    vocabulary = {"extend": "latest", **settings.get("vocabulary", {})}
    with pytest.raises(UserError, match=cause):
        build(tmp_path, TUESDAY, input=FOLDER, **settings | {"vocabulary": vocabulary})


def test_an_extension_that_is_overtaken_starts_again_from_the_winner(tmp_path):
    build(tmp_path, MONDAY, input=FOLDER)
    write_files(tmp_path, {"slow.txt": "눈"})
    winners = []

    def overtake(stage, done, total):
        if (stage, done) == ("write", total) and not winners:
            winners.append(build(tmp_path, {"fast.txt": "비"}, vocabulary={"extend": "latest"}))

    config = {"input": {"paths": tmp_path / "slow.txt"}, "output": {"path": tmp_path / "datasets"}}
    result = run(config | {"vocabulary": {"extend": "latest"}}, progress=overtake)
    assert result.manifest.parent == winners[0].path.name
    assert Dataset.open(result.path).vocabulary.tokens.to_pylist()[5:] == ["비", "눈"]
    assert len(list(tmp_path.glob("datasets/dataset/*/"))) == 3


@pytest.mark.engines
def test_runs_at_once_leave_whole_versions(tmp_path):
    write_files(tmp_path, MONDAY)
    command = [sys.executable, "-m", "malmoi.pipeline", "run", "--set", "input.paths=data", "--set"]
    runs = [
        subprocess.Popen([*command, f"sequence.max_length={length}"], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        for length in (4, 4, 5)
    ]
    folders = {process.communicate()[0].strip() for process in runs}
    assert [process.returncode for process in runs] == [0, 0, 0]
    assert len(folders) == 2
    assert all(answer("verify", folder)["ok"] for folder in folders)
    assert Dataset.open(tmp_path / "datasets/dataset").path in folders


@pytest.mark.parametrize("gate", ["max_oov_rate", "max_truncated_rate"])
def test_past_a_gate_latest_stays(tmp_path, gate):
    first = build(tmp_path, MONDAY | TUESDAY, input={"paths": "data/1.txt"})
    settings = {"input": {"splits": {"train": "data/1.txt", "test": "data/2.txt"}}, "sequence": {"max_length": 4}}
    with pytest.raises(GateError, match=f"test: .*gates.{gate}"):
        build(tmp_path, gates={gate: 0.5}, **settings)
    assert sorted(path.name for path in first.path.parent.iterdir()) == sorted([*POINTERS, first.path.name])
    build(tmp_path, **settings)
    with pytest.raises(GateError):  # nor does a version that exists get past a new gate
        build(tmp_path, gates={gate: 0.5}, **settings)


def test_verify_finds_each_kind_of_damage_and_a_run_mends_it(tmp_path):
    built = build(tmp_path, MONDAY, input=FOLDER, output={"num_shards": 2})
    assert answer("verify", built.path.parent)["problems"] == []
    flipped, missing = sorted(built.path.glob("parquet/*"))
    data = bytearray(flipped.read_bytes())
    data[20] ^= 1
    flipped.write_bytes(data)
    missing.rename(built.path / "stray")
    assert answer("verify", built.path, status=3)["problems"] == [
        f"parquet/{missing.name} is missing",
        f"parquet/{flipped.name} does not have its checksum",
        "stray is a stray file",
    ]
    (built.path / "stray").unlink()
    assert not build(tmp_path, input=FOLDER, output={"num_shards": 2}).reused
    assert answer("verify", built.path)["ok"]


def test_diff_tells_whether_a_model_can_go_on(tmp_path):
    first = build(tmp_path, MONDAY, input=FOLDER).path
    reused = build(tmp_path, TUESDAY, input=FOLDER, vocabulary={"reuse": first}).path
    extended = build(tmp_path, input=FOLDER, vocabulary={"extend": first}).path
    ranked_anew = build(tmp_path, input=FOLDER).path
    found = [answer("diff", first, other) for other in (reused, extended, ranked_anew)]
    assert [(each["compatible"], each["ids_stable"]) for each in found] == [(True, True), (False, True), (False, False)]
    assert found[1]["tokens"]["added"] == {"count": 2, "examples": ["비", "눈"]}
    assert found[2]["tokens"]["renumbered"]["examples"] == ["달", "해", "별"]
    assert found[2]["inputs"]["added"] == [str(tmp_path / "data/2.txt")]
    assert found[2]["counts"]["train.rows"] == [2, 3]
    assert "3 tokens have other ids" in malmoi("diff", first, ranked_anew).stdout


def test_prune_keeps_tagged_versions_and_the_latest(tmp_path):
    tagged, old, latest = (build(tmp_path, MONDAY, input=FOLDER, sequence={"max_length": n}).path for n in (3, 4, 5))
    root = latest.parent
    write_files(root, {"notes/mine.txt": "not ours", "0123456789abcdef/parquet/left": "over"})
    for path in root.rglob("*"):
        os.utime(path, (0, 0))
    answer("tag", f"{root}@{tagged.name}", "배포")
    assert Dataset.open(f"{root}@배포").path == str(tagged)
    listed = answer("versions", root)["versions"]
    assert [(each["tags"], each["latest"]) for each in listed] == [(["배포"], False), ([], False), ([], True)]

    shown = answer("prune", root)
    assert {each["path"] for each in shown["prunable"]} == {str(old), str(root / "0123456789abcdef")}
    assert old.exists() and not shown["deleted"]
    assert len(answer("prune", root, "--yes", "--cache")["deleted"]) == 3
    assert {path.name for path in root.iterdir()} == {tagged.name, latest.name, *POINTERS, "tags.json", "notes"}
    assert not list(tmp_path.glob("datasets/.malmoi/cache/*"))


def test_a_child_takes_the_parents_cleaning_and_shape(tmp_path):
    sequence = {"max_length": 2, "truncating": "pre"}
    parent = build(
        tmp_path, {"a.txt": "A b c"}, clean={"lowercase": True, "strip_punctuation": True}, sequence=sequence
    )
    child = build(tmp_path, {"b.txt": "a B, C"}, vocabulary={"reuse": parent.path})
    assert child.column("input_ids") == parent.column("input_ids") == [[3, 4]]
    with pytest.raises(UserError, match="pads with 0"):
        build(tmp_path, {"b.txt": "a"}, vocabulary={"reuse": parent.path}, sequence={"pad_value": "after_vocabulary"})


def test_packing_does_not_inherit_the_lack_of_a_length(tmp_path):
    parent = build(tmp_path, {"a.txt": "a b"}, sequence={"max_length": None, "add_special_tokens": True})
    child = build(tmp_path, {"a.txt": "a b"}, vocabulary={"reuse": parent.path}, sequence={"overflow": "pack"})
    assert child.column("input_ids") == [[2, 5, 6, 3] + [0] * 124]


def test_questions_inherit_their_length_and_a_stated_stride_is_another_version(tmp_path):
    files = {"q.jsonl": json.dumps({"question": "q", "context": "a b c d e f g h"})}
    settings = {"input": {"format": "squad"}, "workers": 1}
    parent = build(tmp_path, files, sequence={"max_length": "longest"}, **settings)
    assert not build(tmp_path, files, sequence={"max_length": "longest", "stride": 0}, **settings).reused
    assert build(tmp_path, files, vocabulary={"reuse": parent.path}, **settings).manifest["max_length"] == 12
    assert build(tmp_path, files, name="new", vocabulary={"extend": "latest"}, **settings).manifest["max_length"] == 384


def test_a_night_without_labels_moves_no_class(tmp_path):
    nightly = {"vocabulary": {"extend": "latest"}, "workers": 1}
    build(tmp_path, {"1.csv": "text,y\na,neg\nb,pos"}, input={"label": "y"}, **nightly)
    build(tmp_path, {"2.txt": "c"}, **nightly)
    assert build(tmp_path, {"3.csv": "text,y\nd,pos"}, input={"label": "y"}, **nightly).column("labels") == [1]


def test_force_builds_an_extension_again_and_a_second_branch_is_warned_of(tmp_path):
    nightly = {"input": FOLDER, "vocabulary": {"extend": "latest", "max_new_tokens": 1}, "workers": 1}
    first, second = build(tmp_path, MONDAY, **nightly), build(tmp_path, TUESDAY, **nightly)
    whole = second.digests()
    next(second.path.glob("parquet/*")).write_bytes(b"damaged")
    assert build(tmp_path, force=True, **nightly).digests() == second.digests() == whole
    branch = build(tmp_path, {"other.txt": "안개"}, vocabulary={"extend": first.path})
    assert second.path.name in branch.manifest["warnings"][0]


def test_a_copied_version_is_never_pruned_and_a_damaged_one_is_named(tmp_path):
    version = build(tmp_path, MONDAY, input=FOLDER).path
    copy = shutil.copytree(version, tmp_path / "models" / version.name)
    assert "copy" in answer("prune", copy, "--yes", status=2)["error"]
    (copy / "vocabulary.parquet").write_bytes(b"damaged")
    assert "malmoi verify" in answer("encode", copy, "해", status=2)["error"]


def test_a_newer_format_is_refused(tmp_path):
    folder = shutil.copytree(build(tmp_path, MONDAY, input=FOLDER).path, tmp_path / "copy")
    (folder / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="upgrade malmoi"):
        Dataset.open(folder)
