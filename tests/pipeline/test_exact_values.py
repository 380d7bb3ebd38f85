"""Labels, kept values and text come out as they went in, or the run stops."""

import itertools
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from malmoi.pipeline import Dataset
from malmoi.pipeline.cli.suggesting.config import suggest
from malmoi.transforms.core import Batch
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.kept import MAX_FIELDS, KeptStats, common_types, json_columns, settle_kept
from support import RAGGED, build
from texts import tokenized, tokens_of

LONG = ["1234567890123456789", "1234567890123456788"]


def labelled(folder, cells, **settings):
    """A file for each cell, so that no chunk sees them all."""
    files = {f"{number}.csv": f"text,y\n비,{cell}\n" for number, cell in enumerate(cells)}
    return build(
        folder, files, input={"label": "y", **settings}, gates={"max_rejected_rate": None, "max_unlabelled_rate": None}
    )


@pytest.mark.parametrize(
    ("cells", "settings", "labels"),
    [
        (["1.5", "1.50"], {}, [1.5, 1.5]),
        (["01", "001"], {"label_type": "class"}, [1, 0]),
        (["01", "001"], {"label_type": "int"}, [1, 1]),
        (LONG, {}, list(map(int, LONG))),
        (["9" * 19, "9" * 18 + "8"], {}, [1, 0]),
        (["16777217", "1.0"], {}, [16777217, 1]),
        (["2.0", "", "-3.", "2.5"], {"label_type": "int"}, [2, None, -3]),
    ],
)
def test_labels_never_merge_unseen(tmp_path, cells, settings, labels):
    built = labelled(tmp_path, cells, **settings)
    assert (built.column("labels"), built.manifest["warnings"]) == (labels, [])


def test_two_spellings_are_found_among_many_numbers(tmp_path):
    table = "text,y\n" + "".join(f"비,{number}\n" for number in [*range(5000), "04999"])
    with pytest.raises(UserError, match="'04999' and '4999'"):
        build(tmp_path, {"a.csv": table}, input={"label": "y"})


@pytest.mark.parametrize("settings", [{}, {"label_type": "float"}])
def test_a_label_past_float32_is_rejected(tmp_path, settings):
    built = labelled(tmp_path, ["0.5", "1e39", "-3e38"], **settings)
    assert built.column("labels") == [0.5, pytest.approx(-3e38)]
    assert [(each["line"], "1e39" in each["reason"]) for each in built.rejects] == [(2, True)]


def test_whole_labels_stay_integers_on_a_night_when_pandas_writes_them_as_floats(tmp_path):
    nightly = {"input": {"label": "y"}, "vocabulary": {"extend": "latest"}}
    build(tmp_path, {"1.csv": "text,y\n비,1\n"}, **nightly)
    assert build(tmp_path, {"2.csv": "text,y\n비,2.0\n눈,\n"}, **nightly).table()["labels"] == pa.chunked_array(
        [[2, None]]
    )


@pytest.mark.parametrize(("real", "missing"), [([0, 1], -1), ([-1, 1], -100), ([-1, -100], -(2**63))])
def test_a_missing_integer_never_reads_as_a_real_one(tmp_path, real, missing):
    import tensorflow as tf

    rows = "\n".join(json.dumps({"text": "비", "y": value, "n": value}) for value in [*real, None])
    settings = {"input": {"label": "y", "keep": ["n"]}, "output": {"formats": ["parquet", "tfrecord"]}}
    dataset = Dataset.open(build(tmp_path, {"a.jsonl": rows}, **settings).path)
    (batch,) = dataset.batches(format="numpy")
    (records,) = tf.data.TFRecordDataset(dataset.files(format="tfrecord")).batch(3)
    parsed = tf.io.parse_example(records, dataset.feature_spec())
    for name in ("labels", "n"):
        assert batch[name].tolist() == parsed[name].numpy().tolist() == [*real, missing]
    assert dataset.missing_value() == missing


def kept(*chunks):
    """JSON values, as the job would keep them if they were read in these chunks."""
    batches = [Batch(pa.record_batch(json_columns("keep:v", values))) for values in chunks]
    types = common_types(map(KeptStats.of, batches), is_final=True)
    return [value for batch in batches for value in settle_kept(batch, types)["keep:v"].to_pylist()]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2.5, True], ["2.5", "true"]),
        ([1, 2.5, "x"], ["1", "2.5", "x"]),
        ([1, 2.5, None], [1.0, 2.5, None]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        ([[1, 2.5], [False]], ["[1, 2.5]", "[false]"]),
        ([{"a": 1}, {"b": 2}, 3], ['{"a": 1}', '{"b": 2}', "3"]),
        ([{}, {"a": 1}], [{"a": None}, {"a": 1}]),
        ([{}, {}], ["{}", "{}"]),
    ],
)
def test_kept_values_depend_on_neither_their_order_nor_their_file(values, expected):
    for order in itertools.permutations(range(len(values))):
        shuffled = [values[index] for index in order]
        for cut in range(len(values)):
            assert repr(kept(shuffled[:cut], shuffled[cut:])) == repr([expected[index] for index in order])


@pytest.mark.parametrize("seed", range(60))
def test_random_kept_values_do_not_depend_on_the_chunks(seed):
    draw = random.Random(seed)
    leaves = draw.sample([None, True, 1, 2.5, "x", 2**60, 2**70], 3)
    shapes = draw.sample([lambda leaf: leaf, lambda leaf: [leaf], lambda leaf: {draw.choice("ab"): leaf}], 1 + seed % 2)
    values = [draw.choice(shapes)(draw.choice(leaves)) for _ in range(4)]
    assert repr(kept(values)) == repr(kept(*([value] for value in values))) == repr(kept(values[:2], values[2:]))


def test_objects_with_very_many_keys_among_them_are_text_unless_all_have_the_same():
    sparse = [{f"k{number}": number} for number in range(MAX_FIELDS + 1)]
    assert kept(sparse) == kept(sparse[:100], sparse[100:]) == list(map(json.dumps, sparse))
    dense = [{key: 1 for each in sparse for key in each}] * 2
    assert kept(dense) == kept(dense[:1], dense[1:]) == dense


def test_kept_values_of_several_files_keep_their_spelling(tmp_path):
    files = {"a.jsonl": '{"text": "비", "v": 1}\n{"text": "비", "v": 2.5}', "b.jsonl": '{"text": "눈", "v": true}'}
    assert build(tmp_path, files, input={"keep": ["v"]}).column("v") == ["1", "2.5", "true"]


@pytest.mark.parametrize("deduplicate", [False, True])
def test_texts_that_differ_only_in_punctuation_are_counted_as_in_train(tmp_path, deduplicate):
    files = {"a.txt": "좋다, 정말!\n좋다 정말\n싫다\n", "b.txt": "좋다... 정말\n좋다 정말?\n모른다\n"}
    clean = {"strip_punctuation": True, "deduplicate": deduplicate}
    source = {"splits": {"train": "a.txt", "test": "b.txt"}}
    assert build(tmp_path, files, input=source, clean=clean).counts()["filtered"] == {"drop_leaks": 2}
    built = build(tmp_path, files, input=source, clean=clean | {"drop_leaks": False})
    assert (built.counts()["rows"], built.counts("test")["rows"], built.counts("test")["records_in_train"]) == (3, 3, 2)


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("a.txt", "달\n", {}),
        ("a.txt", "달\n\n", {"document_separator": "^$"}),
        ("a.csv", '"달",1\n', {"columns": ["text", "n"]}),
        ("a.tsv", "달\t1\r\n", {"columns": ["text", "n"]}),
        ("a.jsonl", '{"text": "달"}\n', {}),
        ("a.json", '[\n{"text": "달"}\n]\n', {}),
    ],
)
def test_files_joined_with_their_byte_order_marks_read_as_clean_ones(tmp_path, name, text, settings):
    built = build(tmp_path, {name: f"\ufeff{text}" * 3}, input=settings, sequence=RAGGED)
    assert (built.vocabulary[2:], built.column("input_ids")) == (["달"], [[2]] * 3)


@pytest.mark.parametrize("pos_tags", [False, True])
def test_no_morpheme_ends_in_a_space(pos_tags):
    batch = tokenized(["캘리 수업"], offsets=True, kind="morph", pos_tags=pos_tags)
    assert batch["tokens"].to_pylist() == [["캘리/NNG", "수업/NNG"] if pos_tags else ["캘리", "수업"]]
    assert batch["offsets"].to_pylist() == [[[0, 2], [3, 5]]]


def test_punctuation_cuts_given_tokens_and_a_space_does_not():
    batch = Batch(pa.record_batch({"text": ["N.Y.\x1f뉴 욕\x1fa, b\x1f…\x1fit's"], "_text_is_split": [True]}))
    assert tokens_of(batch, {"strip_punctuation": True}) == [["N", "Y", "뉴 욕", "a", "b", "it's"]]


def test_characters_that_a_tokenizer_drops_are_named(tmp_path):
    library = Tokenizer(models.BPE({"비": 0, "눈": 1}, []))
    library.pre_tokenizer = pre_tokenizers.Whitespace()
    library.save(str(tmp_path / "tokenizer.json"))
    built = build(tmp_path, {"a.txt": "비 꽃눈 꽃 ☃\n"}, tokenizer={"kind": "pretrained", "source": "tokenizer.json"})
    assert built.manifest["warnings"][0].startswith("3 characters are lost, such as '꽃', '☃':")


def test_init_reads_times_that_python_cannot_hold(tmp_path):
    late = pa.array([2**62], pa.timestamp("us"))
    times = {"at": pa.array([1], pa.timestamp("ns")), "late": late, "log": pa.StructArray.from_arrays([late], ["at"])}
    pq.write_table(pa.table({"text": ["비가 온다"], **times}), tmp_path / "a.parquet")
    assert 'text: "text"' in suggest([str(tmp_path / "a.parquet")]).config
