"""Masking a column of any type: a label, a kept column, an id or a chat's frame."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Array, to_numpy
from ..core.strings import rewrite
from .personal_data import Span, with_placeholders

_SMALLEST_NUMBER = 1e9


@dataclass(frozen=True)
class Masker:
    """Called with a text, it gives that with a placeholder for each thing that it finds."""

    quick_pattern: str
    """For Arrow: every text in which something can be found matches it."""
    find: Callable[[str], list[Span]]
    find_in_tokens: Callable[[str], list[Span]]
    """For a text that came cut into tokens."""

    def __call__(self, text: str) -> str:
        return with_placeholders(text, self.find(text))

    def candidates(self, texts: pa.StringArray) -> Array:
        """The rows in which something may be found."""
        return np.flatnonzero(to_numpy(pc.match_substring_regex(texts, self.quick_pattern).fill_null(False)))


def mask_column(column: pa.Array, mask: Masker) -> pa.Array:
    """A number cannot be a placeholder, and becomes missing. Objects with personal data in a key become JSON text."""
    if mask(str(column.type)) == str(column.type):
        return _mask_values(column, mask)
    return pa.array(
        [None if each is None else _to_json(_within(mask, each)) for each in column.to_pylist()], pa.string()
    )


def mask_json(column: pa.StringArray, mask: Masker) -> pa.StringArray:
    """Mask the values of JSON text, so that it stays JSON."""
    return rewrite(column, mask.candidates(column), lambda text: _to_json(_within(mask, json.loads(text))))


def _mask_values(column: pa.Array, mask: Masker) -> pa.Array:
    kind, is_null = column.type, column.is_null()
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, _mask_values(column.storage, mask))
    if pa.types.is_dictionary(kind):
        return _mask_values(column.dictionary_decode(), mask).cast(kind)
    if pa.types.is_struct(kind) and kind.num_fields:
        fields = [_mask_values(each, mask) for each in column.flatten()]
        return pa.StructArray.from_arrays(fields, fields=[each.with_nullable(True) for each in kind], mask=is_null)
    if pa.types.is_map(kind):
        rows = _mask_values(column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))), mask).to_pylist()
        pairs = (row and [tuple(pair.values()) for pair in row] for row in rows)
        return pa.array([row and [pair for pair in row if pair[0] is not None] for row in pairs], kind)
    if pa.types.is_nested(kind) and not pa.types.is_struct(kind):
        offsets = np.append(0, np.cumsum(to_numpy(pc.list_value_length(column).fill_null(0))))
        return pa.ListArray.from_arrays(
            pa.array(offsets, pa.int32()), _mask_values(column.flatten(), mask), mask=is_null
        )
    if kind in (pa.string(), pa.large_string()):
        return rewrite(texts := column.cast(pa.string()), mask.candidates(texts), mask).cast(kind)
    if "binary" in str(kind):
        return pa.array([each and _mask_bytes(each, mask) for each in column.to_pylist()], pa.binary())
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return _mask_numbers(column, mask) if is_number else column


def _mask_numbers(column: pa.Array, mask: Masker) -> pa.Array:
    sizes, is_personal = np.abs(to_numpy(column.cast(pa.float64(), safe=False))), np.zeros(len(column), bool)
    rows = np.flatnonzero(np.isfinite(sizes) & (sizes >= _SMALLEST_NUMBER))
    is_personal[rows] = [mask(digits := str(int(each))) != digits for each in column.take(rows).to_pylist()]
    return pc.if_else(pa.array(is_personal), None, column) if is_personal.any() else column


def _mask_bytes(data: bytes, mask: Masker) -> bytes:
    return mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _within(mask: Masker, value: Any) -> Any:
    if isinstance(value, dict):
        return {mask(key): _within(mask, each) for key, each in value.items() if each is not None or mask(key) == key}
    if isinstance(value, list | tuple):
        return list(map(partial(_within, mask), value))
    return value if (masked := mask(str(value))) == str(value) else masked


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
