"""Cells that hold lists. Formats hand them over as text: as JSON, or as a table's cell was written."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..core.columns import TOKEN_SEPARATOR, TextField

PLACES = ("$file", "$folder")
_LONGEST_LITERAL = 1 << 20
_VALUE_END = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[\]})\w.]++)(\s++(?=['"\[{(\w.-]))?""")
_SINGLE_TYPES = {str, int, float, bool}
load_json = json.JSONDecoder(strict=False).decode
"""As `json.loads`, which would make a decoder for each call to let raw line breaks pass."""


def parts_of(field: TextField, columns: str | tuple[str, ...]) -> dict[TextField, str]:
    """The fields that a text is read as, each with its column. The first that the file itself holds is `field`."""
    names = [columns] if isinstance(columns, str) else columns
    own = next((index for index, name in enumerate(names) if name not in PLACES), 0)
    return {
        field if index == own else TextField(field.column(f"part{index}")): name for index, name in enumerate(names)
    }


def parse_list(cell: str) -> list[Any] | None:
    """The list that a cell spells with separators, in JSON, or as Python or NumPy prints it; None if it spells none."""
    if TOKEN_SEPARATOR in cell:
        return cell.split(TOKEN_SEPARATOR)
    cell = cell.strip()
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    with suppress(ValueError, RecursionError):
        return list(load_json(cell))
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        value = ast.literal_eval(_VALUE_END.sub(_with_comma, cell)) if len(cell) < _LONGEST_LITERAL else None
        return value if isinstance(value, list) and ... not in value else None
    return None


def parse_list_or_object(cell: str) -> list[Any] | None:
    """As `parse_list`, but a cell that spells one object gives a list of that."""
    return parse_list(f"[{cell}]" if cell.startswith("{") else cell)


def _with_comma(found: re.Match[str]) -> str:
    """NumPy prints no commas, and Python would take its items for one string."""
    return found[1] + "," * bool(found[2])


def usual_key(key: object) -> str:
    """The key of a message or a span in lower case, without spaces around it."""
    return str(key).strip().lower()


def to_class_names(items: Sequence[Any], names: Sequence[str] | None, known: set[str]) -> list[str]:
    """Labels as text. Given the classes' `names`, a number is the index of one. Raises ValueError for any other."""
    if not _SINGLE_TYPES.issuperset(map(type, items)):
        raise ValueError("its labels are not a list of names")
    labels = list(map(str.strip, map(str, items)))
    if names is None or known.issuperset(labels):
        return labels
    for label in labels:
        if label not in known and not (label.isdecimal() and int(label) < len(names) and "0" not in known):
            raise ValueError(f"its label {label!r} is not in input.label_names")
    return [label if label in known else names[int(label)] for label in labels]


def hold_sentences(columns: dict[str, pa.Array], part: TextField) -> bool:
    """Whether the items of a column's lists have so many spaces that they cannot be tokens, as `New York` can."""
    if part.is_split not in columns or not columns[part.is_split].true_count:
        return False
    lists = columns[part.text].filter(columns[part.is_split])
    items = pc.utf8_trim_whitespace(pc.split_pattern(lists, TOKEN_SEPARATOR).flatten())
    return bool(2 * (pc.sum(pc.count_substring(items, " ")).as_py() or 0) > len(items))
