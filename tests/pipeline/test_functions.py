"""Users' own functions: in the job, in the version, and in the encoder."""

import functools
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from malmoi.pipeline import Dataset, run
from malmoi.transforms.errors import MalmoiError, UserError
from support import RAGGED, Built, build, write_files

RULES = """
import pathlib
from helpers import MARK

pathlib.Path({canary!r}).touch()

def tidy(text):
    print("noise")
    if text == "0":
        return 1 / 0
    return None if "광고" in text else 7 if text == "7" else text + MARK

def cut(text):
    if "!" in text:
        raise ValueError("no shouting")
    return text.split("-")

def only_filter(text):
    return None if "광고" in text else text
"""
BOTH = {"clean": {"functions": ["tokenize.py:tidy"]}, "tokenizer": {"kind": "custom", "function": "tokenize.py:cut"}}


def with_rules(folder, text, mark="-끝", **config):
    """The file is named like a module of Python's, as users' files are."""
    files = {"tokenize.py": RULES.format(canary=str(folder / "ran")), "helpers.py": f"MARK = {mark!r}", "a.txt": text}
    defaults = {"input": {"paths": "a.txt"}, "output": {"tokens": True}, "gates": {"max_rejected_rate": None}}
    return build(folder, files, **defaults | {"sequence": RAGGED} | config)


def test_each_record_is_kept_left_out_or_rejected_with_the_reason(tmp_path):
    built = with_rules(tmp_path, "가-나\n광고\n0\n7\n와!\n", **BOTH)
    assert built.column("tokens") == [["가", "나", "끝"]]
    assert built.counts()["filtered"] == {"functions": 1}
    assert [(each["line"], each["reason"]) for each in built.rejects] == [
        (3, "the function tidy raised ZeroDivisionError: division by zero"),
        (4, "the function tidy returned int, and not a string or None"),
        (5, "the function cut raised ValueError: no shouting"),
    ]


def test_nothing_stale_is_used_after_an_edit_to_an_imported_neighbour(tmp_path):
    first = with_rules(tmp_path, "가", **BOTH)
    assert with_rules(tmp_path, "가", **BOTH).reused
    edited = with_rules(tmp_path, "가", "-뒤", **BOTH)
    assert (first.column("tokens"), edited.column("tokens")) == ([["가", "끝"]], [["가", "뒤"]])


def test_stored_code_runs_only_when_trusted_and_needs_no_other_file(tmp_path, command):
    built = with_rules(tmp_path / "old", "가-나", **BOTH)
    moved, ids = shutil.move(built.path, tmp_path / "moved"), Built(tmp_path / "moved").column("input_ids")
    shutil.rmtree(tmp_path / "old")
    (tmp_path / "old").mkdir()
    dataset = Dataset.open(moved)
    for arguments in (["inspect", moved], ["verify", moved], ["diff", moved, moved]):
        command(*arguments)
    assert repr(dataset) and dataset.table()
    assert "--trust-code" in command("encode", moved, "가", status=2)["error"]
    with pytest.raises(UserError, match="never run"):
        build(
            tmp_path,
            {"b.txt": "다"},
            vocabulary={"extend": str(moved)},
            tokenizer=BOTH["tokenizer"] | {"function": "html:escape"},
        )
    assert not (tmp_path / "old/ran").exists()

    encoder = dataset.encoder(trust_code=True)
    assert encoder.encode_batch(["가-나", "광고"])["input_ids"] == [*ids, []]
    assert command("encode", moved, "가-나", "--trust-code")["input_ids"] == ids[0]
    with pytest.raises(UserError, match="no shouting"):
        encoder.encode("와!")
    next(Path(moved).glob("code/*/helpers.py")).write_text("MARK = ''")
    with pytest.raises(UserError, match="damaged"):
        dataset.encoder(trust_code=True)


def test_a_child_brings_its_own_code_and_hears_of_a_change(tmp_path):
    parent = with_rules(tmp_path, "가", **BOTH)
    child = with_rules(tmp_path, "나", "-뒤", vocabulary={"extend": "latest"}, **BOTH)
    assert child.vocabulary[: len(parent.vocabulary)] == parent.vocabulary
    assert "the code of tidy is not the parent's" in child.manifest["warnings"][0]


def test_offsets_are_right_or_refused(tmp_path):
    config = {"tokenizer": BOTH["tokenizer"], "output": {"offsets": True}}
    built = with_rules(tmp_path, "가-나다\n광고", clean={"functions": "tokenize.py:only_filter"}, **config)
    assert built.column("offset_mapping") == [[[0, 1], [2, 4]]]
    with pytest.raises(UserError, match="changes text"):
        with_rules(tmp_path, "가", clean=BOTH["clean"], **config)
    assert (
        with_rules(tmp_path, "학교", clean=BOTH["clean"], tokenizer={"kind": "morph"}).column("tokens")[0][0] == "학교"
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("tidy", "file.py:name"),
        ("absent.py:tidy", "is no file"),
        ("absent:tidy", "no module absent"),
        ("tokenize.py:absent", "has no attribute 'absent'"),
        ("a.txt.py:f", "not valid Python"),
        ("broken.py:f", "No module named 'absent'"),
    ],
)
def test_a_function_that_cannot_be_loaded(tmp_path, function, message):
    write_files(tmp_path, {"a.txt.py": "def", "broken.py": "import absent"})
    with pytest.raises(UserError, match=message):
        with_rules(tmp_path, "가", clean={"functions": [function]})


def test_a_function_that_kills_its_process_fails_the_run(tmp_path):
    write_files(tmp_path, {"fatal.py": "import os\ndef f(text): os._exit(9)"})
    with pytest.raises(MalmoiError, match="died"):
        with_rules(tmp_path, "가", clean={"functions": ["fatal.py:f"]})


def add(text, suffix):
    return text + suffix


def test_callables_and_installed_modules(tmp_path):
    def tokens(*functions):
        config = {"clean": {"functions": list(functions)}, "tokenizer": {"kind": "custom", "function": str.split}}
        result = run(config | {"output": {"path": tmp_path}}, data=["a&amp;b c"])
        dataset = Dataset.open(result.path)
        assert (
            dataset.encoder(trust_code=True).encode("a&amp;b c")["input_ids"] == dataset.table()["input_ids"][0].as_py()
        )
        return dataset.vocabulary.tokens[2:].to_pylist()

    assert tokens("html:unescape", lambda text: text.upper()) == ["A&B", "C"]
    assert [tokens(functools.partial(add, suffix=each))[1] for each in "xy"] == ["cx", "cy"]
    lock = threading.Lock()
    with pytest.raises(UserError, match="cannot be sent"):
        tokens(lambda text: lock and text)


@pytest.mark.engines
def test_a_scripts_callable_has_one_version_in_every_process(tmp_path):
    script = """
import json
from malmoi.pipeline import run
STOP = {"a", "b", "c", "d"}
result = run({"clean": {"functions": [lambda text: None if text in STOP else text]}}, data=["a", "e"])
print(json.dumps([result.reused, result.manifest.splits["train"].rows]))
"""
    write_files(tmp_path, {"job.py": script})
    runs = [subprocess.run([sys.executable, "job.py"], cwd=tmp_path, capture_output=True, check=True) for _ in range(2)]
    assert [json.loads(each.stdout) for each in runs] == [[False, 1], [True, 1]]


@pytest.mark.engines
def test_an_edit_to_a_cached_helper_or_a_late_import_of_a_callable_is_seen(tmp_path):
    script = """
import rules
from malmoi.pipeline import Dataset, run
print(*Dataset.open(run({"clean": {"functions": [rules.tidy]}}, data=["가"]).path).vocabulary.spell([2]))
"""
    rules = "import functools\n@functools.cache\ndef mark(): return {!r}\n"
    rules += "def tidy(text):\n    import late\n    return text + mark() + late.MARK"
    for own, late in ("ab", "cb", "cd"):
        write_files(tmp_path, {"job.py": script, "rules.py": rules.format(own), "late.py": f"MARK = {late!r}"})
        done = subprocess.run([sys.executable, "-B", "job.py"], cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout.split() == [f"가{own}{late}"], done.stderr


WORD_LISTS = {
    "as it is imported": "WORDS = open(PATH).read().split()\ndef tidy(text): return None if text in WORDS else text",
    "at each call": "def tidy(text): return None if text in open(PATH).read().split() else text",
    "by native code": "import pyarrow as pa\ndef tidy(t): return None if t.encode() == pa.OSFile(PATH).read() else t",
    "as a module of a package": "from own.words import WORDS\ndef tidy(text): return None if text == WORDS else text",
}


@pytest.mark.parametrize("how", WORD_LISTS)
def test_a_file_that_a_function_reads_is_part_of_the_version_and_the_cache(tmp_path, how):
    rules = f"import sys\nsys.dont_write_bytecode = True\nPATH = {str(tmp_path / 'words.txt')!r}\n{WORD_LISTS[how]}"
    config = {"input": {"paths": "a.txt"}, "clean": {"functions": "rules.py:tidy"}, "output": {"tokens": True}}
    write_files(tmp_path, {"a.txt": "rain\nsnow\n", "rules.py": rules})
    first, again, second, back = (
        build(tmp_path, {"words.txt": word, "own/words.py": f"WORDS = {word!r}"}, sequence=RAGGED, **config)
        for word in ("rain", "rain", "snow", "rain")
    )
    assert (first.column("tokens"), second.column("tokens")) == ([["snow"]], [["rain"]])
    assert (again.reused, back.reused, back.path) == (True, True, first.path)


def test_word_lists_that_appear_change_places_or_are_copied(tmp_path):
    rules = """
from pathlib import Path
HERE = Path(__file__).parent
OLD, NEW = ((HERE / name).read_text() if (HERE / name).exists() else "" for name in ("old.txt", "new.txt"))
def tidy(text): return NEW if text == OLD else text
"""

    def words(folder, files):
        config = {"input": {"paths": "a.txt"}, "clean": {"functions": "rules.py:tidy"}, "output": {"tokens": True}}
        return [word for [word] in build(tmp_path / folder, files, sequence=RAGGED, **config).column("tokens")]

    assert words("one", {"a.txt": "rain\nsnow\n", "rules.py": rules}) == ["rain", "snow"]
    assert words("one", {"old.txt": "rain", "new.txt": "snow"}) == ["snow", "snow"]
    assert words("one", {"old.txt": "snow", "new.txt": "rain"}) == ["rain", "rain"]
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    assert words("two", {"new.txt": "hail"}) == ["rain", "hail"]
