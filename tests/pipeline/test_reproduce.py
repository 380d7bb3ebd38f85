"""`malmoi reproduce` gives a version's rows again, with no other version at hand."""

import shutil
from pathlib import Path

import pytest

from malmoi.pipeline import Dataset
from night_support import Nightly, reviews
from support import Built, build, write_files


def reproduce(command, version, to, *more, status=0):
    return command("reproduce", version, "--to", to, "--workers", 1, *more, status=status)


@pytest.mark.parametrize(
    "settings",
    [
        {"sequence": {"max_length": "p90"}, "output": {"shuffle_seed": 3}, "input": {"splits": {"test": 0.1}}},
        {
            "tokenizer": {"kind": "wordpiece"},
            "vocabulary": {"extend": "latest", "max_new_tokens": 40},
            "output": {"append": True},
        },
        {"input": {"label": None, "target": "y"}, "target": {"tokenizer": {"kind": "syllable"}}},
    ],
    ids=["measured", "appended", "two vocabularies"],
)
def test_a_version_needs_neither_its_parent_nor_that_no_file_came_since(settings, tmp_path, command):
    job = Nightly(tmp_path, settings=settings)
    job.night(1)
    second = job.night(2)
    command("prune", job.root, "--yes")
    job.deliver(3)
    copy = Path(reproduce(command, job.root, tmp_path / "copy")["path"])
    assert sorted(Built(copy).digests().values()) == sorted(Built(Path(second.path)).digests().values())


def test_moved_input_is_named_with_set_and_changed_input_is_refused(tmp_path, command):
    job = Nightly(tmp_path, "in/{date}.tsv")
    version = job.night(1).path
    shutil.copytree(tmp_path / "in", tmp_path / "moved")
    job.deliver(1, reviews(9))
    assert "has changed" in reproduce(command, version, tmp_path / "copy", status=2)["error"]
    assert (
        reproduce(command, version, tmp_path / "copy", "--set", f"input.paths={tmp_path}/moved")["date"] == "2026-03-01"
    )
    assert "own output.path" in reproduce(command, version, tmp_path / "out", status=2)["error"]


def test_other_rows_exit_with_3(tmp_path, command):
    version = Nightly(tmp_path).night(1).path
    failure = reproduce(command, version, tmp_path / "copy", "--set", "output.shuffle_seed=1", status=3)
    assert (failure["code"], "rows of train differ" in failure["error"]) == ("other_rows", True)


def test_stored_code_runs_only_if_trusted_and_no_tokenizer_file_is_needed(tmp_path, command):
    write_files(
        tmp_path, {"f.py": "def f(text):\n    return text[::-1]\n", "vocab.txt": "[PAD]\n[UNK]\n[CLS]\n[SEP]\nab\n"}
    )
    settings = {"clean": {"functions": "f.py:f"}, "tokenizer": {"kind": "pretrained", "source": "vocab.txt"}}
    version = build(tmp_path, {"a.txt": "ba"}, workers=1, **settings).path
    (tmp_path / "f.py").unlink(), (tmp_path / "vocab.txt").unlink()
    assert "--trust-code" in reproduce(command, version, tmp_path / "copy", status=2)["error"]
    copy = reproduce(command, version, tmp_path / "copy", "--trust-code")["path"]
    assert Dataset.open(copy).table()["input_ids"][0].as_py()[:3] == [2, 4, 3]
