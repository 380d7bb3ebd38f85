"""`malmoi init`: suggest a commented config for some input files."""

import os
import posixpath
import re
from statistics import fmean
from typing import Any

import yaml
from pydantic import ValidationError

from malmoi.transforms import storage
from malmoi.transforms.batches.columns import TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.reading import FORMATS, InputFile, InputSettings, Sample, find_files, loose, sample_file
from malmoi.transforms.tasks import implied_task

Columns = dict[str, list[Any]]

_SPLIT_WORDS = {TRAIN: "train|training", "validation": "dev|val|valid|validation", "test": "test|testing"}
_PAIRS = [
    pair.split()
    for pair in (
        *("text textpair", "sentence1 sentence2", "premise hypothesis", "question1 question2", "text1 text2"),
        *("texta textb", "sentencea sentenceb", "q a", "question answer", "질문 답변", "문장1 문장2"),
    )
]
_TEXTS = ("text", "document", "sentence", "tokens", "content", "review", "body", "comment", "본문", "내용", "문장")
_LABELS = ("label", "goldlabel", "labels", "class", "target", "sentiment", "score", "rating", "라벨", "레이블", "평점")
_FEW_CLASSES = 20

_COLUMN_KEYS = ("text", "text_pair", "label")

_OTHER_SECTIONS = """\
clean:
  lowercase: false
tokenizer:
  kind: word  # or morph (Korean morphemes), syllable, jaso, wordpiece, or pretrained with a `source`
vocabulary:
  max_size: 50000  # all ids, reserved ones included
sequence:
  max_length: {max_length}  # or longest, or a percentile such as p99
output:
  path: datasets
  formats: [parquet]  # tfrecord is the other
"""


def suggest_config(paths: list[str], encoding: str = "utf-8") -> str:
    """Write a config for these files. It runs unchanged if it is saved in the working directory."""
    try:
        given = InputSettings(paths=tuple(paths), encoding=encoding)
    except ValidationError as error:
        raise UserError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    files, encoding = find_files(given), given.encoding
    splits = {file.path: _split_by_name(file.name) for file in files}
    if TRAIN not in splits.values():  # the vocabulary is fitted on train
        splits = dict.fromkeys(splits, TRAIN)
    # One file stands for those of its split and format; the largest is the least likely to be empty.
    kinds = {(splits[file.path], file.format): file for file in sorted(files, key=lambda file: file.size)}
    first, *others = sorted(kinds.values(), key=lambda file: splits[file.path] != TRAIN)
    sample = sample_file(first, encoding)
    settings = (
        sample.settings | _choose_columns(first, sample) | ({"encoding": encoding} if encoding != "utf-8" else {})
    )
    for file in others:
        _check_alike(file, sample_file(file, encoding), first, sample, settings)
    lines = [
        "# Save this in the folder where it was made, then: malmoi run FILE",
        f"name: {_scalar(_dataset_name(files))}",
        "input:",
        *_path_lines(paths, splits),
        *(_setting_line(key, settings[key]) for key in sorted(settings, key=_place_in_config)),
        *_hint_lines(sample.columns or {}, settings),
    ]
    return "\n".join([*lines, _OTHER_SECTIONS.format(max_length=implied_task(settings).default_length)])


def _split_by_name(name: str) -> str:
    """Guess a file's split from the words in its path, such as `dev` or `test`. The default is train."""
    for part in reversed(name.split("/")):
        found = [split for split, words in _SPLIT_WORDS.items() if re.search(f"(?i)(?<![a-z])({words})(?![a-z])", part)]
        if found:
            return found[0]
    return TRAIN


def _choose_columns(file: InputFile, sample: Sample) -> dict[str, Any]:
    """Guess which columns hold the text, the pair and the label, as keys of the `input` section."""
    if sample.columns is None:
        return {}
    if layout := next((name for name, each in FORMATS.items() if each.recognizes_sample(sample)), None):
        return {"format": layout}
    columns = sample.columns
    texts = {name: values for name, values in columns.items() if all(map(_is_text, values))}
    if not texts:
        raise UserError(f"{file.path} has no column of text in its first records; check that it is the right file")
    pair = next((names for words in _PAIRS if all(names := [_named(texts, word) for word in words])), None)
    if pair:
        chosen = {"text": pair[0], "text_pair": pair[1]}
    else:
        chosen = {"text": _named(texts, *_TEXTS) or max(texts, key=lambda name: _wordiness(texts[name]))}
    rest = {name: values for name, values in columns.items() if name not in chosen.values() and _are_labels(values)}
    label = _named(rest, *_LABELS) or (None if sample.has_names else _with_few_values(rest))
    return chosen | ({"label": label} if label else {})


def _named(columns: Columns, *words: str) -> str | None:
    """Find a column named by one of `words`. Earlier words are preferred, and then less deeply nested columns."""
    by_depth = sorted(columns, key=lambda name: name.count("."))
    return next((name for word in words for name in by_depth if loose(name.rpartition(".")[2]) == word), None)


def _is_text(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(token, str) for token in value)
    return not isinstance(value, dict | bytes)


def _are_labels(values: list[Any]) -> bool:
    return all(isinstance(value, str | int | float | None) for value in values) and bool(set(values) - {None, ""})


def _wordiness(values: list[Any]) -> tuple[float, float]:
    """Score how much a column looks like prose: its mean number of words, and then of letters.

    Words count first, since an id may be longer than a short text.
    """
    texts = [" ".join(value) if isinstance(value, list) else value for value in values if isinstance(value, str | list)]
    words = [[word for word in text.split() if any(map(str.isalpha, word))] for text in texts] or [[]]
    return fmean(map(len, words)), fmean(len("".join(each)) for each in words)


def _with_few_values(columns: Columns) -> str | None:
    """Find the first column with so few distinct values that they could be classes."""
    for name, values in columns.items():
        if _are_labels(values) and 2 <= len(set(values)) <= min(_FEW_CLASSES, len(values) / 2):
            return name
    return None


def _check_alike(file: InputFile, sample: Sample, first: InputFile, model: Sample, settings: dict[str, Any]) -> None:
    """Refuse a file that cannot be read with the settings chosen for the `first` file, whose sample is `model`."""
    has_texts = all(
        loose(settings[key]) in map(loose, sample.columns or ()) for key in ("text", "text_pair") if key in settings
    )
    shapes = {(each.columns is None, each.settings.get("records")) for each in (sample, model)}
    if not has_texts or len(shapes) > 1:
        raise UserError(f"{file.path} is not laid out like {first.path}, and a config has one layout; name one kind")


def _dataset_name(files: list[InputFile]) -> str:
    """Name the dataset after its only file, or after its files' folder, without words such as `train`."""
    folder = files[0].path[: -len(files[0].name)].rstrip("/")
    stem = posixpath.basename(folder) if len(files) > 1 else files[0].name.partition(".")[0]
    words = "|".join(_SPLIT_WORDS.values())
    return "-".join(re.findall(r"[^\W_]+", re.sub(f"(?i)(?<![a-z])({words})(?![a-z])", "", stem))) or "dataset"


def _path_lines(patterns: list[str], splits: dict[str, str]) -> list[str]:
    """Write the lines of `input.splits`.

    A folder or glob whose files share a split stays as typed, so that later runs find new files in it.
    """
    by_split: dict[str, list[str]] = {split: [] for split in _SPLIT_WORDS}
    for pattern in patterns:
        paths = [file.path for file in find_files(InputSettings(paths=(pattern,)))]
        if len({splits[path] for path in paths}) == 1:
            by_split[splits[paths[0]]].append(pattern)
            continue
        for path in paths:
            by_split[splits[path]].append(path if storage.is_remote(path) else os.path.relpath(path))
    lines = [
        f"    {split}: {_scalar(paths[0] if len(paths) == 1 else paths)}" for split, paths in by_split.items() if paths
    ]
    if not by_split["validation"]:
        lines.append("    # validation: 0.1  # a share cut from train")
    return ["  splits:", *lines]


def _place_in_config(key: str) -> tuple[bool, bool]:
    """A sort key that puts `format` first, then the keys on how to read the file, then the columns."""
    return key != "format", key in _COLUMN_KEYS


def _setting_line(key: str, value: Any) -> str:
    if key == "format":
        return f"  format: {value}  # the file holds {FORMATS[value].description}"
    return f"  {key}: {_scalar(value)}  # {InputSettings.model_fields[key].description}"


def _hint_lines(columns: Columns, settings: dict[str, Any]) -> list[str]:
    """Settings that the user may want, as comments."""
    if needed := implied_task(settings).suggested_keep:
        return [f"  # keep: [{', '.join(needed)}]  # what evaluation needs"]
    used = [settings.get(key) for key in _COLUMN_KEYS]
    rest = {name: values for name, values in columns.items() if name not in used}
    lines = []
    if "label" not in settings and (label := _with_few_values(rest)):
        lines.append(f"  # {_setting_line('label', label).strip()}")
    if rest:
        lines.append(f"  # keep: {_scalar(list(rest)[:20])}  # columns to copy to the output")
    return lines


def _scalar(value: Any) -> str:
    """Write a value as one line of YAML. Strings are quoted, so that a column called `no` or `007` stays text."""
    if isinstance(value, bool):
        return str(value).lower()
    return yaml.safe_dump(value, default_style='"', default_flow_style=True, allow_unicode=True, width=1 << 30).strip()
