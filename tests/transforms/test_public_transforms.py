"""`malmoi.transforms` in a user's own pipeline."""

import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

from malmoi import transforms as mt
from malmoi.pipeline import load_config, run
from malmoi.transforms.errors import UserError
from support import ROOT, Built, build, hub, write_files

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
    assert [name for name in mt.__all__ if not isinstance(getattr(mt, name), type)] == []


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


def shards_of(folder, source, *steps, sequence=None, vocabulary=None, **output):
    """Run records through these steps, the last of which tokenizes, and on into shards."""
    with beam.Pipeline(FnApiRunner()) as pipeline:
        tokens = pipeline | (
            mt.ReadCorpus(mt.InputSettings(**source)) if isinstance(source, dict) else beam.Create(source)
        )
        for number, step in enumerate(steps):
            tokens |= str(number) >> step
        built = tokens | mt.CountTokens() | mt.BuildVocabulary(mt.VocabularySettings(**vocabulary or {}))
        settings = mt.SequenceSettings(**sequence or {})
        rows = tokens | mt.Encode(built, output.get("tokens", False)) | mt.Arrange(settings, built)
        _ = rows | mt.Pad(settings, built) | mt.WriteShards(mt.OutputSettings(path=str(folder / "own"), **output))
    return Built(folder / "own")


FILES = {
    "a.txt": "the rain, fell\n해 뜬다\nThe rain, fell\nthe rain fell\n",
    "b.txt": "해 뜬다\na cold night of snow and wind\n",
}


@pytest.mark.parametrize(
    "config",
    [
        {"clean": {"deduplicate": True, "lowercase": True, "strip_punctuation": True}},
        {"clean": {"stopwords": "english", "min_token_length": 2, "lowercase": True}},
        {"output": {"shuffle_seed": 3, "provenance": True}},
        {"output": {"shuffle_seed": 3}, "sequence": {"max_length": 2, "overflow": "window", "stride": 1}},
        {"output": {"one_hot": True}, "sequence": {"max_length": 4, "pad_value": "after_vocabulary"}},
        {"tokenizer": {"kind": "wordpiece"}, "vocabulary": {"max_size": 50}},
        {"tokenizer": {"kind": "pretrained", "source": str(next(ROOT.glob("tests/formats/v1/pretrained/*/")))}},
    ],
    ids=["deduplicate", "stop words", "shuffle", "shuffled windows", "one-hot", "WordPiece", "pretrained"],
)
def test_the_transforms_honour_the_settings_as_the_job_does(config, tmp_path):
    expected = build(tmp_path, FILES, **config).table()
    clean, tokenizer = mt.CleanSettings(**config.get("clean", {})), mt.TokenizerSettings(**config.get("tokenizer", {}))
    others = {key: config.get(key) for key in ("sequence", "vocabulary")} | config.get("output", {})
    own = shards_of(tmp_path, {"paths": str(tmp_path / "*.txt")}, mt.CleanText(clean), mt.Tokenize(tokenizer), **others)
    names = [name for name in expected.column_names if name != "overflow_to_sample_mapping"]  # from 0 in each batch
    assert own.table().select(names) == expected.select(names)


def test_a_users_own_batches_are_deduplicated_and_shuffled_the_same_way_every_time(tmp_path):
    batches = [pa.record_batch({"text": [f"w{n % 30}" for n in range(start, start + 20)]}) for start in (0, 15, 15, 25)]
    batches.append(batches[0][:0])
    steps = mt.Deduplicate(), mt.Shuffle(1), mt.Tokenize()
    first, second = (
        shards_of(tmp_path / name, source, *steps, sequence={"max_length": 1}, tokens=True).column("tokens")
        for name, source in (("first", batches), ("second", batches[::-1]))
    )
    words = [[f"w{n}"] for n in range(30)]
    assert first == second != words and sorted(first) == sorted(words)


def test_one_hot_vectors_of_a_users_own_ids_hold_the_largest(tmp_path):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        rows = pipeline | beam.Create([pa.record_batch({"input_ids": [[2], [0]]})])
        _ = rows | mt.WriteShards(mt.OutputSettings(path=str(tmp_path), one_hot=True))
    assert Built(tmp_path).column("one_hot") == [[[0, 0, 1]], [[1, 0, 0]]]


@pytest.mark.parametrize("vocabulary", [{"oov": "last"}, {"max_size": 8}])
def test_settings_that_suit_only_whole_words_are_refused_behind_wordpiece(vocabulary, tmp_path):
    batches, tokenizer = [pa.record_batch({"text": ["rain rain fell"]})], mt.TokenizerSettings(kind="wordpiece")
    with pytest.raises(UserError, match=next(iter(vocabulary))):
        shards_of(tmp_path, batches, mt.Tokenize(tokenizer), sequence={"max_length": 3}, vocabulary=vocabulary)


def test_a_column_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(UserError, match="cannot write offsets"):
        shards_of(tmp_path, [pa.record_batch({"text": ["비"]})], mt.Tokenize(), offsets=True)


def test_rejects_are_warned_of_and_can_be_listed(tmp_path, caplog):
    write_files(tmp_path, {"a.csv": "text,other\n비,눈\n해\n가 나 다,라\n"})
    source = mt.InputSettings(paths=str(tmp_path / "a.csv"), text_pair="other")
    with beam.Pipeline(FnApiRunner()) as pipeline:
        tokens = pipeline | mt.ReadCorpus(source) | mt.Tokenize()
        vocabulary = tokens | mt.CountTokens() | mt.BuildVocabulary()
        arrange = mt.Arrange(mt.SequenceSettings(max_length=3, pair_truncation="only_second"), vocabulary)
        rejects = tokens | mt.Encode(vocabulary) | arrange | mt.ListRejects()
        found = rejects | beam.Map(lambda reject: (reject["file"], reject["line"], reject["raw"]))
        assert_that(found, equal_to([(source.paths[0], 3, "해"), (source.paths[0], 4, "가 나 다\t라")]))
    assert "ReadCorpus rejected 1 records" in caplog.text and "Arrange rejected 1 records" in caplog.text


def test_a_changed_vocabulary_or_tokenizer_file_is_read_again(tmp_path):
    tokenizer = mt.TokenizerSettings(kind="pretrained", source=str(tmp_path / "vocab.txt"))
    for words, expected in ((["a", "b"], [3, 4]), (["b", "a"], [4, 3])):
        tokens = ["[UNK]", "[CLS]", "[SEP]", *words]
        write_files(tmp_path, {"vocab.txt": "\n".join(tokens)})
        write_files(tmp_path, {"vocabulary.parquet": tokenizer.own_vocabulary().to_parquet()})
        with beam.Pipeline(FnApiRunner()) as pipeline:
            batches = pipeline | beam.Create([pa.record_batch({"text": ["a b"]})]) | mt.Tokenize()
            rows = batches | mt.Encode(str(tmp_path / "vocabulary.parquet"))
            assert_that(rows | beam.FlatMap(rows_of), equal_to([expected]))


@pytest.mark.parametrize(("key", "new"), [("reuse", []), ("extend", ["새말"])])
def test_build_vocabulary_reuses_or_extends_a_version(job, key, new):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        counts = pipeline | beam.Create([pa.record_batch({"tokens": [["새말"]]})]) | mt.CountTokens()
        built = counts | mt.BuildVocabulary(mt.VocabularySettings(**{key: str(job.path)}))
        assert_that(built | beam.Map(lambda each: each.tokens.to_pylist()), equal_to([job.vocabulary + new]))


def rebuilt(batch):
    """As a user's own step would give it: a new batch, with plain types and no metadata."""
    return pa.RecordBatch.from_pydict(batch.to_pydict())


@pytest.mark.parametrize(("clean", "kind"), [({"lowercase": True, "stopwords": "english"}, "word"), ({}, "wordpiece")])
def test_a_users_own_map_between_any_two_transforms_loses_nothing(tmp_path, clean, kind):
    files = {f"{number}.csv": f"text,y\nThe rain {number} fell,a\nx\nsnow and hail,b\n" for number in range(3)}
    files["0.csv"] += f"a long night,{'a' * 1000}\n" * 5000  # so that there are several batches to keep in order
    tokenizer = {"kind": kind}
    sequence, output = (
        {"max_length": 4, "pad_value": "after_vocabulary", "add_special_tokens": True},
        {"provenance": True},
    )
    config = {"clean": clean, "tokenizer": tokenizer, "sequence": sequence, "output": output}
    job = build(tmp_path, files, vocabulary={"max_size": 60}, **config)
    labels, settings = map(str, range(10)), mt.SequenceSettings(**sequence)

    def behind_a_map(batches, transform):
        return batches | next(labels) >> beam.Map(lambda batch: batch.replace_schema_metadata(None)) | transform

    with beam.Pipeline(FnApiRunner()) as pipeline:
        records = pipeline | mt.ReadCorpus(mt.InputSettings(paths=str(tmp_path / "*.csv"))) | beam.Map(rebuilt)
        tokens = behind_a_map(
            records | mt.CleanText(mt.CleanSettings(**clean)), mt.Tokenize(mt.TokenizerSettings(**tokenizer))
        )
        counts = behind_a_map(tokens, mt.CountTokens())
        vocabulary = behind_a_map(counts, mt.BuildVocabulary(mt.VocabularySettings(max_size=60), special_tokens=True))
        rows = behind_a_map(behind_a_map(tokens, mt.Encode(vocabulary)), mt.Arrange(settings, vocabulary))
        padded = behind_a_map(rows, mt.Pad(settings, vocabulary))
        behind_a_map(padded, mt.WriteShards(mt.OutputSettings(path=str(tmp_path / "own"), **output)))
        lines = behind_a_map(padded | mt.Shuffle(1), mt.ListRejects()) | beam.Map(lambda reject: reject["line"])
        assert_that(lines, equal_to([3, 3, 3]))
    assert Built(tmp_path / "own").table() == job.table()


def test_branches_that_differ_in_what_a_later_transform_needs_are_refused():
    pipeline = beam.Pipeline(FnApiRunner())

    def merged(name, *cleans):
        records = pipeline | name >> beam.Create([pa.record_batch({"text": ["the rain"]})])
        branches = [records | f"{name} {each}" >> mt.CleanText(mt.CleanSettings(**each)) for each in cleans]
        return branches | f"merge {name}" >> beam.Flatten()

    assert merged("alike", {"lowercase": True}, {"strip_html": True}) | "first" >> mt.Tokenize()
    with pytest.raises(UserError, match=r"stop words.*before the Flatten"):
        merged("apart", {"stopwords": "english"}, {}) | mt.Tokenize()


def test_importing_the_transforms_changes_nothing_in_beam():
    script = """
import logging, apache_beam as beam, pyarrow as pa
def state():
    logger = logging.getLogger("apache_beam.runners.common")
    return type(beam.coders.registry.get_coder(pa.RecordBatch)), beam.pipeline.alter_label_if_ipython, [*logger.filters]
before = state()
from malmoi.transforms import Tokenize
from malmoi.pipeline import run
assert state() == before
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_own_records_with_one_text_and_two_targets_are_no_duplicates():
    records = pa.record_batch({"text": ["a b"] * 3, "target_text": ["x", "y", "x"]})
    with beam.Pipeline(FnApiRunner()) as pipeline:
        kept = pipeline | beam.Create([records]) | mt.Deduplicate()
        assert_that(kept | beam.FlatMap(lambda batch: batch["target_text"].to_pylist()), equal_to(["x", "y"]))


def test_targets_are_padded_as_they_were_arranged_and_branches_must_agree(tmp_path):
    write_files(tmp_path, {"in.csv": "text,answer\na,b b b b\n"})
    with beam.Pipeline(FnApiRunner()) as pipeline:
        tokens = pipeline | mt.ReadCorpus(mt.InputSettings(paths=str(tmp_path / "in.csv"), target="answer"))
        tokens |= mt.Tokenize()
        vocabulary = tokens | mt.CountTokens() | mt.BuildVocabulary(special_tokens=True)
        ids = tokens | mt.Encode(vocabulary)
        short, long = (ids | str(n) >> mt.Arrange(mt.SequenceSettings(max_length=n), vocabulary) for n in (4, 6))
        rows = long | mt.Pad(mt.SequenceSettings(max_length=8), vocabulary)
        assert_that(rows | beam.FlatMap(lambda batch: batch["labels"].to_pylist()), equal_to([[5, 5, 5, 5, 3, -100]]))
    with pytest.raises(UserError, match="differ in the length of their rows"):
        _ = (short, long) | beam.Flatten() | "both" >> mt.Pad(mt.SequenceSettings(max_length=8), vocabulary)


@pytest.mark.parametrize("overflow", ["truncate", "pack"])
def test_a_chat_in_ones_own_pipeline_gives_the_jobs_rows(overflow, tmp_path):
    overrides = [f"output.path={tmp_path}/job", f"sequence.overflow={overflow}"]
    config = load_config(ROOT / "run_configs/chat.yaml", overrides=overrides)
    hub(config.tokenizer.source)
    built, sequence = Built(Path(run(config).path)), config.sequence
    with beam.Pipeline(FnApiRunner()) as pipeline:
        tokens = pipeline | mt.ReadCorpus(config.input) | mt.CleanText(config.clean) | mt.Tokenize(config.tokenizer)
        vocabulary = tokens | mt.CountTokens() | mt.BuildVocabulary()
        rows = tokens | mt.Encode(vocabulary) | mt.Arrange(sequence, vocabulary)
        if overflow == "pack":
            rows |= mt.Pack(sequence.max_length, str(tmp_path / "waiting"))
        rows | mt.Pad(sequence, vocabulary) | mt.WriteShards(mt.OutputSettings(path=str(tmp_path / "own")))
    assert Built(tmp_path / "own").table().equals(built.table())


def test_a_map_that_gives_no_record_batch_is_told_so():
    with (
        pytest.raises(Exception, match=r"take a pyarrow\.RecordBatch, and got a list"),
        beam.Pipeline(FnApiRunner()) as pipeline,
    ):
        _ = pipeline | beam.Create([["비"]]) | mt.Tokenize()
