"""With `output.append` a night gives the rows of a full build, and reads and writes only what is new."""

import os
import random
import shutil
from pathlib import Path

import pytest

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import UserError
from night_support import Nightly, reviews, texts_of, tokens_of
from support import write_files

APPEND = {"output": {"append": True}}


def shards(result):
    return {file.path: os.stat(f"{result.path}/{file.path}").st_ino for file in result.manifest.shards("train")}


def test_a_night_reads_and_writes_only_what_is_new(tmp_path, command):
    job = Nightly(tmp_path, settings=APPEND)
    job.deliver(1)
    first = job.night(2)
    stamp = job.file(1).stat()
    job.file(1).write_bytes(b"\xff" * stamp.st_size)  # which would stop a run that read it
    os.utime(job.file(1), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    shutil.rmtree(tmp_path / "out/.malmoi/cache")
    second = job.night(3)
    assert (second.chunks, len(shards(second))) == (1, 3) and shards(first).items() < shards(second).items()
    assert texts_of(second.path) == [text for day in (1, 2, 3) for text, _ in reviews(day)]
    vocabulary = Dataset.open(second.path).vocabulary
    assert vocabulary.counts[vocabulary.ids["가가"]] == " ".join(texts_of(second.path)).split().count("가가")
    assert job.run(3).reused and job.run(4).reused
    command("prune", job.root, "--yes")
    assert command("verify", job.root)["ok"] and not Path(first.path).exists()


def test_a_changed_removed_or_damaged_file_rewrites_only_its_own_shards(tmp_path, command):
    job = Nightly(tmp_path, settings=APPEND)
    for day in (1, 2, 3, 4):
        job.deliver(day)
    before = list(shards(job.run(4)).items())
    job.deliver(2, reviews(20))
    job.deliver(3)  # the same bytes at a later time
    changed = job.run(5)
    assert [each in before for each in shards(changed).items()] == [True, False, True, True]
    job.file(1).unlink()
    removed = job.run(6)
    assert list(shards(removed).items()) == list(shards(changed).items())[1:]
    Path(removed.path, next(iter(shards(removed)))).unlink()
    mended = job.run(6)
    assert [each in before for each in shards(mended).items()] == [False, True, True]
    assert texts_of(mended.path) == [text for day in (20, 3, 4) for text, _ in reviews(day)]
    forced = job.run(6, force=True)
    assert shards(forced).keys().isdisjoint(shards(mended)) and command("verify", forced.path)["ok"]


ALL_KNOWN = {"vocabulary": {"extend": "latest", "fit_on": ["train", "test"]}}  # else old rows keep an [UNK]
SETTINGS = {
    "duplicates and leaks": {
        "clean": {"deduplicate": True},
        "input": {"splits": {"test": "in/*.test"}, "format": "tsv"},
    },
    "near duplicates": {"clean": {"near_duplicates": 0.9}, "input": {"splits": {"test": 0.2}}, **ALL_KNOWN},
    "rejects and provenance": {
        "gates": {"max_rejected_rate": 1},
        "output": {"provenance": True, "formats": ["parquet", "tfrecord"]},
    },
    "several labels": {"input": {"label_type": "multi"}},
}


@pytest.mark.parametrize("name", SETTINGS)
def test_random_nights_give_the_rows_and_counts_of_a_full_build(name, tmp_path, command):
    settings, draw = SETTINGS[name], random.Random(name)
    job = Nightly(tmp_path, settings=settings | {"output": {"append": True, **settings.get("output", {})}})
    pool = reviews(0, 60)
    write_files(tmp_path, {"in/0.test": "text\ty\n시험\t보통\n"})
    for day in range(1, 8):
        rows = draw.sample(pool, 15) + [(f"하루{day}", f"새{day // 3}"), ("너무\t많은", "칸")] * (
            "rejects" in name or "labels" in name
        )
        job.deliver(day, rows[:-1] if "labels" in name else rows)
        if day in (3, 6):
            job.file(day - 2).unlink()
        if day == 4:
            job.deliver(2, draw.sample(pool, 10))
            write_files(tmp_path, {"in/1.test": "text\ty\n" + "".join(f"{text}\t{y}\n" for text, y in pool[:9])})
        appended = job.run(day, accept=True)
        assert command("verify", appended.path)["ok"]
        full = job.run(
            day,
            "name=full",
            "output.append=false",
            "vocabulary.extend=null",
            f"vocabulary.reuse={appended.path}",
            accept=True,
        )
        for split, counts in full.manifest.splits.items():
            assert Dataset.open(appended.path).table(split).equals(Dataset.open(full.path).table(split)), (day, split)
            assert appended.manifest.splits[split].model_copy(update={"tokens_unknown_to_parent": 0}) == counts
    assert command("reproduce", job.root, "--to", tmp_path / "copy", "--workers", 1)["rows"]


def test_packed_rows_stay_within_their_file(tmp_path):
    settings = {"input": {"label": None}, "task": "causal_lm", "sequence": {"max_length": 16, "overflow": "pack"}}
    job = Nightly(tmp_path, settings=APPEND | settings)
    first, second = job.night(1), job.night(2)
    assert texts_of(second.path)[: first.manifest.splits["train"].rows] == texts_of(first.path)
    assert " ".join(texts_of(second.path)) == " ".join(f"{text} [SEP]" for day in (1, 2) for text, _ in reviews(day))


def test_many_small_files_share_a_segment(tmp_path):
    job = Nightly(tmp_path, settings=APPEND)
    for day in range(150):
        job.deliver(day, reviews(day, 2))
    assert [len(result.manifest.segments) for result in (job.run(150), job.night(151))] == [1, 2]
    job.file(7).unlink()
    assert len(texts_of(job.run(152).path)) == 149 * 2 + 120


def test_other_settings_rewrite_all_shards_and_keep_the_ids(tmp_path):
    job = Nightly(tmp_path, settings=APPEND)
    first = job.night(1)
    second = job.night(2, None, "sequence.max_length=14")
    assert shards(second).keys().isdisjoint(shards(first)) and tokens_of(second)[:99] == tokens_of(first)[:99]


def test_a_split_without_rows_and_a_night_without_records(tmp_path, command):
    job = Nightly(tmp_path, settings=APPEND | {"input": {"splits": {"test": 1e-9}}, "clean": {"deduplicate": True}})
    first = job.night(1)
    assert len(Dataset.open(first.path).table("test")) == 0
    for day, rows in ((2, reviews(1)[:50]), (3, [])):
        job.deliver(day, rows)
        assert command(*job.arguments(day), status=3)["gates"] == ["min_records"]
        assert shards(result := job.run(day, accept=True)) == shards(first) and command("verify", result.path)["ok"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["vocabulary.extend=null"], "needs ids that stay"),
        (["sequence.max_length=p95"], "needs a fixed length"),
        (["input.label=null", "input.target=y", "target.max_length=longest"], "target.max_length"),
        (["output.shuffle_seed=1"], "shuffle as you read"),
        (["output.num_shards=2"], "shards of its own"),
        (["input.splits={test: {share: 0.1, stratify: y}}"], "stratified"),
        (["input.paths={folder}/in/{date}.tsv"], "names only one day"),
        (["input.where=text < '{date}'"], "can keep no shard"),
    ],
)
def test_what_would_change_old_rows_is_refused(overrides, message, tmp_path):
    with pytest.raises(UserError, match=message):
        Nightly(tmp_path, settings=APPEND).night(
            1, None, *(each.replace("{folder}", str(tmp_path)) for each in overrides)
        )


@pytest.mark.engines
def test_datasets_and_tensorflow_read_a_version_by_its_folder(tmp_path, command):
    import datasets
    import tensorflow as tf

    job = Nightly(tmp_path, settings={"output": {"append": True, "formats": ["parquet", "tfrecord"]}})
    for day in (1, 2, 3):
        dataset = Dataset.open(job.night(day).path)
    command("prune", job.root, "--yes")
    expected = dataset.table()["input_ids"].to_pylist()
    for path in (job.root, dataset.path):
        assert datasets.load_dataset(str(path), cache_dir=str(tmp_path / "hf"))["train"]["input_ids"][:] == expected
    records = tf.data.TFRecordDataset(sorted(tf.io.gfile.glob(f"{dataset.path}/tfrecord/train-*"))).batch(1000)
    parsed = tf.io.parse_example(next(iter(records)), dataset.feature_spec())
    assert parsed["input_ids"].numpy().tolist() == expected and len(expected) == 360
