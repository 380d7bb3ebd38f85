"""The manual's commands and examples run, and its tables match the code."""

import os
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pytest
import yaml
from nbclient import NotebookClient

from malmoi.pipeline import Dataset
from malmoi.pipeline.config.model import Config
from malmoi.pipeline.config.sections import FEATURES
from malmoi.transforms.settings import Settings
from support import ROOT, Built, need, run_examples, shared

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SECTIONS = {
    name: field.annotation
    for name, field in Config.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, Settings)
}


def run_page(page, folder):
    return run_examples((ROOT / page).read_text("utf-8"), folder)


@pytest.mark.engines
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/quickstart.ko.md",
        "docs/settings.md",
        "docs/sources.md",
        "docs/versions.md",
        "docs/appending.md",
        "docs/migrating.md",
        "docs/functions.md",
    ],
)
def test_a_pages_commands_run(page, tmp_path):
    run_page(page, tmp_path)
    assert list(tmp_path.glob("datasets/*/LATEST"))


@pytest.mark.engines
def test_the_recipes_run_and_the_classifier_learns(tmp_path):
    need(find_spec("torch"), "PyTorch is not installed")
    (tmp_path / "nsmc").mkdir()
    for split in ("train", "test"):
        shutil.copy(shared(f"corpora/nsmc/{split}_sample.txt"), tmp_path / f"nsmc/{split}.txt")
    printed = run_page("docs/recipes.md", tmp_path)
    stated = re.search(r"test accuracy (0\.\d+)", (ROOT / "docs/recipes.md").read_text("utf-8"))
    assert float(re.search(r"test accuracy (0\.\d+)", printed)[1]) == pytest.approx(float(stated[1]), abs=0.015)
    assert list(tmp_path.glob("shards/parquet/*"))
    assert re.search(r"2 tokens have a vector.*ragged: loss \d.*masked: loss \d", printed, re.DOTALL)


@pytest.mark.engines
@pytest.mark.parametrize("pandas", [2, 3])
def test_the_notebook_runs_in_a_kernel(pandas, tmp_path, monkeypatch):
    if pandas == 2:
        need((ROOT / "build/pandas2").exists(), "pandas 2 is not fetched; run `make build/pandas2`")
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "build/pandas2"), prepend=os.pathsep)
    shutil.copytree(ROOT / "run_configs", tmp_path / "run_configs")
    notebook = nbformat.read(ROOT / "docs/notebook.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("pd.__version__"))
    client, messages = NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}), []
    process = client.process_message
    client.process_message = lambda message, *rest: messages.append(str(message["content"])) or process(message, *rest)
    client.execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.output_type == "stream"] == []
    _, result, dataset, _, tokens, version = (each.data["text/plain"] for each in outputs if "execution_count" in each)
    assert result.startswith("Built notebook@") and dataset.startswith("Dataset notebook@")
    assert tokens.endswith("'ㅋㅋ']") and version.startswith(f"'{pandas}.")
    assert any("<progress" in message for message in messages)


@pytest.mark.engines
def test_the_three_nights_go_as_told(tmp_path):
    story = (ROOT / "docs/scheduling.md").read_text("utf-8").split("\n## ")[1]
    printed = run_examples(story.replace("```sh\n", "```sh\nexec 2>&1\n"), tmp_path)
    assert printed.count("status 3") == printed.count("LATEST stays") == 1 and "Unavailable" not in printed
    assert "2026-03-02.tsv: " in printed and list(tmp_path.glob("datasets/.malmoi/failed/*/*/report.html"))
    first, third = (
        Built(Path(Dataset.open(f"{tmp_path}/datasets/reviews@{name}").path)) for name in ("deployed", "latest")
    )
    assert len(list(tmp_path.glob("datasets/reviews/*/"))) == 3 and third.manifest["date"] == "2026-03-03"
    assert third.vocabulary[: len(first.vocabulary)] == first.vocabulary != third.vocabulary
    assert "503" not in third.vocabulary


def test_the_settings_page_has_every_key_with_its_default():
    documented = {}
    for section in (ROOT / "docs/settings.md").read_text("utf-8").split("\n## ")[1:]:
        rows = re.findall(r"^\| `(\w+)` \| `(.*?)` \|", section, re.MULTILINE)
        documented[section.partition("\n")[0]] = {key: yaml.safe_load(default) for key, default in rows}

    def defaults(model):
        fields = {key: field.get_default(call_default_factory=True) for key, field in model.section_fields().items()}
        return {key: list(value) if isinstance(value, tuple) else value for key, value in fields.items()}

    top = {key: value for key, value in defaults(Config).items() if key not in SECTIONS}
    expected = {"Top level": top} | {name: defaults(model) for name, model in SECTIONS.items()}
    documented |= dict.fromkeys(FEATURES, documented["target"])
    assert documented.keys() == expected.keys()
    for section, keys in expected.items():
        assert documented[section] == keys, f"the rows of {section} in docs/settings.md"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_settings_that_a_page_names_exist(page):
    text = page.read_text("utf-8")
    links = [link for link in re.findall(r"\]\(([^)#]+)", text) if "://" not in link]
    assert [link for link in links if not (page.parent / link).exists()] == []
    keys = re.findall(rf"`({'|'.join(SECTIONS)})\.(?!json|parquet)(\w+)", text)
    assert [key for key in keys if key[1] not in SECTIONS[key[0]].section_fields()] == []
