"""The input's columns under our names: which are read, whether the files can have them, and joining a text's parts."""

import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from ..core.columns import FIELD, KEPT, LABEL, SPLIT_KEY, TARGET, TEXT, TOKEN_SEPARATOR, TRAIN, TextField
from ..errors import UserError
from ..storage import composed
from ..tasks.cells import PLACES, hold_sentences, parts_of
from .fields.parsing import condition_of, is_template, template_of
from .formats import FORMATS
from .names import loose
from .source import Source

PARTITION_FOLDER = re.compile(r"(?<=/)([^/=]+)=([^/]*)(?=/)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def text_parts(source: Source) -> dict[TextField, str]:
    """The parts of all texts, each with its column."""
    return {part: name for each in source.task.text_fields.items() for part, name in parts_of(*each).items()}


def label_cells(source: Source) -> dict[str, str]:
    """The columns that hold labels, by their names in the batch. A split may lack them."""
    return {f"_{LABEL}{index}" if index else LABEL: name for index, name in enumerate(source.task.label_columns)}


def optional_cells(source: Source) -> dict[str, str]:
    """The columns that a file may lack, by their names in the batch: the labels', the task's own, and its folders'."""
    in_folders = {ours: theirs for ours, theirs in named_columns(source).items() if theirs in source.folder_columns}
    return label_cells(source) | source.task.optional_cells | in_folders


def list_flags(source: Source) -> dict[str, str]:
    """For each text that may be given as a list of tokens, the column that tells whether it was."""
    lists_messages = source.task.reads_messages and TARGET not in source.task.text_fields  # as JSON, like items
    fields = {} if lists_messages else source.task.text_fields
    parts = (
        part
        for field, names in fields.items()
        if field not in source.task.item_fields
        for part in parts_of(field, names)
    )
    return {part.text: part.is_split for part in parts}


def named_columns(source: Source) -> dict[str, str]:
    """The columns that the settings name: each one's name in the batch -> its name in the settings."""
    optional = {**label_cells(source), **source.task.optional_cells, SPLIT_KEY: source.split_by}
    return {
        **{part.text: name for part, name in text_parts(source).items()},
        **{ours: theirs for ours, theirs in optional.items() if theirs},
        **{KEPT + name: name for name in source.keep},
        **{FIELD + name: name for name in source.fields},
    }


def wanted_columns(source: Source) -> dict[str, str]:
    """Those of the named columns that a format has to read."""
    named = named_columns(source).items()
    return {ours: theirs for ours, theirs in named if theirs not in PLACES and not is_template(theirs)}


def only_compared(source: Source) -> list[str]:
    """The fields of which nothing matters but their value in a condition."""
    conditions = [condition_of(each) for each in (source.where, *source.conditions.values()) if each]
    spelt = [name for ours, name in wanted_columns(source).items() if not ours.startswith(FIELD)]
    spelt += (name for each in conditions for name in each.spelt_fields)
    spelt += (name for each in source.templates for name in template_of(each).fields)
    return [name for each in conditions for name in each.fields if loose(name) not in map(loose, spelt)]


def text_cells(source: Source) -> list[str]:
    """The wanted columns of which the text is made: its own, or the fields of its template."""
    name = named_columns(source)[TEXT.text]
    return [FIELD + each for each in template_of(name).fields] if is_template(name) else [TEXT.text]


def place_columns(source: Source, path: str) -> dict[str, str | None]:
    """The named columns that a file's path gives, with their values: `$file`, `$folder`, and partition folders."""
    named = named_columns(source)
    values = folder_values(named.values(), path)
    if not set(PLACES).isdisjoint(named.values()):
        folder, name = posixpath.split(_readable(path))
        values |= zip(PLACES, (name, posixpath.basename(folder)), strict=True)
    return {ours: values[theirs] for ours, theirs in named.items() if theirs in values}


def folder_values(names: Iterable[str], path: str) -> dict[str, str | None]:
    """The value of each of these columns for which the path has a folder such as `dt=2026-03-01`."""
    folders = PARTITION_FOLDER.findall(_readable(path)) if "=" in path else []
    values = {loose(unquote(key)): None if value == _NULL_PARTITION else unquote(value) for key, value in folders}
    return {name: values[loose(name)] for name in names if loose(name) in values} if values else {}


def for_file(source: Source, split: str, path: str) -> Source:
    """The source as it reads one file, which needs neither its folders' columns nor, outside train, those of cuts."""
    if split != TRAIN and (source.conditions or source.stratify):
        source = source.replaced(splits={})
    in_folders = tuple(folder_values(named_columns(source).values(), path)) if "=" in path else ()
    return source.replaced(folder_columns=in_folders) if in_folders else source


def _readable(path: str) -> str:
    return composed(os.fsencode(path).decode(errors="replace"))


def join_texts(columns: dict[str, pa.Array], source: Source) -> None:
    """Replace the parts of each text field by the one text. It stays a list of tokens only if all parts are lists."""
    for field, names in source.task.text_fields.items():
        may_be_tokens = source.task.join is None and (
            source.task.labels_words or not any(hold_sentences(columns, part) for part in parts_of(field, names))
        )
        if isinstance(names, str) and may_be_tokens:
            continue
        texts, are_lists = [], []
        for part in parts_of(field, names):
            texts.append(columns.pop(part.text).fill_null(""))
            are_lists.append(columns.pop(part.is_split, pa.nulls(len(texts[0]), pa.bool_())).fill_null(False))
        in_list, between = (" ", "\n") if source.task.join is None else (source.task.join, source.task.join)
        spelt = [
            pc.if_else(is_list, pc.replace_substring(text, TOKEN_SEPARATOR, in_list), text)
            for text, is_list in zip(texts, are_lists, strict=True)
        ]
        columns[field.text] = reduce(partial(_join_filled, between), spelt)
        if may_be_tokens:
            is_split = columns[field.is_split] = reduce(pc.and_, are_lists)
            tokens = pc.binary_join_element_wise(*texts, TOKEN_SEPARATOR)
            columns[field.text] = pc.if_else(is_split, tokens, columns[field.text])


def _join_filled(between: str, first: pa.StringArray, second: pa.StringArray) -> pa.StringArray:
    """An empty part, as Alpaca's `input` often is, adds nothing."""
    is_either_empty = pc.or_(pc.equal(first, ""), pc.equal(second, ""))
    return pc.binary_join_element_wise(first, second, pc.if_else(is_either_empty, "", between))


def refuse_ignored_settings(source: Source, examples: Mapping[str, str]) -> None:
    """Refuse a key that no format has, and a column that a format cannot have. `examples` has a file of each."""
    formats = [FORMATS[name] for name in examples]
    unused = [key for key in source.format_keys if not any(key in each.model_fields for each in formats)]
    wanted = {
        ours: theirs
        for ours, theirs in wanted_columns(source.replaced(splits={})).items()  # only train's need those of cuts
        if not any(folder_values([theirs], path) for path in examples.values()) or ours == TEXT.text
    }
    if not any(each.has_columns for each in formats):
        unused += source.task.changed(["join"] * isinstance(source.task.text, str))
        named = source.task.changed(["messages", "label", "token_labels", "spans"])
        unused += named * (LABEL in wanted or "messages" in named) + ["text"] * (
            wanted.get(TEXT.text, "text") != "text"
        )
    if unused:
        name, path = next(iter(examples.items()))
        raise UserError(
            f"input.{unused[0]} does not apply to {path}, which is read as {name}; "
            "set input.format if that is wrong, or remove the setting"
        )
    others = [ours for ours in wanted if ours not in (TEXT.text, FIELD + "text", LABEL, *source.task.optional_cells)]
    for name, path in examples.items():
        if others and not FORMATS[name].has_columns:
            if others[0].startswith(FIELD):
                raise UserError(
                    f"{path} is read as {name}, and so has only the field text, and no {wanted[others[0]]!r}"
                )
            further = [field.name for field in source.task.text_fields if not field.is_main]
            keys_named = [
                *source.task.changed(["text_pair", "choices", *further]),
                *source.changed(["keep", "split_by"]),
                "text",
            ]
            raise UserError(f"input.{keys_named[0]} needs columns, but {path} is read as {name}; set input.format")
        if text_cells(source)[0] not in wanted_columns(source) and FORMATS[name].has_columns:
            raise UserError(f"input.text names no column of {path}; give one beside $file or $folder")
