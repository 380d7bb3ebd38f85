import json
import unicodedata
from collections import Counter

import pyarrow as pa
import pytest

from malmoi.transforms.errors import UserError
from malmoi.transforms.reading import labels
from malmoi.transforms.reading.settings import InputSettings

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


def test_only_train_is_cut(read):
    files = dict.fromkeys(["a.txt", "b.txt"], "\n".join(map(str, range(50))))
    splits = read(files, splits={"train": "a.txt", "validation": 0.5, "test": "b.txt"})["_split"]
    assert (set(splits[:50]), set(splits[50:])) == ({"train", "validation"}, {"test"})


def decide(*batches, inherited=None, **given):
    settings = InputSettings(label="y", **given)
    census = labels.LabelCensus.merge([labels.take_census(pa.array(cells, pa.string()), settings) for cells in batches])
    return labels.decide_labels(census, settings, inherited), census, settings


@pytest.mark.parametrize(
    ("cells", "given", "names", "encoded"),
    [
        (["+1", "-1", "007", None], {}, None, [1, -1, 7, None]),
        (["1", "5.", "+.5", "2e1"], {}, None, [1.0, 5.0, 0.5, 20.0]),
        (["pos", "neg", None], {}, ["neg", "pos"], [1, 0, None]),
        (["5", "1"], {"label_type": "class"}, ["1", "5"], [1, 0]),
        (["true", "false"], {"label_names": [True, False]}, ["true", "false"], [0, 1]),
    ],
)
def test_one_mapping_from_all_batches(cells, given, names, encoded):
    mapping, census, settings = decide(cells[:1], cells[1:], **given)
    values = mapping.encode(pa.array(cells)).to_pylist()
    assert (mapping.names, values, type(values[0])) == (names, encoded, type(encoded[0]))
    assert list(labels.label_warnings(mapping, census, settings)) == []


@pytest.mark.parametrize("cells", [["1.5", "n/a"], ["1,5", "2,5"], ["pos", "Pos"], ["pos", "pos."], ["pos", "ｐｏｓ"]])
def test_doubtful_classes_draw_a_warning(cells):
    assert len(list(labels.label_warnings(*decide(cells)))) == 1


def test_inherited_classes_keep_their_ids():
    parent = labels.Labels(type="class", names=["z", "m"])
    assert decide(["a", "m"], inherited=parent)[0].names == ["z", "m", "a"]
    with pytest.raises(UserError, match="would move"):
        decide(["m"], inherited=parent, label_names=["m", "z"])


@pytest.mark.parametrize("given", [{"label_type": "int"}, {"label_type": "float"}, {"label_names": [0, 1]}])
def test_cells_are_trimmed_and_misfits_rejected(read, given):
    reading = read({"a.csv": "text,y\na, 1 \nb,\nc,high\n"}, label="y", **given)
    assert reading["label"] == ["1", None]
    assert [(line, "'high'" in reason, raw) for line, reason, raw in reading.rejects] == [(4, True, "c,high")]


def test_a_whole_split_may_lack_labels_but_not_one_file(read):
    files = {"a.csv": "text,y\n비,1\n", "b.csv": "text\n눈\n"}
    assert read(files, splits={"train": "a.csv", "test": "b.csv"}, label="y")["label"] == ["1", None]
    with pytest.raises(UserError, match=r"b\.csv has no column 'y'"):
        read(files, label="y")
    with pytest.raises(UserError, match="no record has a value"):
        decide([None])
