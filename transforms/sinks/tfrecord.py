"""TFRecord files of `tf.train.Example`, encoded a column at a time with no protobuf objects and no TensorFlow."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Array, to_numpy, to_row_splits, unnest
from ..core.strings import from_utf8, utf8
from .sink import Create, Sink, Write

_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = b"\x0a", b"\x12", b"\x1a"
_FIELD_1, _FIELD_2 = b"\x0a", b"\x12"


class Feature(NamedTuple):
    """One feature of a batch's Examples. Row r has `values[bounds[r]:bounds[r + 1]]`: at most one, unless `is_list`."""

    name: str
    row_splits: Array
    values: pa.Array
    is_list: bool


class TFRecord(Sink):
    """Writes each row as one `tf.train.Example`."""

    media_type = "application/x-tfrecord"

    @contextmanager
    def open(self, create: Create, schema: pa.Schema) -> Iterator[Write]:
        stream = create("tfrecord")

        def write(batch: pa.RecordBatch) -> None:
            examples = _field(_FIELD_1, [part for feature in features_of(batch) for part in _entry(feature)])
            stream.write(_frame(_join(examples)).data)

        yield write


def features_of(batch: pa.RecordBatch) -> Iterator[Feature]:
    """Turn a batch's columns into features.

    Nested lists are flattened, a struct gives a feature `name.field` for each field, and null gives no value.
    """
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        yield from _flatten(name, np.arange(len(batch) + 1), column)


def _flatten(name: str, row_splits: Array, values: pa.Array, is_list: bool = False) -> Iterator[Feature]:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if values.null_count:
        row_splits, values = to_row_splits(to_numpy(values.is_valid()))[row_splits], values.drop_null()
    if pa.types.is_struct(values.type):
        for field, inner in zip(values.type, values.flatten(), strict=True):
            yield from _flatten(f"{name}.{field.name}", row_splits, inner, is_list)
    elif pa.types.is_nested(values.type):
        inner_row_splits, inner = unnest(values)
        yield from _flatten(name, inner_row_splits[row_splits], inner, is_list=True)
    else:
        yield Feature(name, row_splits, values.cast(_stored_type(values.type)), is_list)


def _stored_type(kind: pa.DataType) -> pa.DataType:
    """Choose the type to store. An Example has only integers, floats and bytes, so dates and the like become text."""
    if pa.types.is_boolean(kind):
        return pa.int8()
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return kind
    return pa.binary() if "binary" in str(kind) else pa.string()


def _entry(feature: Feature) -> list[pa.Array | bytes]:
    """Encode a feature as an entry of the map `Features.feature`. Returns parts to be joined row by row."""
    name, row_splits, values, is_list = feature
    if pa.types.is_integer(values.type):
        listed = _field(_INT64_LIST, _field(_FIELD_1, [_merge_rows(_varints(to_numpy(values)), row_splits)]))
    elif pa.types.is_floating(values.type):
        packed = from_utf8(4 * row_splits, to_numpy(values).astype("<f4"), pa.binary())
        listed = _field(_FLOAT_LIST, _field(_FIELD_1, [packed]))
    else:
        listed = _field(_BYTES_LIST, [_merge_rows(_join(_field(_FIELD_1, [values.cast(pa.binary())])), row_splits)])
    if (
        not is_list and len(values) < len(row_splits) - 1
    ):  # TensorFlow gives its default_value only to a feature of no kind
        listed = [pc.if_else(np.diff(row_splits) > 0, _join(listed), b"")]
    key = name.encode()
    return _field(_FIELD_1, [_FIELD_1 + _varints(np.array([len(key)]))[0].as_py() + key, *_field(_FIELD_2, listed)])


def _field(tag: bytes, parts: list[pa.Array | bytes]) -> list[pa.Array | bytes]:
    """Wrap parts in a length-delimited protobuf field. They stay apart, so that they are copied only once."""
    sizes = sum(len(part) if isinstance(part, bytes) else np.diff(utf8(part)[0]) for part in parts)
    return [tag, _varints(np.asarray(sizes)), *parts]


def _join(parts: list[pa.Array | bytes]) -> pa.BinaryArray:
    return pc.binary_join_element_wise(*parts, b"")


def _merge_rows(items: pa.BinaryArray, row_splits: Array) -> pa.BinaryArray:
    """Concatenate the items of each row into one value."""
    edges, data = utf8(items)
    return from_utf8(edges[row_splits], data, pa.binary())


def _varints(numbers: Array) -> pa.BinaryArray:
    """Encode each number as a protobuf varint."""
    low, high = int(numbers.min(initial=0)), int(numbers.max(initial=0))
    if low >= 0 and high < 0x80:
        return from_utf8(np.arange(len(numbers) + 1, dtype=np.int32), numbers.astype(np.uint8), pa.binary())
    if high - low < len(numbers) // 2:  # ids repeat, so each is encoded once
        return _varints(np.arange(low, high + 1)).take(np.subtract(numbers, low, dtype=np.int64) if low else numbers)
    width = 10 if low < 0 else -(-high.bit_length() // 7)
    groups = numbers.astype(np.int64).view(np.uint64)[:, None] >> np.arange(0, 7 * width, 7, dtype=np.uint64)
    data, is_used = groups.astype(np.uint8) & 0x7F, groups > 0
    is_used[:, 0] = True
    data[:, :-1] |= is_used[:, 1:].view(np.uint8) << 7
    return from_utf8(to_row_splits(is_used.sum(axis=1)), data[is_used], pa.binary())


def _frame(records: pa.BinaryArray) -> Array:
    """Frame each record as TFRecord does: its length, the length's checksum, the record, and its checksum."""
    row_splits, data = utf8(records)
    joined = data.tobytes()
    checksums = _masked([google_crc32c.value(joined[start:stop]) for start, stop in pairwise(row_splits.tolist())])
    distinct, which = np.unique(np.diff(row_splits), return_inverse=True)
    lengths = [length.to_bytes(8, "little") for length in distinct.tolist()]
    heads = _join([pa.array(lengths, pa.binary()), _masked(list(map(google_crc32c.value, lengths)))])
    return utf8(_join([heads.take(which), records, checksums]))[1]


def _masked(checksums: list[int]) -> pa.BinaryArray:
    """Apply TFRecord's mask to CRC-32C checksums, and return each as four bytes."""
    values = np.array(checksums, "<u4")
    return from_utf8(4 * np.arange(len(values) + 1), ((values >> 15) | (values << 17)) + 0xA282EAD8, pa.binary())
