"""Corpora of several chunks, servers on loopback, and processes that can be broken on purpose."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from support import ROOT, write_files

FILES = 6
WORDS = "바다 하늘이 등대는 마을에서 길을 걷는다 보았다 작은 오래된 종소리 harbour light stone walks the of a".split()  # noqa: SIM905


def corpus(lines=60):
    """A chunk a file. Some lines stand in several files."""
    rng = random.Random(0)

    def line():
        return " ".join(rng.choice(WORDS) + rng.choice(["", "", "도", "s"]) for _ in range(rng.randint(1, 12))) + "\n"

    repeated = [line() for _ in range(5)]
    return {
        f"text/{number}.txt": "".join([line() for _ in range(lines)] + rng.sample(repeated, 2))
        for number in range(FILES)
    }


def questions():
    def article(name, context):
        answer = {"text": context[-20:], "answer_start": len(context) - 20}
        asked = [{"id": name, "question": "등대는 어디에 있는가", "answers": [answer]}]
        return json.dumps({"data": [{"title": name, "paragraphs": [{"context": context, "qas": asked}]}]})

    return {f"{name}.json": article(name, " ".join(text.split())) for name, text in corpus(10).items()}


OUTPUT = {"num_shards": 3, "formats": ["parquet", "tfrecord"]}
WORDPIECE = {"tokenizer": {"kind": "wordpiece"}, "vocabulary": {"max_size": 150}}
JOBS = {
    "word": (corpus(), {"output": OUTPUT}),
    "morph": (corpus(), {"tokenizer": {"kind": "morph"}, "output": OUTPUT}),
    "wordpiece": (corpus(), {**WORDPIECE, "output": OUTPUT}),
    "questions": (
        questions(),
        {**WORDPIECE, "input": {"format": "squad"}, "sequence": {"max_length": 48, "stride": 8}, "output": OUTPUT},
    ),
    "deduplicated": (
        corpus(),
        {"clean": {"deduplicate": True}, "sequence": {"max_length": "p90"}, "output": {**OUTPUT, "shuffle_seed": 1}},
    ),
    "seq2seq": (
        {
            f"{name}.csv": "text,to\n" + "".join(f"{line},{line[::-1]}\n" for line in text.splitlines())
            for name, text in corpus().items()
        },
        {
            "input": {"target": "to"},
            "target": {"tokenizer": {"kind": "syllable"}, "max_length": "p90"},
            "output": OUTPUT,
        },
    ),
    "pretraining": (
        corpus(),
        {
            "input": {"splits": {"train": "text", "test": 0.1}, "weights": {"text/0.txt": 2.5}},
            "clean": {"deduplicate": True, "near_duplicates": 0.5, "decontaminate": 3},
            "tokenizer": {"kind": "bpe"},
            "vocabulary": {"max_size": 400},
            "sequence": {"max_length": 32, "overflow": "pack"},
            "output": {**OUTPUT, "shuffle_seed": 1},
        },
    ),
    "stratified": (
        {
            f"{name}.csv": "text,y\n" + "".join(f"{line},{len(line) % 3}\n" for line in text.splitlines())
            for name, text in corpus().items()
        },
        {
            "input": {
                "splits": {"train": "text", "test": {"share": 0.1, "stratify": "y"}},
                "text": "{{ y }} {{ text }}",
                "where": "length(text) > 5",
            },
            "output": OUTPUT,
        },
    ),
    "packed": (corpus(), {"sequence": {"max_length": 32, "overflow": "pack"}, "output": {**OUTPUT, "shuffle_seed": 1}}),
}


def _deduplicated_and_shuffled(files, config):
    name, content = next(iter(files.items()))
    settings = {"clean": {"deduplicate": True}, "output": {**OUTPUT, "shuffle_seed": 1}}
    return files | {f"copy/{name}": content}, config | settings


ENGINE_JOBS = {f"mixed-{name}": _deduplicated_and_shuffled(*JOBS[name]) for name in ("word", "morph", "questions")}
ALL_JOBS = JOBS | ENGINE_JOBS


def write_job(folder, name):
    files, config = ALL_JOBS[name]
    config = config | {"input": {**config.get("input", {}), "paths": list(files)}}
    write_files(
        folder, files | {"config.yaml": json.dumps(config | {"output": {**config["output"], "path": "datasets"}})}
    )
    return folder / "config.yaml"


@dataclass
class Faults:
    """The test's side of cluster/faults/sitecustomize.py."""

    folder: Path

    @property
    def environment(self):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # Beam's worker pool runs `python`
        return os.environ | {
            "FAULTS": str(self.folder),
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(ROOT / "tests/cluster/faults"), os.environ.get("PYTHONPATH")])
            ),
            "PATH": path,
        }

    def reset(self):
        (self.folder / "writes").write_text("")
        (self.folder / "plan").unlink(missing_ok=True)

    def plan(self, at, nth=1, victim="self", number=signal.SIGKILL):
        """Send a signal just before the `nth` file whose path matches `at` gets its name, or fail that "write"."""
        self.reset()
        (self.folder / "plan").write_text(json.dumps({"at": at, "nth": nth, "victim": victim, "signal": int(number)}))

    def forbid_connections(self):
        (self.folder / "offline").touch()

    @property
    def has_struck(self):
        return not (self.folder / "plan").exists()

    def writers(self, part):
        return {int(line.split()[0]) for line in (self.folder / "writes").read_text().splitlines() if part in line}

    def survivors(self):
        """The live processes that were started with this environment, whoever their parent is now."""
        found = psutil.process_iter(["environ"])
        return [each for each in found if (each.info["environ"] or {}).get("FAULTS") == str(self.folder)]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(*arguments, port=None, program=sys.executable, **options):
    """Run Python or another program with these arguments, and end it afterwards with all that it started."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.STDOUT} | options
    process = subprocess.Popen([program, *map(str, arguments)], start_new_session=True, **options)
    try:
        if port:
            wait_until(lambda: is_listening(port) or process.poll() is not None)
            assert process.poll() is None, f"{arguments} did not start"
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def byte_tokenizer(folder):
    """The `tokenizer` section of a pretrained one that needs no hub."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    library = Tokenizer(models.BPE({each: index for index, each in enumerate(alphabet)}, []))
    library.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    library.add_special_tokens(["<|end|>"])
    library.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|end|>"}')
    return {"kind": "pretrained", "source": str(folder / "tokenizer.json")}
