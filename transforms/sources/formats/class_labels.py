"""The `ClassLabel` of Hugging Face datasets: a column of numbers whose names are in the file's metadata."""

import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import unnest

HUGGING_FACE = b"huggingface"
"""The key of that metadata."""
_MISSING = -1


def class_names(schema: pa.Schema, path: list[str]) -> list[str] | None:
    """The names, if the field at this path is a `ClassLabel` or a list of them."""
    with suppress(LookupError, TypeError, ValueError):
        feature = json.loads((schema.metadata or {})[HUGGING_FACE])["info"]["features"]
        for name in path:
            feature = feature[name]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if feature["_type"] == "ClassLabel":
            return list(map(str, feature["names"]))
    return None


def with_class_names(column: pa.Array, names: list[str]) -> pa.Array:
    """The numbers as text, each that has a name replaced by it. -1 is a missing label, as is a list that holds it."""
    if pa.types.is_nested(column.type):
        bounds, numbers = unnest(column.cast(pa.list_(pa.int64())))
        lists = pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), with_class_names(numbers, names)).to_pylist()
        is_null = column.is_null().to_pylist()
        return pa.array(
            [None if null or None in each else each for each, null in zip(lists, is_null, strict=True)],
            pa.list_(pa.string()),
        )
    numbers = column.cast(pa.int64())
    named = pa.array(names, pa.string()).take(pc.index_in(numbers, pa.array(range(len(names)), pa.int64())))
    return pc.if_else(pc.equal(numbers, _MISSING), None, pc.coalesce(named, numbers.cast(pa.string())))
