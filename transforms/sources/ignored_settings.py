"""Refusing the keys of `input` that the files' formats would ignore."""

from collections.abc import Mapping

from ..core.columns import LABEL, TEXT
from ..errors import UserError
from .columns import wanted_columns
from .formats import FORMATS
from .source import Source


def refuse_ignored_settings(source: Source, examples: Mapping[str, str]) -> None:
    """Refuse a key that no format has, and a column that a format cannot have. `examples` has a file of each."""
    formats = [FORMATS[name] for name in examples]
    unused = [key for key in source.format_keys if not any(key in each.model_fields for each in formats)]
    wanted = wanted_columns(source)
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
    others = [name for ours, name in wanted.items() if ours not in (TEXT.text, LABEL, *source.task.optional_cells)]
    for name, path in examples.items():
        if others and not FORMATS[name].has_columns:
            further = [field.name for field in source.task.text_fields if not field.is_main]
            keys_named = [*source.task.changed(["text_pair", *further]), *source.changed(["keep", "split_by"]), "text"]
            raise UserError(f"input.{keys_named[0]} needs columns, but {path} is read as {name}; set input.format")
        if TEXT.text not in wanted and FORMATS[name].has_columns:
            raise UserError(f"input.text names no column of {path}; give one beside $file or $folder")
