"""The input's columns under our names, and the columns that tell a record's file."""

import json
import os
import posixpath
from typing import Any

from ..core.columns import KEPT, LABEL, SPLIT_KEY, TARGET, TextField
from ..storage import composed
from .source import Source

_PLACES = ("$file", "$folder")
_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def parts_of(field: TextField, columns: str | tuple[str, ...]) -> dict[TextField, str]:
    """The fields that a text is read as, each with its column. The first that the file itself holds is `field`."""
    names = [columns] if isinstance(columns, str) else columns
    own = next((index for index, name in enumerate(names) if name not in _PLACES), 0)
    return {
        field if index == own else TextField(field.column(f"part{index}")): name for index, name in enumerate(names)
    }


def text_parts(source: Source) -> dict[TextField, str]:
    """The parts of all texts, each with its column."""
    return {part: name for each in source.task.text_fields.items() for part, name in parts_of(*each).items()}


def label_cells(source: Source) -> dict[str, str]:
    """The columns that hold labels, by their names in the batch. A split may lack them."""
    return {f"_{LABEL}{index}" if index else LABEL: name for index, name in enumerate(source.task.label_columns)}


def optional_cells(source: Source) -> dict[str, str]:
    """The columns that a file may lack, by their names in the batch: the labels', and any of the task's own."""
    return label_cells(source) | source.task.optional_cells


def list_flags(source: Source) -> dict[str, str]:
    """For each text that may be given as a list of tokens, the column that tells whether it was."""
    lists_messages = source.task.is_chat and TARGET not in source.task.text_fields  # which the task gets as JSON
    return {} if lists_messages else {part.text: part.is_split for part in text_parts(source)}


def named_columns(source: Source) -> dict[str, str]:
    """The columns that the settings name: each one's name in the batch -> its name in the settings."""
    optional = {**optional_cells(source), SPLIT_KEY: source.split_by}
    return {
        **{part.text: name for part, name in text_parts(source).items()},
        **{ours: theirs for ours, theirs in optional.items() if theirs},
        **{KEPT + name: name for name in source.keep},
    }


def wanted_columns(source: Source) -> dict[str, str]:
    """Those of the named columns that a format has to read."""
    return {ours: theirs for ours, theirs in named_columns(source).items() if theirs not in _PLACES}


def place_columns(source: Source, path: str) -> dict[str, str]:
    """The others, `$file` and `$folder`, each with the value that it has for the records of a file."""
    named = {ours: theirs for ours, theirs in named_columns(source).items() if theirs in _PLACES}
    if not named:
        return {}
    folder, name = posixpath.split(composed(os.fsencode(path).decode(errors="replace")))
    values = dict(zip(_PLACES, (name, posixpath.basename(folder)), strict=True))
    return {ours: values[theirs] for ours, theirs in named.items()}


def as_text(value: Any) -> str | None:
    """A value as JSON spells it, but a string as it is."""
    return value if value is None or isinstance(value, str) else _to_json(value)
