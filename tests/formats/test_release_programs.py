"""What users wrote against release 0.1.0 still runs, and gives what it gave."""

import hashlib
import json
import re
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from malmoi.pipeline import load_config, run
from support import MBERT, ROOT, Built, hub, need, run_examples, write_files

HERE = Path(__file__).parent
PAGES = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", (HERE / "programs.md").read_text("utf-8"), re.S | re.M))
RELEASED = json.loads((HERE / "ready_configs.json").read_bytes())


def values_digest(path):
    """A Parquet file names the pyarrow that wrote it, so under another one only its types and values can match."""
    if path.suffix != ".parquet":
        return hashlib.sha256(path.read_bytes()).hexdigest()
    table = pq.read_table(path)
    return hashlib.sha256(json.dumps([list(map(str, table.schema.types)), table.to_pydict()]).encode()).hexdigest()


@pytest.mark.parametrize("name", RELEASED["bytes"])
def test_a_ready_config_gives_the_shards_and_vocabulary_of_the_release(name, tmp_path):
    config = ROOT / f"run_configs/{name}.yaml"  # the release's named no task
    if is_pretrained := MBERT in config.read_text("utf-8"):
        hub(MBERT)
    built = Built(Path(run(load_config(config, {"task": None, "output": {"path": tmp_path}})).path))
    assert all(counts["records_kept"] == counts["records_read"] for counts in built.manifest["splits"].values())
    assert {file: values_digest(built.path / file) for file in built.digests()} == RELEASED["values"][name]
    if pa.__version__ == RELEASED["pyarrow"]:
        # The metadata of a pretrained vocabulary has since gained its model's limit and sides.
        changed = {"vocabulary.parquet": built.digests()["vocabulary.parquet"]} if is_pretrained else {}
        assert built.digests() == RELEASED["bytes"][name] | changed


@pytest.mark.parametrize("name", ["question_answering", "language_modelling"])
def test_a_ready_config_is_reproduced(name, tmp_path, command):
    built = Built(Path(run(load_config(ROOT / f"run_configs/{name}.yaml", {"output": {"path": tmp_path}})).path))
    assert Built(Path(command("reproduce", built.path, "--to", tmp_path / "copy")["path"])).digests() == built.digests()


def test_every_ready_config_is_checked():
    assert {path.stem for path in ROOT.glob("run_configs/*.yaml")} >= set(RELEASED["bytes"])


@pytest.mark.engines
@pytest.mark.parametrize("page", PAGES)
def test_the_programs_of_the_manual_run_unchanged(page, tmp_path):
    if "import torch" in PAGES[page]:
        need(find_spec("torch"), "PyTorch is not installed")
    reviews = "document\tlabel\n" + "좋은 영화\t1\n지루한 영화\t0\n" * 4
    write_files(tmp_path, {"nsmc/train.txt": reviews, "nsmc/test.txt": reviews.replace("영화", "배우")})
    run_examples(PAGES[page], tmp_path)
    assert list(tmp_path.glob("datasets/*/LATEST"))
