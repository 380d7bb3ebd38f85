"""Local input is found whole and once, or the run stops."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.finding import find_files
from malmoi.transforms.sources.settings import InputSettings
from support import write_files

PATTERNS = ["data", "data/**", "data/**/*.txt"]


@pytest.fixture
def folder():
    """A folder that any user may enter."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    write_files(folder, {"data/a.txt": "비", "data/sub/b.txt": "눈", "elsewhere/c.txt": "해"})
    yield folder
    for path in folder.rglob("locked"):
        path.chmod(0o755)
    shutil.rmtree(folder)


def found(folder, pattern, **options):
    return [file.name for file in find_files(InputSettings(paths=f"{folder}/{pattern}").to_source(), **options)]


@contextmanager
def without_privileges():
    """Root may read anything."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_links_are_followed_once_and_never_in_a_loop(folder, pattern):
    links = {
        "linked": "../elsewhere",
        "twice": "../elsewhere",
        "alias": "sub",
        "sub/loop": "..",
        "up": "..",
        "z.txt": "a.txt",
    }
    for name, target in links.items():
        (folder / "data" / name).symlink_to(target)
    (folder / "elsewhere/back").symlink_to("../data")
    assert found(folder, pattern) == ["a.txt", "linked/c.txt", "sub/b.txt"]
    assert found(folder, "data/*/[bc].txt") == ["linked/c.txt", "sub/b.txt"]


def test_a_link_does_not_lead_into_the_output(folder):
    (folder / "data/linked").symlink_to("../elsewhere")
    assert found(folder, "data", excluded=(str(folder / "elsewhere"),)) == ["a.txt", "sub/b.txt"]


@pytest.mark.parametrize("pattern", [*PATTERNS, "data/*/*.txt", "data/gone.txt"])
@pytest.mark.parametrize("target", ["nowhere", "gone.txt"])
def test_a_dangling_link_stops_the_run(folder, pattern, target):
    (folder / "data/gone.txt").symlink_to(target)
    with pytest.raises(UserError, match=f"gone.txt is a link to {target}, which cannot be read"):
        found(folder, pattern)


@pytest.mark.parametrize("pattern", [*PATTERNS, "data/*/*.txt", "data/*/b.txt"])
def test_an_unreadable_folder_stops_the_run(folder, pattern):
    (folder / "data/locked").mkdir(0)
    with without_privileges(), pytest.raises(UserError, match=r"data/locked\S* cannot be read: Permission denied"):
        found(folder, pattern)


def test_what_is_no_data_need_not_be_readable(folder):
    (folder / "data/.snapshot").symlink_to("nowhere")
    (folder / "data/_logs/locked").mkdir(0, parents=True)
    with without_privileges():
        assert found(folder, "data") == ["a.txt", "sub/b.txt"]


def test_a_pipe_is_not_passed_over(folder):
    os.mkfifo(folder / "data/stream.txt")
    with pytest.raises(UserError, match="is a pipe"):
        found(folder, "data")
