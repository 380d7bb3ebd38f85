"""A field's values, held as text so that none depends on its neighbours. All but strings are marked JSON."""

import json
from contextlib import suppress
from typing import Any

JSON_MARK = "\0"
_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def as_text(value: Any) -> str | None:
    """A value as JSON spells it, but a string as it is."""
    return value if value is None or isinstance(value, str) else _to_json(value)


def to_field(value: Any) -> str:
    """A value that a record has, be it null. NaN is how pandas writes that."""
    if isinstance(value, str) and not value.startswith(JSON_MARK):
        return value
    return JSON_MARK + _to_json(value if value == value else None)


def from_field(text: str) -> Any:
    if text.startswith(JSON_MARK):
        with suppress(ValueError):  # a table's cell may start so too
            return json.loads(text[1:])
    return text


def _plain(value: Any) -> Any:
    """What JSON has no type for, such as a date or a decimal, as text. NumPy's values are numbers and lists."""
    if isinstance(value, bytes | memoryview):
        return bytes(value).decode()
    return value.tolist() if hasattr(value, "tolist") else str(value)


to_json_record = json.JSONEncoder(ensure_ascii=False, default=_plain).encode
"""Spells a record that a database or a user's transform gave."""
