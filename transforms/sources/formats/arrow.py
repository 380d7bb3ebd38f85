"""Records that come as Arrow batches. The scan copies the wanted columns, and a record's `line` is its row's number."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core import deserialize, serialize
from ...core.arrays import nest, to_numpy, unnest
from ...core.columns import FIELD, KEPT, LABEL, LINE, TOKEN_SEPARATOR
from ..columns import list_flags, optional_cells, wanted_columns
from ..fields.values import JSON_MARK, as_text, to_field
from ..files.file_ranges import FileRange, Scanner
from ..files.stream import MAX_RECORD_BYTES, record_too_large
from ..format import Format
from ..names import find_columns, missing_column
from ..parsed import Parsed
from ..source import Source

ROWS_READ_AT_ONCE = 1024

ReadColumns = Callable[[list[str]], Iterable[pa.RecordBatch]]
"""Gives a table's rows, with at least the columns of these names."""
HUGGING_FACE = b"huggingface"
"""The key of the metadata in which Hugging Face datasets names the numbers of a `ClassLabel`."""
_MISSING = -1


class ArrowFormat(Format):
    """A format whose library gives Arrow batches."""

    def scan_table(self, schema: pa.Schema, read: ReadColumns, scanner: Scanner) -> None:
        first = 1
        for batch in _by_size(_read_wanted(schema, read, scanner, self.source), scanner.chunk_bytes):
            scanner.add(bytes(serialize(batch)), self.name, first)
            first += len(batch)

    def parse(self, data: bytes, file_range: FileRange) -> Parsed:
        batch = deserialize(data)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        return Parsed(columns | {LINE: pa.array(np.arange(len(batch)))})


def as_records(batch: pa.RecordBatch) -> Iterator[dict[str, object]]:
    """Each row, with its values as they were before they were stored."""
    columns = list(map(_objects, batch.columns))
    return (dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True))


def _python_values(column: pa.Array) -> list[object]:
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):  # Python's times hold neither nanoseconds nor years past 9999
        return list(column.cast(_times_as_text(column.type)).to_pylist())


def _times_as_text(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_times_as_text(field.type)) for field in kind)
    if pa.types.is_map(kind):
        return pa.map_(_times_as_text(kind.key_type), _times_as_text(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.list_(_times_as_text(kind.value_type))
    return pa.string() if pa.types.is_temporal(kind) else kind


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars and newer writers store strings as views, which few of Arrow's functions take."""
    if "_view" not in str(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_without_views(field.type)) for field in kind)
    if pa.types.is_map(kind):
        return pa.map_(_without_views(kind.key_type), _without_views(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.list_(_without_views(kind.value_type))
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def _read_wanted(schema: pa.Schema, read: ReadColumns, scanner: Scanner, source: Source) -> Iterator[pa.RecordBatch]:
    """The wanted columns under the batch's names, with texts and labels as strings."""
    flags, paths, first = list_flags(source), _wanted_fields(schema, scanner, source), 1
    classes = _classes_to_apply(schema, paths.get(LABEL), scanner, source)
    for batch in read(sorted({path[0] for path in paths.values()})):
        columns = {}
        for ours, (top, *inner) in paths.items():
            column = batch[top].cast(_without_views(batch[top].type))
            column = pc.struct_field(column, inner) if inner else column
            column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            if ours in flags:
                columns[flags[ours]] = pa.repeat(pa.types.is_nested(column.type), len(column))
                column = _text(column)
                if too_large := np.flatnonzero(to_numpy(pc.binary_length(column)) > MAX_RECORD_BYTES).tolist():
                    raise record_too_large(scanner.file, first + too_large[0])
            elif ours == LABEL and classes is not None:
                column = _spelt(with_class_names(column, classes))
            elif ours.startswith(FIELD):
                names = class_names(schema, paths[ours])
                column = _as_field(with_class_names(column, names) if names else column)
            elif not ours.startswith(KEPT):
                column = _spelt(column)
            columns[ours] = column
        first += len(batch)
        yield pa.record_batch(columns)


def _wanted_fields(schema: pa.Schema, scanner: Scanner, source: Source) -> dict[str, list[str]]:
    paths = {}
    for ours, theirs in wanted_columns(source).items():
        if path := _find_field(list(schema), theirs):
            paths[ours] = path
        elif ours == LABEL and theirs not in source.folder_columns:
            scanner.note_lack_of_label(schema.names)
        elif ours not in optional_cells(source):
            raise missing_column(scanner.file.path, theirs, schema.names, is_text=False)
    return paths


def _classes_to_apply(schema: pa.Schema, path: list[str] | None, scanner: Scanner, source: Source) -> list[str] | None:
    """The names for the numbers of a `ClassLabel`, or none if the settings want numbers. None for any other column."""
    if not path or (names := class_names(schema, path)) is None:
        return None
    if source.task.label_type in ("int", "float") or not set(names).issubset(source.task.label_names or names):
        return []
    scanner.scan.classes = tuple(dict.fromkeys([*scanner.scan.classes, *names]))
    return names


def _find_field(fields: list[pa.Field], path: str) -> list[str] | None:
    names = [field.name for field in fields]
    if found := find_columns(names, path):
        return [names[found[0]]]
    step, _, rest = path.partition(".")
    for index in find_columns(names, step):
        if pa.types.is_struct(fields[index].type) and (inner := _find_field(list(fields[index].type), rest)):
            return [names[index], *inner]
    return None


def _text(column: pa.Array) -> pa.StringArray:
    if pa.types.is_nested(column.type):
        row_splits, tokens = unnest(column.cast(pa.list_(pa.string())).fill_null([]))
        column = pc.binary_join(nest(row_splits, tokens.fill_null("")), TOKEN_SEPARATOR)
    column = column.cast(pa.string()).fill_null("")
    column.validate(full=True)
    return column


def _spelt(column: pa.Array) -> pa.StringArray:
    """A column's values as JSON spells them, so that 1.0 stays a float. NaN, as pandas uses it, becomes null."""
    if not (pa.types.is_floating(column.type) or pa.types.is_nested(column.type)):
        return column.cast(pa.string())
    return pa.array([as_text(value) if value == value else None for value in _objects(column)], pa.string())


def _as_field(column: pa.Array) -> pa.StringArray:
    if pa.types.is_float32(column.type):  # whose 0.7 would else be 0.699999988
        column = column.cast(pa.string()).cast(pa.float64())
    if (
        pa.types.is_nested(column.type)
        or pa.types.is_floating(column.type)
        or isinstance(column.type, pa.BaseExtensionType)
    ):
        return pa.array(map(to_field, _objects(column)), pa.string())
    if pa.types.is_timestamp(column.type):
        texts = pc.replace_substring_regex(column.cast(pa.string()), r"\.0+(\D|$)", r"\1")
    elif pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        texts = pc.binary_join_element_wise(JSON_MARK, column.cast(pa.string()), "")
    else:
        texts = column.cast(pa.string())
    return texts.fill_null(to_field(None))


def _objects(column: pa.Array) -> list[object]:
    """A column's values as they were before they were stored."""
    values = _python_values(column)
    has_objects = "struct<" in str(column.type) or "arrow.json" in str(column.type)
    return [_restored(value, column.type) for value in values] if has_objects else values


def _restored(value: object, kind: pa.DataType) -> object:
    """Parquet gives each object the keys of all in its column, as nulls. `datasets` stores some as JSON text."""
    if isinstance(kind, pa.JsonType) and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    if pa.types.is_struct(kind) and isinstance(value, dict):
        return {key: _restored(each, kind.field(key).type) for key, each in value.items() if each is not None}
    if isinstance(value, list) and not pa.types.is_map(kind):
        return [_restored(each, kind.value_type) for each in value]
    return value


def _by_size(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of about `size` bytes."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        step = max(1, len(batch) * size // (4 * batch.nbytes + 1))
        for start in range(0, len(batch), step):
            held.append(batch[start : start + step])
            if sum(part.nbytes for part in held) >= size:
                yield pa.concat_batches(held)
                held = []
    if held:
        yield pa.concat_batches(held)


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
        row_splits, numbers = unnest(column.cast(pa.list_(pa.int64())))
        lists = pa.ListArray.from_arrays(pa.array(row_splits, pa.int32()), with_class_names(numbers, names)).to_pylist()
        is_null = column.is_null().to_pylist()
        return pa.array(
            [None if null or None in each else each for each, null in zip(lists, is_null, strict=True)],
            pa.list_(pa.string()),
        )
    numbers = column.cast(pa.int64())
    named = pa.array(names, pa.string()).take(pc.index_in(numbers, pa.array(range(len(names)), pa.int64())))
    return pc.if_else(pc.equal(numbers, _MISSING), None, pc.coalesce(named, numbers.cast(pa.string())))
