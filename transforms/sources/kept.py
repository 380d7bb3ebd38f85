"""The types of the columns that the user keeps. A value never depends on its neighbours, its file or its chunk.

A column has the one type that holds all its values exactly. If there is none, it is text, with each value as JSON
spells it. Until the type is settled, a JSON column therefore has its spelling beside it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..core import Batch, schema_from_hex, schema_to_hex
from ..core.columns import KEPT, SPELLING
from .fields.values import as_text

MAX_FIELDS = 256
"""How many fields objects may have among them, where their keys differ. Each takes memory in every row."""

_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError)
_LARGEST_EXACT_FLOAT = 2**53


@dataclass(frozen=True)
class KeptStats:
    """What one batch's kept columns hold."""

    schema: str
    """Their types, as an Arrow schema in hexadecimal."""
    large_integers: frozenset[str]
    """The paths of the fields that hold an integer which a float would round."""

    @classmethod
    def of(cls, columns: dict[str, pa.Array] | Batch) -> "KeptStats":
        names = columns if isinstance(columns, dict) else columns.names
        kept = {name: columns[name] for name in names if name.startswith(KEPT)}
        large = (
            path for name, column in kept.items() for path, leaf in _leaves(name, column) if _has_large_integer(leaf)
        )
        return cls(schema_to_hex(pa.schema({name: column.type for name, column in kept.items()})), frozenset(large))


def json_columns(name: str, values: list[Any]) -> dict[str, pa.Array]:
    """JSON values as a kept column, and unless that is text, their spelling too."""
    column = _typed(values)
    if column is not None and pa.types.is_string(column.type):
        return {name: column}
    spelling = pa.array(map(as_text, values), pa.string())
    return {name: spelling} if column is None else {name: column, SPELLING + name: spelling}


def common_types(all_stats: Iterable[KeptStats], is_final: bool) -> dict[str, pa.DataType]:
    """The type of each kept column that holds the values of all these batches. A final one suits Parquet too."""
    distinct = list(dict.fromkeys(all_stats))
    large = {path for stats in distinct for path in stats.large_integers}
    types: dict[str, list[pa.DataType]] = defaultdict(list)
    for field in (field for stats in distinct for field in schema_from_hex(stats.schema)):
        types[field.name].append(field.type)
    common = {name: _common_type(name, list(dict.fromkeys(each)), large) for name, each in types.items()}
    return {name: pa.string() if is_final and "struct<>" in str(kind) else kind for name, kind in common.items()}


def convert(column: pa.Array, spelling: pa.Array | None, wanted: pa.DataType) -> pa.Array:
    """A kept column in a type that `common_types` gave."""
    if column.type == wanted:
        return column
    if wanted == pa.string() and spelling is not None and spelling.null_count == column.null_count:
        return spelling
    if not pa.types.is_nested(wanted) and (wanted != pa.string() or pa.types.is_temporal(column.type)):
        return column.cast(wanted, safe=False)
    values = column.to_pylist()
    return pa.array(map(as_text, values) if wanted == pa.string() else values, wanted)


def settle_kept(batch: Batch, types: dict[str, pa.DataType]) -> Batch:
    """Give the batch's kept columns their final types, and drop their spellings."""
    columns = {name: convert(batch[name], batch.get(SPELLING + name), kind) for name, kind in types.items()}
    return batch.with_columns(columns | dict.fromkeys(SPELLING + name for name in types))


def _typed(values: list[Any]) -> pa.Array | None:
    """The values in their own type; None if they have none in common."""
    fields = list(_fields(values))
    if any(len(kinds) > 1 and kinds != {int, float} for kinds, _ in fields):  # Arrow would turn true into 1.0
        return None
    if len(fields) > MAX_FIELDS and not all(is_in_all for _, is_in_all in fields):
        return None
    try:
        return pa.array(values)
    except _CONVERSION_ERRORS:
        return None


def _fields(values: Sequence[Any], is_in_all: bool = True) -> Iterator[tuple[set[type], bool]]:
    """For each innermost field of some JSON values: the types found in it, and whether every object has it."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list}:
        yield from _fields([item for value in values for item in value or ()], is_in_all)
    elif kinds == {dict}:
        objects, by_key = [value for value in values if value is not None], defaultdict(list)
        for key, value in (item for each in objects for item in each.items()):
            by_key[key].append(value)
        for inner in by_key.values():
            yield from _fields(inner, is_in_all and len(inner) == len(objects))
    else:
        yield kinds, is_in_all


def _common_type(name: str, types: list[pa.DataType], large_integers: set[str]) -> pa.DataType:
    try:
        common = pa.unify_schemas([pa.schema({name: each}) for each in types], promote_options="permissive")[0].type
    except _CONVERSION_ERRORS:
        return pa.string()
    leaves = dict(_leaves(name, pa.nulls(0, common)))
    widths = {len(list(_leaves(name, pa.nulls(0, each)))) for each in types if not pa.types.is_null(each)}
    would_round = any(pa.types.is_floating(leaves[path].type) for path in large_integers.intersection(leaves))
    is_too_wide = len(leaves) > MAX_FIELDS and widths != {len(leaves)}
    return pa.string() if would_round or is_too_wide else common


def _leaves(path: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """The values of each innermost field of a column, with the field's path."""
    if pa.types.is_struct(column.type):
        for field, inner in zip(column.type, column.flatten(), strict=True):
            yield from _leaves(f"{path}.{field.name}", inner)
    elif pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        yield from _leaves(path, column.flatten())
    else:
        yield path, column


def _has_large_integer(values: pa.Array) -> bool:
    extremes = pc.min_max(values).as_py().values() if pa.types.is_integer(values.type) else ()
    return any(abs(value or 0) > _LARGEST_EXACT_FLOAT for value in extremes)
