"""Damaged metadata, overlapping runs and rollbacks never move an id or cost a version."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import datasets
import pytest

from malmoi.pipeline import Dataset, run
from malmoi.pipeline.report import charts, page
from malmoi.pipeline.versions import identity
from malmoi.transforms.errors import GateError, UserError
from support import ROOT, Built, build, write_files

DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:9]),
    "binary": lambda path: path.write_bytes(b"\xff\0\xfe" * 9),
    "other JSON": lambda path: path.write_bytes(b"[1, {}]"),
}
GARBLING = [name for name in DAMAGE if name != "missing"]


def night(folder, text, **config):
    return build(folder, {"in.txt": text}, workers=1, **{"vocabulary": {"extend": "latest"}} | config)


@pytest.fixture(scope="module")
def three_nights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nights")
    return folder, [night(folder, text).path.name for text in ("해", "달", "별")]


@pytest.fixture
def nights(three_nights, tmp_path):
    """The folders of three versions, each of which extends the one before."""
    shutil.copytree(three_nights[0], tmp_path, dirs_exist_ok=True)
    return [tmp_path / "datasets/dataset" / version for version in three_nights[1]]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_latest_is_refused_and_the_stated_repair_works(nights, damage, tmp_path, command):
    root = nights[0].parent
    DAMAGE[damage](root / "LATEST")
    repair = f"malmoi rollback {root} {nights[2].name}"
    for key in ("extend", "reuse"):
        with pytest.raises(UserError, match=repair):
            night(tmp_path, "비", vocabulary={key: "latest"})
    for arguments in (["prune", root, "--yes"], ["verify", root], ["rollback", root]):
        assert repair in command(*arguments, status=2)["error"]
    listed = command("versions", root)
    assert (len(listed["versions"]), listed["latest"], repair in listed["problems"][0]) == (3, None, True)

    command(*repair.split()[1:])
    assert night(tmp_path, "비").vocabulary[2:] == ["해", "달", "별", "비"]


@pytest.mark.parametrize("damage", GARBLING)
def test_damaged_tags_stop_only_what_needs_them(nights, damage, tmp_path, command):
    root = nights[0].parent
    command("tag", nights[0], "deployed")
    DAMAGE[damage](root / "tags.json")
    for arguments in (["prune", root, "--yes"], ["tag", root, "new"], ["inspect", f"{root}@deployed"]):
        assert "tags.json is damaged" in command(*arguments, status=2)["error"]
    assert len(command("versions", root)["versions"]) == 3
    assert command("verify", f"{root}@{nights[0].name}")["ok"]
    assert night(tmp_path, "비").manifest["parent"] == nights[2].name


@pytest.mark.parametrize("damage", [*GARBLING, "config"])
def test_an_old_damaged_manifest_blocks_nothing(nights, damage, tmp_path, command):
    root, manifest = nights[0].parent, nights[0] / "manifest.json"
    DAMAGE.get(damage, lambda path: path.write_text(json.dumps(json.loads(path.read_bytes()) | {"config": {}})))(
        manifest
    )
    assert [each["damaged"] for each in command("versions", root)["versions"]] == [True, False, False]
    assert "is damaged" in command("inspect", nights[0], status=2)["error"]
    night(tmp_path, "비")
    assert len(command("prune", root, "--yes")["deleted"]) == 3


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("name", ["manifest.json", "vocabulary.parquet", "statistics.json"])
def test_the_same_run_mends_the_latest_version_and_another_is_told_how(nights, name, force, tmp_path, command):
    whole = Built(nights[2]).digests()
    DAMAGE["cut short"](nights[2] / name)
    if name != "statistics.json":
        with pytest.raises(UserError, match="malmoi rollback"):
            night(tmp_path, "비", force=force)
    mended = night(tmp_path, "별", force=force)
    assert (mended.path, mended.digests(), command("verify", mended.path)["ok"]) == (nights[2], whole, True)


def test_a_version_is_built_again_without_its_ancestors(nights, tmp_path, command):
    whole, parent = Built(nights[2]).digests(), nights[1].name
    command("prune", nights[0].parent, "--yes")
    next(nights[2].glob("parquet/*")).unlink()
    mended = night(tmp_path, "별")
    assert (mended.path, mended.digests(), command("verify", mended.path)["ok"]) == (nights[2], whole, True)
    assert mended.manifest["parent"] == parent


def test_class_ids_outlive_an_unlabelled_night_and_a_prune(tmp_path, command):
    nightly = {"vocabulary": {"extend": "latest"}, "workers": 1}
    root = build(tmp_path, {"1.csv": "text,y\n해,neg\n달,pos"}, input={"label": "y"}, **nightly).path.parent
    build(tmp_path, {"2.txt": "별"}, **nightly)
    assert len(command("prune", root, "--yes")["deleted"]) == 1
    third = build(tmp_path, {"3.csv": "text,y\n비,mixed\n눈,pos"}, input={"label": "y"}, **nightly)
    assert (third.manifest["label_names"], third.column("labels")) == (["neg", "pos", "mixed"], [2, 1])


def test_prune_keeps_the_ancestor_that_a_version_of_release_0_1_needs_for_its_classes(tmp_path, command):
    root = shutil.copytree(ROOT / "tests/formats/v1/nightly", tmp_path / "datasets/dataset")
    assert command("prune", root, "--yes")["deleted"] == []
    child = build(tmp_path, {"3.csv": "text,y\n비,mixed"}, input={"label": "y"}, vocabulary={"extend": "latest"})
    assert child.manifest["label_names"] == ["neg", "pos", "mixed"]
    assert command("diff", root / child.manifest["parent"], root)["drift"]["tokens_risen"] == [["비", 0, 1]]
    assert len(command("prune", root, "--yes")["deleted"]) == 2


@pytest.mark.parametrize("failure", [GateError, KeyboardInterrupt])
def test_a_failing_run_spares_the_shards_of_another_that_builds_the_same_version(tmp_path, failure, command):
    write_files(tmp_path, {"in.txt": "해 달\n"})
    config = {"input": {"paths": tmp_path / "in.txt"}, "output": {"path": tmp_path / "out"}}
    has_written, other_has_failed = threading.Event(), threading.Event()

    def wait(stage, done, total):
        if (stage, done) == ("write", total):
            has_written.set()
            assert other_has_failed.wait(60)

    def stop(stage, done, total):
        if (stage, done, failure) == ("write", total, KeyboardInterrupt):
            raise KeyboardInterrupt

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(run, config, progress=wait)
        assert has_written.wait(60)
        with pytest.raises(failure):
            run(config | {"gates": {"min_records": 2}}, progress=stop)
        other_has_failed.set()
    assert command("verify", first.result().path)["ok"]


def test_a_failed_rebuild_from_other_paths_leaves_the_version_whole(tmp_path, command):
    table = "text,y\n해,1\n달\n"
    version = build(tmp_path, {"a.csv": table}, gates={"max_rejected_rate": 1}).path
    with pytest.raises(GateError):
        build(tmp_path, {"other.csv": table}, gates={"max_rejected_rate": 1, "min_records": 9})
    assert build(tmp_path, {"other.csv": table}, force=True, gates={"max_rejected_rate": 1}).path == version
    assert command("verify", version)["ok"]


def test_a_run_that_reuses_the_vocabulary_does_not_undo_an_extension_that_overtook_it(nights, tmp_path):
    write_files(tmp_path, {"slow.txt": "해"})
    winners = []

    def overtake(stage, done, total):
        if (stage, done) == ("write", total) and not winners:
            winners.append(night(tmp_path, "비"))

    config = {"input": {"paths": tmp_path / "slow.txt"}, "output": {"path": tmp_path / "datasets"}}
    result = run(config | {"vocabulary": {"reuse": "latest"}}, progress=overtake)
    assert Built(tmp_path / result.path).vocabulary[2:] == ["해", "달", "별", "비"]


def test_rollback_steps_back_and_the_next_night_forgets_the_bad_tokens(nights, tmp_path, command):
    root = nights[0].parent
    assert command("rollback", root) == {"version": nights[1].name, "previous": nights[2].name, "path": str(nights[1])}
    after = night(tmp_path, "비")
    assert (after.vocabulary[2:], after.manifest["warnings"]) == (["해", "달", "비"], [])
    assert [command("rollback", root)["version"] for _ in range(2)] == [nights[1].name, nights[0].name]
    assert "name one" in command("rollback", root, status=2)["error"]

    command("tag", nights[2], "bad")
    assert command("rollback", root, "bad")["version"] == nights[2].name
    next(nights[1].glob("parquet/*")).unlink()
    assert "is damaged" in command("rollback", root, nights[1].name, status=2)["error"]
    assert Dataset.open(root).path == str(nights[2])


def test_datasets_loads_the_latest_version_from_the_datasets_folder(nights, tmp_path, command, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def load():
        return datasets.load_dataset(str(nights[0].parent), cache_dir=str(tmp_path / "hf"))["train"].to_list()

    assert load() == Built(nights[2]).table().to_pylist()
    command("rollback", nights[0].parent)
    assert load() == Built(nights[1]).table().to_pylist()
    night(tmp_path, "비", output={"formats": "tfrecord"})
    with pytest.raises(FileNotFoundError):
        load()


def test_no_result_of_an_earlier_revision_is_used_again(tmp_path, monkeypatch):
    write_files(tmp_path, {"in.txt": "해"})
    config = {
        "input": {"paths": tmp_path / "in.txt"},
        "output": {"path": tmp_path / "out"},
        "vocabulary": {"extend": "latest"},
    }
    run(config)
    monkeypatch.setattr(identity, "RESULTS_REVISION", identity.RESULTS_REVISION + 1)
    result = run(config)
    assert (result.reused, result.chunks_tokenized) == (False, 1)


@pytest.mark.parametrize(
    ("module", "name", "shown"), [(charts, "_draw", "chart could not"), (page, "_padding", "report could not")]
)
def test_a_failing_report_costs_no_dataset(tmp_path, monkeypatch, module, name, shown, command):
    monkeypatch.setattr(module, name, lambda *_, **__: 1 / 0)
    built = build(tmp_path, {"a.csv": "text,y\n해,0.5\n"}, input={"label": "y"})
    assert shown in (built.path / "report.html").read_text("utf-8")
    assert command("verify", built.path)["ok"]


def test_prune_refuses_while_a_tag_names_no_version(nights, command):
    root = nights[0].parent
    (root / "tags.json").write_text(json.dumps({"deployed": nights[0].name[:4]}))
    assert f"malmoi tag {root} deployed --delete" in command("prune", root, "--yes", status=2)["error"]
    command("tag", root, "deployed", "--delete")
    assert len(command("prune", root, "--yes")["deleted"]) == 2


@pytest.mark.parametrize("name", ["manifest.json", "vocabulary.parquet"])
def test_prune_spares_the_parent_that_a_repair_needs(nights, name, tmp_path, command):
    DAMAGE["cut short"](nights[2] / name)
    assert "repair it first" in command("prune", nights[0].parent, "--yes", status=2)["error"]
    assert night(tmp_path, "별", force=True).path == nights[2]
    assert len(command("prune", nights[0].parent, "--yes")["deleted"]) == 2


def test_an_older_version_is_repaired_from_its_parent(nights, tmp_path, command):
    command("tag", nights[1], "deployed")
    DAMAGE["cut short"](nights[1] / "vocabulary.parquet")
    repaired = night(tmp_path, "달", vocabulary={"extend": str(nights[0])}, force=True)
    assert (repaired.path, repaired.vocabulary[2:], repaired.manifest["warnings"]) == (nights[1], ["해", "달"], [])
    assert command("rollback", nights[0].parent)["version"] == nights[2].name


def test_rollback_does_not_guess_from_a_damaged_history(nights, command):
    root = nights[0].parent
    DAMAGE["cut short"](root / "history.json")
    assert "history.json is damaged" in command("rollback", root, status=2)["error"]
    command("rollback", root, nights[1].name)
    assert command("rollback", root)["version"] == nights[0].name


def test_a_run_says_when_it_cannot_check_drift(nights, tmp_path):
    DAMAGE["cut short"](nights[2] / "statistics.json")
    assert any("drift is not checked" in warning for warning in night(tmp_path, "비").manifest["warnings"])


def test_a_day_of_error_pages_warns_once_accepted(tmp_path):
    assert night(tmp_path, "".join(f"오늘 날씨 {number % 7}\n" for number in range(100))).manifest["warnings"] == []
    [warning] = night(tmp_path, "503 Service Unavailable\n" * 100, accept=True).manifest["warnings"]
    assert "commonest tokens of train drift sharply" in warning
