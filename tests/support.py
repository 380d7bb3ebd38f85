"""What the tests share: things that may be absent, and ways to run the product."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
MBERT = "google-bert/bert-base-multilingual-cased"
POINTERS = ["LATEST", "history.json", "log.json", ".huggingface.yaml"]
MEMORY_CAP = 10**9
RAGGED = {"max_length": None, "padding": "none"}


def need(present, reason):
    """Skip without something, but fail in CI, which must have everything."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(path):
    need((SHARED / path).exists(), f"../shared/{path} is absent")
    return SHARED / path


def need_java():
    need(shutil.which("java"), "Java is not installed")


def hub(name):
    need(_on_hub(name), f"the model hub does not give {name}")
    return name


@cache
def _on_hub(name):
    from huggingface_hub import hf_hub_download

    try:
        return bool(hf_hub_download(name, "tokenizer.json"))
    except Exception:
        return False


@dataclass
class Built:
    """A version's folder, read without the product's help."""

    path: Path
    reused: bool = False

    @property
    def manifest(self):
        return json.loads((self.path / "manifest.json").read_text("utf-8"))

    @property
    def vocabulary(self):
        return pq.read_table(self.path / "vocabulary.parquet")["token"].to_pylist()

    @property
    def rejects(self):
        files = sorted(self.path.glob("rejects/*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]

    def counts(self, split="train"):
        return self.manifest["splits"][split]

    def table(self, split="train"):
        return pa.concat_tables(map(pq.read_table, sorted(self.path.glob(f"parquet/{split}-*.parquet"))))

    def column(self, name, split="train"):
        return self.table(split)[name].to_pylist()

    def digests(self):
        """Of the files that must be the same bytes on any runner."""
        files = [*self.path.glob("parquet/*"), *self.path.glob("tfrecord/*"), self.path / "vocabulary.parquet"]
        return {str(file.relative_to(self.path)): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def build(folder, files=None, *, workers=None, force=False, accept=False, **config):
    """Write `files` into `folder` and run the job there. They are the input, unless the config names other files."""
    from malmoi.pipeline import load_config, run

    folder.mkdir(parents=True, exist_ok=True)
    write_files(folder, files or {})
    config["input"] = dict(config.get("input", {}))
    if not {"paths", "splits", "sources", "sql"} & set(config["input"]):
        config["input"]["paths"] = list(files)
    config["output"] = {"path": "datasets", **config.get("output", {})}
    write_files(folder, {"config.yaml": json.dumps(config, ensure_ascii=False, default=str)})
    result = run(load_config(folder / "config.yaml"), workers=workers, force=force, accept=accept)
    return Built(Path(result.path), result.reused)


def malmoi(*arguments, **options):
    """Run the command in a process of its own."""
    command = [sys.executable, "-m", "malmoi.pipeline", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def capped_run(folder, files, *settings, status=0):
    """Gives the command's JSON. Fails as soon as its processes together pass the cap."""
    write_files(folder, files)
    command = [sys.executable, "-m", "malmoi.pipeline", "run", "--json", "--workers", "2", "--set"]
    command += [f"input.paths={list(files)}"] * bool(files)
    with subprocess.Popen([*command, *settings], cwd=folder, stdout=subprocess.PIPE) as run:
        process, peak = psutil.Process(run.pid), 0
        while run.poll() is None and peak <= MEMORY_CAP:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(0.01)
        run.kill()
        print(f"peak {peak / 1e9:.2f} GB")
        assert peak <= MEMORY_CAP
        result = json.loads(run.stdout.read())
    assert run.returncode == status, result
    return result


def run_examples(markdown, folder):
    """Run a page's shell blocks, then its Python blocks as one program, beside the ready configs. Gives the output."""
    shutil.copytree(ROOT / "run_configs", folder / "run_configs")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment["HF_DATASETS_CACHE"] = str(folder / "hf")
    printed = ""
    for language, command in (("sh", ["bash", "-ec"]), ("python", [sys.executable, "-c"])):
        script = "\n".join(re.findall(rf"^```{language}\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE))
        done = subprocess.run([*command, script], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed += done.stdout
    return printed
