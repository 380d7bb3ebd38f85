"""Putting the suggested config together, as commented YAML."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

import yaml
from pydantic import ValidationError

from malmoi.transforms.core.columns import TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.input_file import InputFile
from malmoi.transforms.sources.files.scanning import sample_file
from malmoi.transforms.sources.format import Sample
from malmoi.transforms.sources.formats import FORMATS
from malmoi.transforms.sources.settings import InputSettings
from malmoi.transforms.tasks.task import TASKS, Task, implied_task

from .columns import Choice, choose_columns, with_few_values
from .files import dataset_name, lie_in_class_folders, list_by_pattern, paths_by_split, paths_of, settings_across_files
from .layouts import TEXT_KEYS, Layout, choose_layout, columns_in, find_layouts
from .preview import most_words

_COLUMN_KEYS = (*TEXT_KEYS, "label", "label_type", "token_labels", "spans", "keep")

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
  formats: [parquet]  # or tfrecord, jsonl, megatron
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
    first, *others = layouts = find_layouts(files, encoding)
    if others:
        return _suggest_sources(layouts, listed, encoding)
    sample, choice = first.sample, first.choice
    across = {} if sample.columns is not None or sample.settings else settings_across_files(files)
    if across and FORMATS[across["format"]].has_columns:
        file = InputSettings.model_validate(across | {"splits": splits}).to_source().list_parts()[0]
        sample, choice = choose_layout(file, sample_file(file, encoding))
    settings = across | sample.settings | choice.settings | ({"encoding": encoding} if encoding != "utf-8" else {})

    task = TASKS[choice.task or implied_task(settings)]
    notes = [*choice.notes, *_notes(settings, task, sample, choice)]
    lines = [
        "  splits:",
        *(f"    {split}: {_scalar(each[0] if len(each) == 1 else each)}" for split, each in splits.items()),
        *([] if "validation" in splits else ["    # validation: 0.1  # a fraction cut from train"]),
        *(_setting_line(key, settings[key], choice) for key in sorted(settings, key=_place_in_config)),
        *_hint_lines(sample, settings, choice),
        *["  # label: $folder  # if the folders are the classes"]
        * (_may_have_label(settings) and lie_in_class_folders(files)),
    ]
    return _suggestion(files, settings | {"splits": splits}, lines, notes, choice.task)


def _suggest_sources(layouts: list[Layout], listed: dict[str, list[InputFile]], encoding: str) -> Suggestion:
    """A source for each layout and split."""
    common = {"encoding": encoding} if encoding != "utf-8" else {}
    lines = [*(_setting_line(key, value, Choice()) for key, value in common.items()), "  sources:"]
    named = [each.choice.task or implied_task(each.settings) for each in layouts]
    task, notes, sources = min(named, key=list(TASKS).index), list[str](), dict[str, Any]()
    for layout in sorted(layouts, key=lambda each: min(file.path for file in each.files)):
        notes += [*layout.choice.notes, *_notes(layout.settings, TASKS[task], layout.sample, layout.choice)]
        for split in dict.fromkeys(file.split for file in layout.files):
            own = sorted((file for file in layout.files if file.split == split), key=lambda file: file.path)
            paths = paths_of(own, listed)
            name = "-".join(re.findall(r"[^\W_]+", posixpath.basename(paths[0]).partition(".")[0])) or split
            name += f"-{len(sources) + 1}" * (name in sources)
            place = {"paths": paths} | ({"split": split} if split != TRAIN else {})
            sources[name] = place | layout.settings
            lines += [f"    {_scalar(name)}:", *(f"      {key}: {_scalar(value)}" for key, value in place.items())]
            keys = sorted(layout.settings, key=_place_in_config)
            lines += (f"    {_setting_line(key, layout.settings[key], layout.choice)}" for key in keys)
    section = common | {"sources": sources}
    if not _are_one_dataset(section, task):
        raise UserError(
            f"{layouts[1].files[0].path} is not laid out like {layouts[0].files[0].path}, and their records are not "
            "clearly of one kind; name one kind, as in 'corpus/**/*.json', and add the others to input.sources"
        )
    files = [file for layout in layouts for file in layout.files]
    return _suggestion(
        files, section, lines, list(dict.fromkeys(notes)), task if task != implied_task(section) else None
    )


def _are_one_dataset(section: dict[str, Any], task: str) -> bool:
    """Whether the sources have the same texts, and those of a split are all labelled or none."""
    try:
        sources = InputSettings.model_validate(section).to_source(task).members.values()
    except ValueError:
        return False
    return len({(each.split, bool(each.task.label_columns)) for each in sources}) == len(
        {each.split for each in sources}
    )


def _suggestion(
    files: list[InputFile], section: dict[str, Any], lines: list[str], notes: list[str], name: str | None
) -> Suggestion:
    """The whole config, given its `input` section, the lines of that, and the task's name unless that implies it."""
    task = TASKS[name or implied_task(section)]
    tokenizer = _CHAT_TOKENIZER if task.reads_messages else _TOKENIZER
    config = [
        "# Save this in the folder where it was made, then: malmoi run FILE",
        f"name: {_scalar(dataset_name(files))}",
        *[f"task: {name}"] * bool(name),
        "input:",
        *lines,
        _OTHER_SECTIONS.format(tokenizer=tokenizer, sequence=_sequence_lines(section, task)),
    ]
    return Suggestion("\n".join(config), section, notes, name)


def _sequence_lines(section: dict[str, Any], task: type[Task]) -> str:
    """Settings that cut nothing. Whole documents are taken to be long, whatever the first ones are."""
    if "overflow" in task.required.get("sequence", {}):
        return f"  max_length: {task.default_length}  # of each window"
    is_measurable = section.get("text", "") is not None and not task.reads_messages
    longest, has_more = most_words(section) if is_measurable else (0, False)
    keys = {key for each in (section, *section.get("sources", {}).values()) for key in each}
    is_long = "document_separator" in keys or longest > _LONG_RECORD_WORDS
    if not is_long and not (has_more and longest > _LONG_RECORD_WORDS // 4):  # a longer one would stop the run
        return _OPEN_LENGTH.format(length=task.default_length)
    # A window of a labelled record may lack what its label is for.
    if "window" in task.overflows and keys.isdisjoint(["label", "text_pair"]):
        return _WINDOWS.format(length=512 if is_long else task.default_length)
    return _NO_LIMIT


def _notes(settings: dict[str, Any], task: type[Task], sample: Sample, choice: Choice) -> list[str]:
    notes = []
    if settings.get("text", "") is None:
        doubt = choice.doubt or "several columns hold text"
        notes.append(f"input.text is left open, as {doubt}; choose from {_scalar(choice.candidates)}")
    if task.reads_messages:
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
    used = [*columns_in(settings, _COLUMN_KEYS), *task.optional_keys]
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
