"""A new format, cleaning step, tokenizer kind or task is one module and one entry in its registry."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support import ROOT, Built, malmoi, write_files

# The toy's module and class, its registry, and the entry before which it goes.
TOYS = [
    ("labelled_lines", "LabelledLines", "sources/formats/__init__.py", "Squad"),
    ("shouting", "Shouting", "cleaning/steps/__init__.py", "Normalize"),
    ("runs", "Runs", "tokenizers/registry.py", "Pretrained"),
    ("places", "Places", "tasks/registry.py", "Text"),
]


@pytest.fixture(scope="module")
def with_toys(tmp_path_factory):
    """Runs the command of a copy of the source to which the toys were added."""
    site = tmp_path_factory.mktemp("site")
    for package in ("pipeline", "transforms"):
        shutil.copytree(ROOT / package, site / "malmoi" / package)
    for module, name, table, neighbour in TOYS:
        table = site / "malmoi/transforms" / table
        shutil.copy(Path(__file__).parent / f"toys/{module}.py", table.parent)
        source = table.read_text("utf-8").replace(f"    {neighbour}(),\n", f"    {name}(),\n    {neighbour}(),\n")
        table.write_text(source.replace("\nfrom .", f"\nfrom .{module} import {name}\nfrom .", 1), "utf-8")

    def command(*arguments, cwd):
        done = malmoi(*arguments, "--json", cwd=cwd, env=os.environ | {"PYTHONPATH": str(site)})
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return command


def test_the_job_and_the_encoder_run_with_a_toy_format_cleaning_step_and_tokenizer(with_toys, tmp_path):
    write_files(tmp_path, {"in.labelled": "sun:abcabcx\nrain:ABC\nno mark\nrain:x\n"})
    settings = (
        "input.paths=in.labelled input.label=first input.mark=':' gates.max_rejected_rate=1 sequence.max_length=3"
    )
    settings += " clean.drop_shouting=true tokenizer.kind=runs tokenizer.width=3"
    built = Built(Path(with_toys("run", "--set", *settings.split(), cwd=tmp_path)["path"]))
    assert (built.column("input_ids"), built.column("labels")) == ([[2, 2, 3], [3, 0, 0]], [1, 0])
    assert (built.counts()["filtered"], built.rejects[0]["line"]) == ({"drop_shouting": 1}, 3)
    assert with_toys("encode", built.path, "ABCabc", cwd=tmp_path)["input_ids"] == [1, 2, 0]


@pytest.mark.parametrize(
    ("overflow", "expected"),
    [
        ("window", [[-100, 0, 1, -100], [-100, 2, -100, -100], [-100, 0, -100, -100]]),
        ("pack", [[-100, 0, 1, 2], [-100, -100, 0, -100]]),
    ],
)
def test_a_toy_tasks_column_is_carried_through_windows_packing_and_padding(with_toys, overflow, expected, tmp_path):
    write_files(tmp_path, {"in.txt": "가 나 다\n라\n"})
    settings = f"input.paths=in.txt input.places=true sequence.max_length=4 sequence.overflow={overflow}"
    result = with_toys("run", "--set", *settings.split(), "sequence.add_special_tokens=true", cwd=tmp_path)
    assert Built(Path(result["path"])).column("labels") == expected
