"""`malmoi.transforms` in a user's own pipeline."""

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

from malmoi import transforms as mt
from support import ROOT, Built, build

SAMPLE = ROOT / "run_configs" / "sample"
CLEAN = {"lowercase": True, "strip_punctuation": True}
SEQUENCE = {"max_length": 9, "padding": "pre"}
OUTPUT = {"num_shards": 2, "formats": ["parquet", "tfrecord"]}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    config = {"clean": CLEAN, "vocabulary": {"max_size": 150}, "sequence": SEQUENCE, "output": OUTPUT}
    return build(tmp_path_factory.mktemp("job"), input={"paths": str(SAMPLE / "*.txt")}, **config)


def rows_of(batch):
    return batch["input_ids"].to_pylist()


def test_every_export_imports():
    assert [getattr(mt, name).__name__ for name in mt.__all__] == mt.__all__


def test_the_vocabulary_as_a_side_input_gives_the_jobs_very_shards(job, tmp_path):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        tokens = (
            pipeline
            | mt.ReadCorpus(mt.InputSettings(paths=str(SAMPLE / "*.txt")))
            | mt.CleanText(mt.CleanSettings(**CLEAN))
            | mt.Tokenize()
        )
        vocabulary = tokens | mt.CountTokens() | mt.BuildVocabulary(mt.VocabularySettings(max_size=150))
        _ = (
            tokens
            | mt.Encode(vocabulary)
            | mt.Pad(mt.SequenceSettings(**SEQUENCE), vocabulary)
            | mt.WriteShards(mt.OutputSettings(path=str(tmp_path), **OUTPUT))
        )
        assert_that(vocabulary | beam.Map(lambda built: built.tokens.to_pylist()), equal_to([job.vocabulary]))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["parquet", "tfrecord"]
    for shard in job.path.glob("*/train-*"):
        assert (tmp_path / shard.relative_to(job.path)).read_bytes() == shard.read_bytes()
    assert len(Built(tmp_path).table()) == job.counts()["rows"] > 0


def test_a_users_batches_get_the_jobs_ids_from_its_vocabulary_file(job):
    lines = [line for file in sorted(SAMPLE.glob("*.txt")) for line in file.read_text("utf-8").splitlines() if line]
    batches = [pa.record_batch({"text": lines[start : start + 10]}) for start in range(0, len(lines), 10)]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        rows = (
            pipeline
            | beam.Create(batches)
            | mt.CleanText(mt.CleanSettings(**CLEAN))
            | mt.Tokenize()
            | mt.Encode(str(job.path / "vocabulary.parquet"))
            | mt.Pad(mt.SequenceSettings(**SEQUENCE))
        )
        assert_that(rows | beam.FlatMap(rows_of), equal_to(job.column("input_ids")))


def test_a_users_own_tokens_and_columns_pass_through(tmp_path):
    batch = pa.record_batch({"tokens": [["b", "a", "b"], [], ["c d"]], "weight": [0.5, 1.0, 2.0]})
    with beam.Pipeline(FnApiRunner()) as pipeline:
        tokens = pipeline | beam.Create([batch])
        vocabulary = tokens | mt.CountTokens() | mt.BuildVocabulary()
        pad = mt.Pad(mt.SequenceSettings(max_length=2, pad_value="after_vocabulary"), vocabulary)
        _ = tokens | mt.Encode(vocabulary) | mt.WriteShards(mt.OutputSettings(path=str(tmp_path)), pad)
    assert Built(tmp_path).table().to_pydict() == {
        "input_ids": [[2, 3], [5, 5], [4, 5]],
        "attention_mask": [[1, 1], [0, 0], [1, 0]],
        "weight": [0.5, 1.0, 2.0],
    }


def test_pairs_in_windows_equal_the_jobs(tmp_path):
    source = {"paths": str(SAMPLE / "sts.tsv"), "text": "sentence1", "text_pair": "sentence2"}
    settings = {"max_length": 11, "overflow": "window", "stride": 1, "pair_truncation": "only_second"}
    sequence = mt.SequenceSettings(**settings)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        tokens = pipeline | mt.ReadCorpus(mt.InputSettings(**source)) | mt.CleanText() | mt.Tokenize()
        vocabulary = tokens | mt.CountTokens() | mt.BuildVocabulary(special_tokens=True)
        rows = tokens | mt.Encode(vocabulary) | mt.Arrange(sequence, vocabulary) | mt.Pad(sequence, vocabulary)
        _ = rows | mt.WriteShards(mt.OutputSettings(path=str(tmp_path / "own")))
    table = build(tmp_path, input=source, sequence=settings).table()
    assert len(table) > 8 and Built(tmp_path / "own").table() == table


def test_two_writers_can_share_a_folder(tmp_path):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        for number, split in enumerate(["train", "test"]):
            batches = pipeline | split >> beam.Create([pa.record_batch({"input_ids": [[number]], "_split": [split]})])
            _ = batches | f"write {split}" >> mt.WriteShards(mt.OutputSettings(path=str(tmp_path)))
    assert pq.read_table(tmp_path / "parquet")["input_ids"].to_pylist() == [[1], [0]]
