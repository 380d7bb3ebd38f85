import json
import os
import pty
import subprocess
import sys

import pytest

from support import build, malmoi, write_files

ESCAPE = "\x1b]0;owned\x07\x9b2J[bold]"


def test_run_prints_the_folder_or_one_object(tmp_path):
    write_files(tmp_path, {"in put.txt": "해 달\n달\n"})
    arguments = ["run", "--set", "input.paths=in put.txt", "--set", "sequence.max_length=1"]
    done = malmoi(*arguments, cwd=tmp_path)
    assert "50.00%" in done.stderr and "write: 100%" in done.stderr
    summary = json.loads(malmoi(*arguments, "--json", "--workers", "1", cwd=tmp_path).stdout)
    assert done.stdout == summary["path"] + "\n"
    assert (summary["reused"], summary["rows"], summary["splits"]["train"]["truncated_rows"]) == (True, 2, 1)


def test_a_terminal_gets_a_bar(tmp_path):
    write_files(tmp_path, {"in.txt": "해"})
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "malmoi.pipeline", "run", "--set", "input.paths=in.txt"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=tmp_path, stdout=theirs, stderr=theirs, env=environment) as process:
        shown = b""
        while not any(end in shown for end in (b"built in", b"error", b"Traceback")):
            shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0
    assert "━" in shown.decode(errors="ignore")


@pytest.mark.parametrize("flag", ["--dry-run", "--dry_run"])
def test_a_dry_run_writes_nothing(tmp_path, flag):
    write_files(tmp_path, {"in.txt": "해"})
    done = malmoi("run", "--set", "input.paths=in.txt", flag, "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["stages"] == ["scan", "tokenize", "write"]
    assert os.listdir(tmp_path) == ["in.txt"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run absent.yaml", 2, "absent.yaml"),
        ("run --set input.paths=in.txt --forse", 2, "--forse"),
        ("run --set input.paths=old.txt", 2, "cp949"),
        ("run --set input.paths=in.txt output.path=in.txt/below", 2, "output.path"),
        ("run --set input.paths=in.txt sequence.max_length=1 gates.max_truncated_rate=0", 3, "max_truncated_rate"),
        ("run --set input.paths=in.txt vocabulary.reuse=nowhere --dry-run", 2, "not a dataset"),
        ("inspect nowhere", 2, "not a dataset"),
    ],
)
def test_a_mistake_gets_one_message_and_its_status(tmp_path, arguments, status, message):
    write_files(tmp_path, {"in.txt": "해 달", "old.txt": "해".encode("cp949")})
    done = malmoi(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert done.stderr.count("error:") == 1 and "Traceback" not in done.stderr


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    rows = json.dumps({"text": f"해 {ESCAPE}", "label": ESCAPE})
    return build(
        tmp_path_factory.mktemp("hostile"), {"in.jsonl": rows}, input={"label": "label"}, sequence={"max_length": 3}
    )


def test_corpus_text_stays_text(hostile):
    for arguments in (["inspect", hostile.path], ["encode", hostile.path, ESCAPE], ["inspect", hostile.path, "--json"]):
        shown = malmoi(*arguments).stdout
        assert "2J[bold]" in shown
        assert not set(shown) & {"\x1b", "\x07", "\x9b"}


def test_encode_prints_the_datasets_columns(hostile):
    encoded = json.loads(malmoi("encode", hostile.path.parent, "별 해", "--json").stdout)
    assert encoded == {"input_ids": [1, 2, 0], "attention_mask": [1, 1, 0]}


@pytest.mark.parametrize("command", ["--help", "inspect {}", "encode {} 해", "versions {}", "verify {}", "diff {} {}"])
def test_commands_without_a_pipeline_do_not_import_beam(hostile, command):
    done = malmoi(
        *command.format(hostile.path, hostile.path).split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert done.returncode == 0
    assert "malmoi.transforms.errors" in done.stderr and "apache_beam" not in done.stderr
