"""Describing the TFRecord shards' features to TensorFlow."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa


def feature_spec(schema: pa.Schema, missing_value: Callable[[str], int]) -> dict[str, Any]:
    """`missing_value` gives, by its name, what an integer feature has where it has no value."""
    features = (feature for field in schema for feature in _features(field.name, field.type, []))
    return {name: _feature(kind, shape, missing_value(name)) for name, kind, shape in features}


def _features(
    name: str, kind: pa.DataType, shape: list[int] | None
) -> Iterator[tuple[str, pa.DataType, list[int] | None]]:
    """The name, type and shape of each feature of one column. `shape` is None once any list is ragged."""
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _features(f"{name}.{field.name}", field.type, shape)
    elif pa.types.is_nested(kind):
        is_fixed = shape is not None and pa.types.is_fixed_size_list(kind)
        yield from _features(name, kind.value_type, [*(shape or []), kind.list_size] if is_fixed else None)
    else:
        yield name, kind, shape


def _feature(kind: pa.DataType, shape: list[int] | None, missing_integer: int) -> Any:
    import tensorflow as tf

    missing: object
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        dtype, missing = tf.int64, missing_integer
    elif pa.types.is_floating(kind):
        dtype, missing = tf.float32, float("nan")
    else:
        dtype, missing = tf.string, ""
    if shape is None:
        return tf.io.RaggedFeature(dtype)
    return tf.io.FixedLenFeature(shape, dtype, None if shape else missing)
