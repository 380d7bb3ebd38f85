"""The input's columns under our names, and the types of those that the user keeps."""

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from ..batches.columns import KEPT, LABEL, SPLIT_KEY
from .corpus import CorpusSettings

_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError)


def wanted_columns(settings: CorpusSettings) -> dict[str, str]:
    """The columns to read: each one's name in the batch -> its name in the input."""
    optional = {LABEL: settings.label, SPLIT_KEY: settings.split_by}
    return {
        **settings.text_columns,
        **{ours: theirs for ours, theirs in optional.items() if theirs},
        **{KEPT + name: name for name in settings.keep},
    }


def as_text(value: Any) -> str | None:
    """A value as JSON spells it, but a string as it is."""
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def infer_column(values: list[Any]) -> pa.Array:
    """JSON values in their own type if they have one in common, else as JSON text."""
    try:
        column = pa.array(values)
        if "struct<>" not in str(column.type):  # Parquet cannot hold a struct without fields
            return column
    except _CONVERSION_ERRORS:
        pass
    return pa.array(map(as_text, values), pa.string())


def common_type(types: Iterable[pa.DataType]) -> pa.DataType:
    """The type that can hold the values of all these types; text if there is none."""
    try:
        schemas = [pa.schema({"column": each}) for each in dict.fromkeys(types)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except _CONVERSION_ERRORS:
        return pa.string()


def conform(column: pa.Array, wanted: pa.DataType) -> pa.Array:
    """Convert a column to a type that `common_type` gave."""
    if column.type == wanted:
        return column
    values = column.to_pylist()
    if pa.types.is_floating(wanted):
        return column.cast(wanted, safe=False)
    return pa.array(map(as_text, values) if wanted == pa.string() else values, wanted)
