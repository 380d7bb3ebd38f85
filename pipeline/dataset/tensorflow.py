"""Describing the TFRecord shards' features to TensorFlow."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa


def feature_spec(schema: pa.Schema) -> dict[str, Any]:
    return {name: spec for field in schema for name, spec in _features(field.name, field.type, [])}


def _features(name: str, kind: pa.DataType, shape: list[int] | None) -> Iterator[tuple[str, Any]]:
    """The features of one column. `shape` is that of the lists around it, and None once any of them is ragged."""
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _features(f"{name}.{field.name}", field.type, shape)
    elif pa.types.is_nested(kind):
        is_fixed = shape is not None and pa.types.is_fixed_size_list(kind)
        yield from _features(name, kind.value_type, [*(shape or []), kind.list_size] if is_fixed else None)
    else:
        yield name, _feature(kind, shape)


def _feature(kind: pa.DataType, shape: list[int] | None) -> Any:
    import tensorflow as tf

    missing: object
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        dtype, missing = tf.int64, -1
    elif pa.types.is_floating(kind):
        dtype, missing = tf.float32, float("nan")
    else:
        dtype, missing = tf.string, ""
    if shape is None:
        return tf.io.RaggedFeature(dtype)
    return tf.io.FixedLenFeature(shape, dtype, None if shape else missing)
