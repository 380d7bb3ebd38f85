"""Putting the suggested config together, as commented YAML."""

from dataclasses import dataclass, replace
from typing import Any

import yaml
from pydantic import ValidationError

from malmoi.transforms.core.columns import TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.contents import judge
from malmoi.transforms.sources.files.input_file import InputFile
from malmoi.transforms.sources.files.scanning import sample_file
from malmoi.transforms.sources.format import Sample
from malmoi.transforms.sources.formats import FORMATS
from malmoi.transforms.sources.names import loose
from malmoi.transforms.sources.settings import InputSettings
from malmoi.transforms.tasks.task import TASKS, Task, implied_task

from .columns import Choice, choose_columns, find_messages, with_few_values
from .files import dataset_name, lie_in_class_folders, list_by_pattern, paths_by_split, settings_across_files
from .preview import most_words

_COLUMN_KEYS = ("text", "text_pair", "target", "messages", "label", "label_type", "token_labels", "spans", "keep")

_TOKENIZER = """\
  kind: word  # or morph (Korean morphemes), syllable, jaso, wordpiece, bpe, unigram, or pretrained with a `source`
vocabulary:
  max_size: 50000  # all ids, reserved ones included"""
_CHAT_TOKENIZER = """\
  kind: pretrained
  source:  # the hub name or the folder of the model to tune, whose chat template is used"""
_OTHER_SECTIONS = """\
clean:
  lowercase: false
tokenizer:
{tokenizer}
sequence:
{sequence}
output:
  path: datasets
  formats: [parquet]  # tfrecord is the other
"""


_OPEN_LENGTH = "  # max_length: {length}  # cuts longer records, as does p99; left out, it grows to the longest"
_WINDOWS = """\
  overflow: window  # a long record gets several rows; for pretraining use pack, and task: causal_lm
  max_length: {length}"""
_NO_LIMIT = "  max_length: null  # some records are long, so rows keep their own length; a number cuts and pads them"
_LONG_RECORD_WORDS = 1000


@dataclass(frozen=True)
class Suggestion:
    config: str
    """It runs unchanged if it is saved in the working directory, unless its `text` is left open."""
    input: dict[str, Any]
    """Its `input` section."""
    notes: list[str]
    """What the user should check."""
    task: str | None = None


def suggest(paths: list[str], encoding: str = "utf-8") -> Suggestion:
    try:
        encoding = InputSettings(paths=tuple(paths), encoding=encoding).encoding
    except ValidationError as error:
        raise UserError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    listed = list_by_pattern(paths)
    files, splits = [file for each in listed.values() for file in each], paths_by_split(listed)
    if not files:
        raise UserError(f"{paths[0]} holds no files of data")
    # One file stands for those of its split and format; the largest is the least likely to be empty.
    kinds = {(file.split, file.format): file for file in sorted(files, key=lambda file: file.size)}
    first, *others = sorted(kinds.values(), key=lambda file: file.split != TRAIN)
    sample = _sample(first, encoding)
    across = {} if sample.columns is not None or sample.settings else settings_across_files(files)
    if across and FORMATS[across["format"]].has_columns:
        sample, others = (
            sample_file(
                InputSettings.model_validate(across | {"splits": splits}).to_source().list_parts()[0], encoding
            ),
            [],
        )
    sample, choice = _choose(first, sample)
    settings = across | sample.settings | choice.settings | ({"encoding": encoding} if encoding != "utf-8" else {})
    for file in others:
        _check_alike(file, _sample(file, encoding), first, sample, settings)

    task = TASKS[choice.task or implied_task(settings)]
    notes = [*choice.notes, *_notes(settings, task, sample, choice)]
    lines = [
        "# Save this in the folder where it was made, then: malmoi run FILE",
        f"name: {_scalar(dataset_name(files))}",
        *[f"task: {choice.task}"] * bool(choice.task),
        "input:",
        "  splits:",
        *(f"    {split}: {_scalar(each[0] if len(each) == 1 else each)}" for split, each in splits.items()),
        *([] if "validation" in splits else ["    # validation: 0.1  # a fraction cut from train"]),
        *(_setting_line(key, settings[key], choice) for key in sorted(settings, key=_place_in_config)),
        *_hint_lines(sample, settings, choice),
        *["  # label: $folder  # if the folders are the classes"]
        * (_may_have_label(settings) and lie_in_class_folders(files)),
    ]
    section = settings | {"splits": splits}
    tokenizer = _CHAT_TOKENIZER if task.is_chat else _TOKENIZER
    config = "\n".join([*lines, _OTHER_SECTIONS.format(tokenizer=tokenizer, sequence=_sequence_lines(section, task))])
    return Suggestion(config, section, notes, choice.task)


def _sequence_lines(section: dict[str, Any], task: type[Task]) -> str:
    """Settings that cut nothing. Whole documents are taken to be long, whatever the first ones are."""
    if "overflow" in task.required.get("sequence", {}):
        return f"  max_length: {task.default_length}  # of each window"
    is_measurable = section.get("text", "") is not None and not task.is_chat
    longest, has_more = most_words(section) if is_measurable else (0, False)
    is_long = "document_separator" in section or longest > _LONG_RECORD_WORDS
    if not is_long and not (has_more and longest > _LONG_RECORD_WORDS // 4):  # a longer one would stop the run
        return _OPEN_LENGTH.format(length=task.default_length)
    # A window of a labelled record may lack what its label is for.
    if "window" in task.overflows and section.keys().isdisjoint(["label", "text_pair"]):
        return _WINDOWS.format(length=512 if is_long else task.default_length)
    return _NO_LIMIT


def _sample(file: InputFile, encoding: str) -> Sample:
    [found] = (
        InputSettings(paths=(file.path,)).to_source().list_parts()
    )  # a file inside an archive is reached through that
    return sample_file(replace(found, split=file.split), encoding)


def _choose(file: InputFile, sample: Sample) -> tuple[Sample, Choice]:
    """The place in the file that holds the records, and its columns for the `input` section."""
    if sample.columns is None:
        return sample, Choice()
    for each in sorted([sample, *sample.alternatives], key=lambda each: len(each.settings.get("records", ""))):
        if layout := next((name for name, kind in FORMATS.items() if kind.recognizes_sample(each)), None):
            return replace(each, alternatives=[]), Choice({"format": layout})
    for each in sorted([sample, *sample.alternatives], key=lambda each: len(each.settings.get("records", ""))):
        choice = choose_columns(each)
        if choice.settings.keys() & {"messages", "spans"} or find_messages(each):  # their objects are no records
            return replace(each, alternatives=[]), choice
    choice = choose_columns(sample)
    for each in sample.alternatives if choice.doubt else ():  # such as an instruction above a list of its instances
        if "target" in (inner := choose_columns(each)).settings:
            return replace(each, alternatives=[]), inner
    if not choice.candidates and not choice.settings["text"]:
        held = "; ".join(f"{name!r} holds {judge(values)}" for name, values in list(sample.columns.items())[:20])
        raise UserError(
            f"{file.path} has no column of text in its first records ({held or 'it has no columns'}); "
            "check that it is the right file"
        )
    return sample, choice


def _notes(settings: dict[str, Any], task: type[Task], sample: Sample, choice: Choice) -> list[str]:
    notes = []
    if settings.get("text", "") is None:
        doubt = choice.doubt or "several columns hold text"
        notes.append(f"input.text is left open, as {doubt}; choose from {_scalar(choice.candidates)}")
    if task.is_chat:
        notes.append("tokenizer.source is left open; name the model that is to be tuned")
    if not sample.has_names:
        notes.append("the first row looks like data; if it is a header, put its names in input.columns")
    if settings.get("label") == "$folder":
        notes.append("each file is one record, and its folder its class; for a record a line, remove format and label")
    for key in ("records", "sheet"):
        others = [
            each.settings[key]
            for each in sample.alternatives
            if key in each.settings and choose_columns(each).candidates
        ]
        if others:
            notes.append(f"text in other places is not read; input.{key} could be one of: {', '.join(others[:10])}")
    return notes


def _check_alike(file: InputFile, sample: Sample, first: InputFile, model: Sample, settings: dict[str, Any]) -> None:
    """Refuse a file that cannot be read with the settings chosen for the `first` file, whose sample is `model`."""
    names = set(map(loose, _columns_in(settings, ("text", "text_pair", "target", "messages"))))
    if not any(
        (each.columns is None, each.settings.get("records")) == (model.columns is None, model.settings.get("records"))
        and names.issubset(map(loose, each.columns or ()))
        for each in (sample, *sample.alternatives)
    ):
        raise UserError(
            f"{file.path} is not laid out like {first.path}, and a config has one layout; "
            "name one kind, as in 'corpus/**/*.json'"
        )


def _columns_in(settings: dict[str, Any], keys: tuple[str, ...]) -> list[str]:
    values = filter(None, map(settings.get, keys))
    return [name for value in values for name in ([value] if isinstance(value, str) else value)]


def _place_in_config(key: str) -> tuple[bool, bool]:
    """A sort key that puts `format` first, then the keys on how to read the file, then the columns."""
    return key != "format", key in _COLUMN_KEYS


def _setting_line(key: str, value: Any, choice: Choice) -> str:
    if key == "format":
        return f"  format: {value}  # the input holds {FORMATS[value].description}"
    if value is None:
        return f"  {key}:  # choose one or several of {_scalar(choice.candidates)}"
    return f"  {key}: {_scalar(value)}  # {InputSettings.model_fields[key].description}"


def _hint_lines(sample: Sample, settings: dict[str, Any], choice: Choice) -> list[str]:
    """Settings that the user may want, as comments."""
    if needed := TASKS[implied_task(settings)].suggested_keep:
        return [f"  # keep: [{', '.join(needed)}]  # what evaluation needs"]
    task = TASKS[choice.task or implied_task(settings)]
    used = [*_columns_in(settings, _COLUMN_KEYS), *task.optional_keys]
    rest = {name: values for name, values in (sample.columns or {}).items() if name not in used}
    lines = []
    if _may_have_label(settings) and (label := with_few_values(rest)):
        lines.append(f"  # {_setting_line('label', label, choice).strip()}")
    if others := [*rest, *sample.around][:20]:
        key = "others to keep" if "keep" in settings else "keep"
        lines.append(f"  # {key}: {_scalar(others)}  # columns to copy to the output")
    return lines


def _may_have_label(settings: dict[str, Any]) -> bool:
    return "label" not in settings and "label" not in TASKS[implied_task(settings)].ignored.get("input", ())


def _scalar(value: Any) -> str:
    """Write a value as one line of YAML. Strings are quoted, so that a column called `no` or `007` stays text."""
    if isinstance(value, bool):
        return str(value).lower()
    return yaml.safe_dump(value, default_style='"', default_flow_style=True, allow_unicode=True, width=1 << 30).strip()
