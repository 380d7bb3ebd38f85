"""Every ready config runs as it is."""

import json
from pathlib import Path

import pytest
import yaml

from support import MBERT, ROOT, Built, hub

CONFIGS = sorted((ROOT / "run_configs").glob("*.yaml"))
FURTHER_COLUMNS = {
    "classification": {"labels", "id"},
    "jaso": {"one_hot"},
    "language_modelling": {"document_ids"},
    "morph": {"tokens"},
    "nli": {"token_type_ids", "labels"},
    "question_answering": {"start_positions", "end_positions", "example_id", "context", "answers"},
    "sts": {"token_type_ids", "labels"},
}


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.stem)
def test_config_builds_a_dataset_from_the_sample(config, tmp_path):
    from malmoi.pipeline import load_config, run

    text = config.read_text("utf-8")
    if MBERT in text:
        hub(MBERT)
    assert yaml.safe_load(text)["output"]["path"] == "../datasets"
    (tmp_path / "here.yaml").write_text(json.dumps({"output": {"path": "out"}}))
    built = Built(Path(run(load_config(config, tmp_path / "here.yaml"), workers=1).path))

    assert built.path.parent == tmp_path / "out" / config.stem
    for split, counts in built.manifest["splits"].items():
        table = built.table(split)
        assert len(table) == counts["rows"] > 0 and counts["records_kept"] == counts["records_read"]
        assert {"input_ids", "attention_mask", *FURTHER_COLUMNS.get(config.stem, ())} <= set(table.column_names)
