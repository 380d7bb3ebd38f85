"""The rules of docs/architecture.md on what may import what."""

import ast
from collections import Counter
from importlib.util import resolve_name

import pytest

from malmoi.transforms.sources.formats import FORMATS
from malmoi.transforms.tasks.task import TASKS
from malmoi.transforms.tokenizers.tokenizer import TOKENIZERS
from support import ROOT

# From the bottom up. A layer may import only those before it.
LAYERS = [
    *(
        f"transforms.{name}"
        for name in ("errors", "libraries", "settings", "core", "storage", "processes", "functions")
    ),
    *(f"transforms.{name}" for name in ("vocabulary", "cleaning", "tokenizers", "sequences", "tasks")),
    *(f"transforms.{name}" for name in ("sources", "sinks", "beam")),
    "transforms",
    *(f"pipeline.{name}" for name in ("printable", "config", "versions", "dataset", "report", "runners", "job", "cli")),
    *("pipeline.__main__", "pipeline"),
]
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
    for package in ("pipeline", "transforms")
    for path in (ROOT / package).rglob("*.py")
}


def layer_of(module):
    return ".".join(module.removesuffix(".__init__").split(".")[:2])


def imports_of(module):
    """The absolute names of the modules that a module imports, without `malmoi.`."""
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), f"malmoi.{module.rpartition('.')[0]}")
            for name in (f"{base.removeprefix('malmoi.')}.{alias.name}" for alias in node.names):
                yield name if name in LAYERS else base.removeprefix("malmoi.")


IMPORTS = [(module, imported) for module in SOURCES for imported in imports_of(module)]
ACROSS_LAYERS = [
    (module, imported)
    for module, imported in IMPORTS
    if imported.startswith(("pipeline", "transforms")) and layer_of(imported) != layer_of(module)
]


def test_a_layer_imports_only_the_layers_below_it():
    def is_allowed(module, imported):
        return LAYERS.index(layer_of(imported)) < LAYERS.index(layer_of(module))

    assert len(ACROSS_LAYERS) > 100
    assert [pair for pair in ACROSS_LAYERS if not is_allowed(*pair)] == []


def test_only_the_transforms_and_the_job_import_beam():
    allowed = ("transforms.beam", "pipeline.runners", "pipeline.job", "transforms.storage")
    users = {module for module, imported in IMPORTS if imported.startswith("apache_beam")}
    assert [module for module in users if not module.startswith(allowed)] == []


def test_no_folder_has_over_16_modules():
    sizes = Counter(module.rpartition(".")[0] for module in SOURCES if not module.endswith("__init__"))
    assert {folder: size for folder, size in sizes.items() if size > 16} == {}


@pytest.mark.parametrize("name", sorted({*FORMATS, *TASKS, *TOKENIZERS} - {"text"}))
def test_no_code_compares_a_parts_name(name):
    comparisons = [
        (module, node) for module, tree in SOURCES.items() for node in ast.walk(tree) if type(node) is ast.Compare
    ]
    assert [module for module, node in comparisons if repr(name) in ast.unparse(node)] == []
