"""The config is compiled on the driver, and neither workers nor the encoder get more than they need."""

import pickle
import subprocess
import sys

import pytest

from malmoi.pipeline import load_config, run
from malmoi.transforms.beam.steps import Step
from support import ROOT, hub

SERVE = """
import sys
from malmoi.pipeline import Dataset

encoder = Dataset.open(sys.argv[1]).encoder()
(encoder.encode_prompt if sys.argv[2] == "chat" else encoder.encode)(*sys.argv[3:])
print(*(name for name in sys.modules if name.partition(".")[0] in ("malmoi", "apache_beam")))
"""


def build_ready(name, folder, *overrides):
    config = load_config(ROOT / f"run_configs/{name}.yaml", overrides=[f"output.path={folder}", *overrides])
    if config.tokenizer.is_pretrained:
        hub(config.tokenizer.source)
    return config, run(config)


@pytest.mark.parametrize("name", sorted({path.stem for path in ROOT.glob("run_configs/*.yaml")} - {"curation"}))
def test_the_encoder_imports_at_most_80_of_our_modules(name, tmp_path):
    config, built = build_ready(name, tmp_path)
    texts = ["맑은 하늘 아래를 걸었다. " * 100] * len(config.chosen_task.served_fields)
    texts = ["어느 쪽?", '["왼쪽", "오른쪽"]'] if name == "multiple_choice" else texts
    command = [sys.executable, "-c", SERVE, built.path, config.chosen_task.name, *texts]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "malmoi.pipeline.dataset.encoder" in modules and len(modules) <= 80
    assert [each for each in modules if {"apache_beam", "config", "sources"} & set(each.split("."))] == []


def test_no_step_gets_the_config_or_a_flat_section(tmp_path, monkeypatch):
    sent, expand = [], Step.expand
    monkeypatch.setattr(Step, "expand", lambda step, rows: sent.append(pickle.dumps(step._args)) or expand(step, rows))
    settings = "clean.near_duplicates=0.8 clean.decontaminate=8 input.splits.test=0.3 output.shuffle_seed=1"
    build_ready("quickstart", tmp_path, *settings.split())
    assert any(b"Preprocessor" in each for each in sent)
    assert not any(name in each for each in sent for name in (b"config.model", b"InputSettings", b"CleanSettings"))
