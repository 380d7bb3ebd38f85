import datetime

import pytest

from malmoi.pipeline import load_config
from malmoi.transforms.errors import UserError
from support import write_files


def with_settings(*overrides, **options):
    return load_config({"input": {"paths": "/in.txt"}}, overrides=overrides, **options)


def test_later_sources_win_and_paths_follow_their_own_file(tmp_path, monkeypatch):
    files = {
        "a [1]/data.yaml": "\ufeffinput:\r\n  paths: '*.txt'\r\nsequence: {max_length: 9, padding: pre}\r\nclean:\r\n",
        "b/more.yaml": "sequence: {max_length: 7}\noutput: {path: out}\nclean: {stopwords: [no, on, 007]}",
    }
    write_files(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    config = load_config(*files, overrides=["input.splits.test=t.txt", "input.splits.dev=0.1"])
    assert (config.sequence.max_length, config.sequence.padding) == (7, "pre")
    assert config.source.files == {"train": (f"{tmp_path}/a [[]1]/*.txt",), "test": (f"{tmp_path}/t.txt",)}
    assert (config.output.path, config.source.shares) == (f"{tmp_path}/b/out", {"dev": 0.1})
    assert config.clean.stopwords == ("no", "on", "007")


def test_values_that_yaml_would_misread_stay_text():
    config = with_settings("input.delimiter=|", "vocabulary.pad_token=[pad]", "input.paths=/*.csv", "name=2026-01-02")
    assert (config.input.delimiter, config.vocabulary.pad_token, config.name) == ("|", "[pad]", "2026-01-02")


def test_numbers_keep_their_spelling_as_text_and_their_value_as_numbers():
    text = with_settings("name=2026_01", "clean.stopwords=[1.50, 1_0]", "cache=on")
    assert (text.name, text.clean.stopwords, text.cache) == ("2026_01", ("1.50", "1_0"), True)
    config = with_settings("input.splits={a: 0.10, b: 2e-1}", "vocabulary.max_size=32_000", "gates.max_oov_rate=0.50")
    assert (config.source.shares, config.vocabulary.max_size) == ({"a": 0.1, "b": 0.2}, 32000)
    assert config.gates.max_oov_rate == 0.5


def test_dates_fill_paths():
    config = with_settings("input.paths=/{date}/{date:%Y/%m}.txt", date=datetime.date(2026, 3, 9))
    assert config.input.paths == ("/2026-03-09/2026/03.txt",)
    assert with_settings("output.path=/{date:%Y}").output.path == f"/{datetime.datetime.now(datetime.UTC).year}"


def test_a_kinds_own_keys_may_come_before_it(caplog):
    keys = ["tokenizer.split_special_tokens=false", "tokenizer.source=a/b", "tokenizer.kind=pretrained"]
    config = load_config({"input": {"paths": "a.txt"}}, overrides=keys)
    assert (config.tokenizer.split_special_tokens, config.tokenizer.source) == (False, "a/b")
    assert not caplog.text


def test_another_kind_drops_the_former_kinds_keys(caplog):
    base = {"input": {"paths": "a"}, "tokenizer": {"kind": "morph", "pos_tags": True}, "vocabulary": {"max_size": 9}}
    config = load_config(base, overrides=["tokenizer.kind=pretrained", "tokenizer.source=some/name"])
    assert (config.tokenizer.source, config.clean.normalize) == ("some/name", "hangul")
    assert "tokenizer.pos_tags, vocabulary.max_size" in caplog.text


def test_squad_has_its_own_defaults():
    config = with_settings("input.format=squad")
    sequence = config.sequence_for(config.sequence.max_length)
    assert (sequence.max_length, sequence.stride, sequence.overflow, config.output.offsets) == (
        384,
        128,
        "window",
        True,
    )


def test_no_length_means_no_padding_unless_asked():
    assert with_settings("sequence.max_length=null").sequence.padding == "none"
    assert with_settings("sequence.max_length=null", "sequence.padding=pre").sequence.max_length == "longest"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("vocabluary.max_size=3", "did you mean vocabulary"),
        ("tokenizer.analyzer=okt", "analyzer belongs to kind morph"),
        ("tokenizer.kind=bytes", "tokenizer.kind: should be 'word'"),
        ("tokenizer.kind=pretrained tokenizer.source=a/b vocabulary.max_size=9", "max_size does not apply"),
        ("sequence.max_length=0", "sequence.max_length"),
        ("sequence.max_length=true", "sequence.max_length"),
        ("sequence.stride=4", "stride applies only"),
        ("sequence.pair_truncation=only_first", "without input.text_pair"),
        ("sequence.overflow=pack input.label=y", "input.label does not apply"),
        ("input.format=squad sequence.overflow=truncate", "implies"),
        ("input.keep=input_ids", "its own column"),
        ("vocabulary.fit_on=dev", "the splits are: train"),
        ("vocabulary.extend=latest sequence.pad_value=after_vocabulary", "could take"),
        ("name=../elsewhere", "one folder's name"),
        ("sequence=3", "is a section"),
        ("sequence.max_length", "key=value"),
    ],
)
def test_a_mistake_is_named(overrides, message):
    with pytest.raises(UserError, match=message):
        with_settings(*overrides.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [("name: a\nname: b", "line 2.*twice"), ("runner: {key: [hunter2}", "line 1"), ("plain words", "malmoi init")],
)
def test_a_bad_file_is_named_but_not_quoted(tmp_path, text, message):
    write_files(tmp_path, {"c.yaml": text})
    with pytest.raises(UserError, match=message) as caught:
        load_config(tmp_path / "c.yaml")
    assert "hunter2" not in str(caught.value)
