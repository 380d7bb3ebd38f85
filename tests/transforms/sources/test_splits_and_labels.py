import json
import unicodedata
from collections import Counter

import pyarrow as pa
import pytest

from malmoi.pipeline import run
from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.sources.labels.cells import encode_labels
from malmoi.transforms.sources.labels.deciding import decide_labels
from malmoi.transforms.sources.labels.stats import LabelStats, count_labels
from malmoi.transforms.sources.settings import InputSettings
from malmoi.transforms.tasks.task import Labels
from support import RAGGED, build

SHARES = {"validation": 0.1, "test": 0.2}


def splits_of(reading):
    return dict(zip(reading["text"], reading["_split"], strict=True))


def test_shares_have_their_size_and_stay_put_as_the_corpus_grows(read):
    lines = [f"문장 {n}" for n in range(6000)]
    before = splits_of(read({"m.txt": "\n".join(lines[:2000])}, splits={"train": "*.txt", **SHARES}))
    grown = read({"a.txt": "\n".join(lines[:1999:-1])}, 5000, splits={"train": "*.txt", **SHARES})
    assert before.items() <= splits_of(grown).items()
    shares = {split: count / 6000 for split, count in Counter(grown["_split"]).items()}
    assert shares == pytest.approx({"train": 0.7, **SHARES}, abs=0.02)
    assert grown.count("records_read") == 6000


def test_the_draw_is_the_same_in_every_release(read):
    reading = read({"a.txt": "\n".join("abcdefghijkl")}, splits={"train": "a.txt", "test": 0.5})
    assert "".join(text for text, split in splits_of(reading).items() if split == "test") == "acefghjl"


def test_duplicates_never_straddle_two_splits(read):
    forms = [[f"Rain 비 {n}", f" rain  비 {n}", unicodedata.normalize("NFD", f"Rain 비 {n}")] for n in range(100)]
    found = splits_of(read({"a.txt": "\n".join(map("\n".join, forms))}, splits={"train": "a.txt", **SHARES}))
    assert {len({found[text] for text in same}) for same in forms} == {1}


@pytest.mark.parametrize("settings", [{"split_by": "context", "text": "question"}, {"format": "squad"}])
def test_groups_stay_together(read, settings):
    rows = "\n".join(json.dumps({"question": f"q{n}", "context": f"c{n % 50}"}) for n in range(500))
    splits = read({"a.jsonl": rows}, splits={"train": "a.jsonl", **SHARES}, **settings)["_split"]
    assert (splits, len(set(splits))) == (splits[:50] * 10, 3)


def test_an_id_that_pandas_wrote_as_a_float_stays_in_its_group(read):
    files = {f"a{end}.csv": "text,user\n" + "".join(f"비,{user}{end}\n" for user in range(40)) for end in ("", ".0")}
    splits = read(files, splits={"train": "*.csv", "test": 0.5}, split_by="user")["_split"]
    assert splits[:40] == splits[40:] and set(splits) == {"train", "test"}


def test_only_train_is_cut(read):
    files = dict.fromkeys(["a.txt", "b.txt"], "\n".join(map(str, range(50))))
    splits = read(files, splits={"train": "a.txt", "validation": 0.5, "test": "b.txt"})["_split"]
    assert (set(splits[:50]), set(splits[50:])) == ({"train", "validation"}, {"test"})


def test_no_share_takes_a_record_out_of_test(read):
    files = {"a.txt": "\n".join(f"문장 {n}" for n in range(500))}

    def in_test(**shares):
        found = splits_of(read(files, splits={"train": "a.txt", **shares}))
        return {text for text, split in found.items() if split == "test"}

    assert in_test(test=0.1) == in_test(dev=0.2, test=0.1, validation=0.1) < in_test(dev=0.1, test=0.2)


def stats(cells, settings):
    return LabelStats.merge([count_labels(pa.array([cell], pa.string()), settings) for cell in cells])


def decide(train, others=(), inherited=None, **given):
    """Each cell is a batch of its own."""
    settings = InputSettings(label="y", **given).to_source().task
    return decide_labels(stats(train, settings), stats(others, settings), settings, inherited)


@pytest.mark.parametrize(
    ("cells", "given", "names", "encoded"),
    [
        (["+1", "-1", "007", None], {}, None, [1, -1, 7, None]),
        (["1", "5.", "+.5", "2e1"], {}, None, [1.0, 5.0, 0.5, 20.0]),
        (["1", "NA", "n/a", "None", "#N/A", "?"], {}, None, [1, None, None, None, None, None]),
        (["0", "1.0", "1"], {}, None, [0, 1, 1]),
        (["0.0", None, "1.0"], {}, None, [0, None, 1]),
        (["4.0", "5.0"], {}, None, [4.0, 5.0]),
        (["4.0", "NA"], {}, None, [4.0, None]),
        (["kor", "nan", "nan"], {"label_type": "class"}, ["kor", "nan"], [0, 1, 1]),
        (["3.5", "3.500", "NaN"], {}, None, [3.5, 3.5, None]),
        (["pos", "neg", None], {}, ["neg", "pos"], [1, 0, None]),
        (["Pos", "pos", "neg", "pos.", "ｐｏｓ", "pos"], {}, ["neg", "pos"], [1, 1, 0, 1, 1, 1]),
        ([unicodedata.normalize("NFD", "긍정"), "부정", "긍정"], {}, ["긍정", "부정"], [0, 1, 0]),
        (["pos", "NA", "nan", "none"], {}, ["none", "pos"], [1, None, None, 0]),
        (["EU", "NA", "NA"], {"label_type": "class"}, ["EU", "NA"], [0, 1, 1]),
        (["5", "1", "1.0"], {"label_type": "class"}, ["1", "5"], [1, 0, 0]),
        (["A", "a"], {"label_names": ["a", "A"]}, ["a", "A"], [1, 0]),
        (["true", "False"], {"label_names": [True, False]}, ["true", "false"], [0, 1]),
        (["sport", "news", "news", "911"], {}, ["911", "news", "sport"], [2, 1, 1, 0]),
    ],
)
def test_one_mapping_from_all_batches(cells, given, names, encoded):
    mapping = decide(cells, **given)
    values = encode_labels(pa.array(cells), mapping).to_pylist()
    assert (mapping.names, values, type(values[0])) == (names, encoded, type(encoded[0]))


@pytest.mark.parametrize(
    ("train", "others", "quoted"),
    [
        (["1", "2", "high"], [], "'high'"),
        (["0", "1"], ["unknown"] * 5, "'unknown'"),
        (["pos", "neg"], ["0", "1"], "'pos'"),
        (["1,5", "2"], [], "'1,5'"),
        (["1", "2", "1e" + "9" * 30], [], "'1e9"),
        (["0,6,10", "6", "0,10"], [], "'0,6,10'"),
        (["['a', 'b']", "['b']"], [], "lists"),
        (["15%", "20%"], [], "'15%'"),
        (["01", "001"], [], "'001'"),
        (["1.1", "1.9", "1.10"], [], "'1.10'"),
        (["EU", "NA", "NA"], [], "'NA'"),
    ],
)
def test_doubtful_cells_are_refused_until_the_type_is_set(train, others, quoted):
    with pytest.raises(UserError, match=f"{quoted}.*input.label_type"):
        decide(train, others)
    assert set(train) <= set(decide(train, others, label_type="class").names)


@pytest.mark.parametrize(("kind", "expected"), [("float", ["4.5", "10"]), ("int", ["1500", "10"])])
def test_a_comma_in_a_number_of_a_given_type(read, kind, expected):
    reading = read({"a.csv": "text;y\n비;4,5\n눈;1,500\n해;10\n"}, label="y", label_type=kind)
    assert (reading["label"], len(reading.rejects)) == (expected, 1)


def test_a_class_of_another_split_follows_those_of_train():
    assert decide(["pos", "neg"], ["mixed", "POS", "?"]).names == ["neg", "pos", "mixed"]
    assert decide(["pos", "neg"], ["Pos"] * 5).names == ["neg", "pos"]


def test_a_class_that_falls_in_a_share_follows_those_of_train(tmp_path):
    texts, source = [f"비 {number}" for number in range(20)], {"splits": {"train": "a.csv", "test": 0.3}, "label": "y"}
    rows = "text,y\n" + "".join(f"{text},z\n" for text in texts)
    [held_out, *_] = build(tmp_path, {"a.csv": rows}, input=source | {"keep": "text"}).column("text", "test")
    built = build(tmp_path, {"a.csv": f"{rows}{held_out},a\n"}, input=source)
    assert set(built.column("labels")) == {0}


def test_splits_that_name_their_classes_differently_are_refused():
    with pytest.raises(UserError, match=r"'negative'.*input.label_names"):
        decide(["pos", "neg"], ["positive", "negative"] * 2)
    names = ["neg", "pos", "negative", "positive"]
    assert decide(["pos", "neg"], ["positive", "negative"] * 2, label_names=names).names == names


def test_the_names_of_a_class_label_are_honoured(tmp_path):
    from datasets import ClassLabel, Dataset, Features, List, Value

    features = {"text": Value("string"), "y": ClassLabel(names=["pos", "NA", "neg"])}
    features["tags"] = List(ClassLabel(names=["O", "B-LC", "I-LC"]))
    rows = {"text": ["서울 비", "눈", "해"], "y": [2, -1, 1], "tags": [[1, 0], [0], [-1]]}
    (table := Dataset.from_dict(rows, Features(features))).to_parquet(tmp_path / "a.parquet")
    built = build(tmp_path, input={"paths": "a.parquet", "label": "y"})
    assert (built.manifest["label_names"], built.column("labels")) == (["pos", "NA", "neg"], [2, None, 1])
    as_numbers = build(tmp_path, input={"paths": "a.parquet", "label": "y", "label_type": "int"})
    assert (as_numbers.manifest["label_names"], as_numbers.column("labels")) == (None, [2, None, 1])
    tags = build(tmp_path, input={"paths": "a.parquet", "token_labels": "tags"}, sequence=RAGGED)
    assert (tags.manifest["label_names"], tags.column("labels")) == (["O", "B-LC", "I-LC"], [[1, 0], [0], [-100]])
    from_memory = run({"input": {"label": "y"}, "output": {"path": tmp_path / "memory"}}, data=table)
    assert from_memory.manifest.label_names == ["pos", "NA", "neg"]


def test_inherited_classes_keep_their_ids():
    parent = Labels(type="class", names=["z", "m"])
    assert decide(["a", "m"], inherited=parent).names == ["z", "m", "a"]
    with pytest.raises(UserError, match="would move"):
        decide(["m"], inherited=parent, label_names=["m", "z"])


@pytest.mark.parametrize("given", [{"label_type": "int"}, {"label_type": "float"}, {"label_names": [0, 1]}])
def test_cells_are_trimmed_and_misfits_rejected(read, given):
    reading = read({"a.csv": "text,y\na, 1 \nb,\nc,high\n"}, label="y", **given)
    assert reading["label"] == ["1", None]
    assert [(line, "'high'" in reason, raw) for line, reason, raw in reading.rejects] == [(4, True, "c,high")]


def test_a_split_may_lack_labels_but_not_all(read):
    files = {"a.csv": "text,y\n비,1\n", "b.csv": "text\n눈\n"}
    assert read(files, splits={"train": "a.csv", "test": "b.csv"}, label="y")["label"] == ["1", None]
    with pytest.raises(UserError, match=r"b\.csv has no column 'y'"):
        read(files, paths="b.csv", label="y")
    with pytest.raises(UserError, match="no record has a value"):
        decide([None])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"test/b.csv": "text,labels\n눈,1\n"}, r"b\.csv has no column 'label'"),
        ({"test/b.jsonl": '{"text": "눈", "Labels": 1}'}, "has 'Labels' where the label"),
        ({"train/b.jsonl": '{"text": "눈"}\n' * 2}, r"b\.jsonl: every record lacks its label"),
        ({"train/b.csv": "text\n눈\n"}, r"b\.csv: every record lacks its label 'label'"),
        ({"train/b.csv": "text,label\n눈,\n"}, r"b\.csv: every record lacks its label"),
        ({"train/b.jsonl": '{"body": "눈"}\n'}, r"b\.jsonl: every record is rejected. The first: has no field 'text'"),
        ({"train/b.csv": "text,label\n눈;1\n해;0\n"}, r"b\.csv: every record is rejected"),
    ],
)
def test_one_wrong_file_is_not_hidden_by_the_others(tmp_path, files, message):
    good = {"train/a.csv": "text,label\n" + "비,1\n" * 1000, "test/a.csv": "text\n달\n"}
    with pytest.raises(MalmoiError, match=message):
        build(tmp_path, good | files, input={"splits": {"train": "train", "test": "test"}, "label": "label"})


def test_a_file_of_one_record_among_many_counts_as_a_record(tmp_path):
    files = {f"{number}.json": json.dumps({"text" if number else "body": "비"}) for number in range(150)}
    assert build(tmp_path, files).counts()["records_rejected"] == 1
