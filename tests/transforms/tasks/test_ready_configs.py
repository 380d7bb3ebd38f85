"""Each task's ready config gives the same rows as Parquet and as TFRecord, and `init` proposes its task."""

import pytest

from malmoi.pipeline import Dataset, load_config, run
from malmoi.pipeline.cli.suggesting.config import suggest
from malmoi.pipeline.cli.suggesting.preview import preview
from support import ROOT, hub


@pytest.mark.parametrize("name", ["token_labels", "seq2seq", "chat", "several_labels"])
def test_a_ready_config(name, tmp_path):
    import tensorflow as tf

    config = load_config(
        ROOT / f"run_configs/{name}.yaml", {"output": {"path": tmp_path, "formats": ["parquet", "tfrecord"]}}
    )
    if config.tokenizer.is_pretrained:
        hub(config.tokenizer.source)
    dataset = Dataset.open(run(config).path)
    records = next(iter(tf.data.TFRecordDataset(dataset.files("train", "tfrecord")).batch(100)))
    parsed = tf.io.parse_example(records, dataset.feature_spec())
    assert {name: values.numpy().tolist() for name, values in parsed.items()} == dataset.table().to_pydict()
    assert dataset.manifest.warnings == [] and dataset.manifest.splits["train"].records_rejected == 0

    proposed = suggest(list(config.input.paths)).input
    given = config.input.model_dump(exclude_defaults=True, exclude={"paths"})
    assert given.items() <= proposed.items()
    assert "1. text:" in "\n".join(preview(proposed))
