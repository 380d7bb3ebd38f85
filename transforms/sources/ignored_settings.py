"""Refusing the keys of `input` that the files' formats would ignore."""

from collections.abc import Mapping

from ..core.columns import LABEL, TEXT
from ..errors import UserError
from .columns import wanted_columns
from .corpus import CorpusSettings
from .formats import FORMATS


def refuse_ignored_settings(settings: CorpusSettings, examples: Mapping[str, str]) -> None:
    """Refuse a key that no format has, and a column that a format cannot have. `examples` has a file of each."""
    formats = [FORMATS[name] for name in examples]
    keys = dict.fromkeys(key for each in FORMATS.values() for key in each.keys)
    unused = [key for key in settings.changed(keys) if not any(key in each.keys for each in formats)]
    wanted = wanted_columns(settings)
    if not any(each.has_columns for each in formats):
        unused = [key for key in unused if key != "join" or isinstance(settings.text, str)]
        named = settings.changed(["messages", "label", "token_labels", "spans"])
        unused += named * (LABEL in wanted or "messages" in named) + ["text"] * (
            wanted.get(TEXT.text, "text") != "text"
        )
    if unused:
        name, path = next(iter(examples.items()))
        raise UserError(
            f"input.{unused[0]} does not apply to {path}, which is read as {name}; "
            "set input.format if that is wrong, or remove the setting"
        )
    others = [
        name
        for ours, name in wanted.items()
        if ours not in (TEXT.text, LABEL, *settings.task.optional_cells(vars(settings)))
    ]
    for name, path in examples.items():
        if others and not FORMATS[name].has_columns:
            further = [field.name for field in settings.text_fields if not field.is_main]
            keys_named = settings.changed(["text_pair", *further, "keep", "split_by", "text"])
            raise UserError(f"input.{keys_named[0]} needs columns, but {path} is read as {name}; set input.format")
        if TEXT.text not in wanted and FORMATS[name].has_columns:
            raise UserError(f"input.text names no column of {path}; give one beside $file or $folder")
