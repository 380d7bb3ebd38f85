"""Cells that hold lists. Formats hand them over as text: as JSON, or as a table's cell was written."""

import ast
import json
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

_LONGEST_LITERAL = 1 << 20


def parse_list(cell: str) -> list[Any] | None:
    """The list that a cell spells in JSON, or in Python as pandas writes it; None if it spells none."""
    cell = cell.strip()
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    with suppress(ValueError, RecursionError):
        return list(json.loads(cell, strict=False))
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        # NumPy prints no commas, and Python would take its items for one string.
        value = (
            ast.literal_eval(cell if "," in cell else cell.replace("' '", "', '"))
            if len(cell) < _LONGEST_LITERAL
            else None
        )
        return value if isinstance(value, list) else None
    return None


def to_class_names(items: Sequence[Any], names: Sequence[str] | None, known: Collection[str]) -> list[str]:
    """Labels as text. Given the classes' `names`, a number is the index of one. Raises ValueError for any other."""
    if any(isinstance(item, list | dict | None) for item in items):
        raise ValueError("its labels are not a list of names")
    labels = [str(item).strip() for item in items]
    if names is None or all(label in known for label in labels):
        return labels
    for label in labels:
        if label not in known and not (label.isdecimal() and int(label) < len(names) and "0" not in known):
            raise ValueError(f"its label {label!r} is not in input.label_names")
    return [label if label in known else names[int(label)] for label in labels]
