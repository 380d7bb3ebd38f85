"""SQL conditions on a record's fields, which DuckDB parses and evaluates.

A table's cells have no types, and JSON's differ between records. So each value is typed by how it is written and by
how the condition uses it, and the records whose values have the same types are evaluated together.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import Array, to_numpy
from ..labels.cells import MISSING, NEVER_A_CLASS, NUMBER
from .values import JSON_MARK

_Node = dict[str, Any]
_BEYOND_THE_RECORD = ("SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE")
_CLOCK_OR_SESSION = re.compile(
    r"now|today|ag[eo]|(get_)?current_\w+|(local|transaction_)time\w*|getenv|getvariable|pg_\w+", re.IGNORECASE
)
_COMPARING = ("COMPARISON", "BETWEEN", "CONJUNCTION", "OPERATOR", "CASE")
_EQUALITIES = tuple(
    f"COMPARE_{each}" for each in ("EQUAL", "NOTEQUAL", "IN", "NOT_IN", "DISTINCT_FROM", "NOT_DISTINCT_FROM")
)


class _Kind(IntEnum):
    """What a value looks like. A placeholder, such as `NA`, is a missing value only where it cannot be text."""

    TEXT, NULL, EMPTY, PLACEHOLDER, INTEGER, FLOAT, BOOLEAN, TIME, LIST = range(9)


_DAY = r"^(\d\d\d\d)[-./년] ?(\d\d?)[-./월] ?(\d\d?)[.일]?"
_PATTERNS = {  # a later one goes before an earlier
    _Kind.FLOAT: NUMBER,
    _Kind.INTEGER: r"^[+-]?[0-9]{1,38}$",
    _Kind.BOOLEAN: "^(true|false)$",
    _Kind.TIME: rf"{_DAY}([ t]\d\d?:\d\d[0-9:.]*(z| ?[+-][0-9:]+)?)?$",
    _Kind.PLACEHOLDER: f"^({'|'.join(map(re.escape, sorted(MISSING)))})$",
    _Kind.EMPTY: f"^(|{'|'.join(map(re.escape, sorted(NEVER_A_CLASS)))})$",
}
_LONGEST_TYPED = 64
_NULLS = ("NULL", "NULL::TIMESTAMPTZ", "NULL::DOUBLE", "NULL::VARCHAR", "NULL::VARCHAR[]")
_PLACEHOLDER = re.compile(r'"\x01(\d+)"')
_AS_SQL = {
    _Kind.TEXT: "{}",
    _Kind.INTEGER: "trim({})::HUGEINT",
    _Kind.FLOAT: "trim({})::DOUBLE",
    _Kind.BOOLEAN: "trim({})::BOOLEAN",
    _Kind.TIME: rf"regexp_replace(trim({{}}), '{_DAY}', '\1-\2-\3')::TIMESTAMPTZ",
    _Kind.LIST: "{}::JSON::VARCHAR[]",
}


@dataclass(frozen=True)
class _Use:
    """One place where the condition names a field."""

    field: str
    is_compared: bool
    equals_text: bool
    """Whether it is tested for being a quoted text, so that `1.10` is not `1.1`."""
    shapes: tuple[str, ...]
    """The quoted numbers and dates that it is ordered against, with 0 for each digit."""
    may_be_text: bool = True
    null: str = "NULL"
    """A missing value, with a type where a function needs one."""

    def read_as(self, kind: _Kind, is_retry: bool) -> _Kind:
        """How a value is read here. Where that fails, as in comparing `12` with `twelve`, it is retried as text."""
        if kind is _Kind.NULL or not self.may_be_text or (kind is _Kind.PLACEHOLDER and self.shapes):
            return kind
        if is_retry:
            return kind if kind in (_Kind.EMPTY, _Kind.PLACEHOLDER) else _Kind.TEXT
        stays_text = (_Kind.PLACEHOLDER, *(_Kind.EMPTY, _Kind.INTEGER, _Kind.FLOAT) * self.equals_text)
        return kind if kind is _Kind.LIST or (self.is_compared and kind not in stays_text) else _Kind.TEXT

    def sorts_wrongly(self, texts: pa.StringArray) -> Array:
        """Whether each text has another shape than what it is ordered against, as `10%` has beside `9%`."""
        shapes, fits = _shapes(texts), np.ones(len(texts), bool)
        for shape in self.shapes:
            starts = pa.array([shape[:end] for end in range(1, len(shape))], pa.string())
            fits &= to_numpy(pc.or_(pc.starts_with(shapes, shape), pc.is_in(shapes, starts)))
        return ~fits


@dataclass(frozen=True)
class Condition:
    sql: str
    """With a numbered placeholder for each use."""
    uses: tuple[_Use, ...]
    conjuncts: tuple[str, ...]
    """The conditions that AND joins into it, or else itself."""

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(use.field for use in self.uses))

    @property
    def spelt_fields(self) -> set[str]:
        """The fields whose spelling can matter, and not only their value."""
        return {use.field for use in self.uses if use.may_be_text and (use.equals_text or not use.is_compared)}

    def evaluate(self, values: Mapping[str, pa.StringArray]) -> pa.BooleanArray:
        """Whether it is true of each record, given a column for each field. Null where it cannot be evaluated."""
        texts = {name: pc.replace_substring_regex(values[name], f"^{JSON_MARK}", "") for name in self.fields}
        table = pa.table(list(texts.values()), [f"c{index}" for index in range(len(texts))])
        kinds = np.column_stack([_kinds(values[name], texts[name]) for name in self.fields])
        signatures, groups = np.unique(kinds.view(f"V{len(texts)}").ravel(), return_inverse=True)
        holds, is_open = np.zeros(len(table), bool), np.ones(len(table), bool)
        for group, signature in enumerate(signatures):
            for is_retry in (False, True):
                if len(rows := np.flatnonzero(is_open & (groups == group))):
                    found = self._evaluate_alike(table.take(rows), bytes(signature), is_retry)
                    holds[rows], is_open[rows] = to_numpy(found.fill_null(False)), to_numpy(found.is_null())
        return pa.array(holds, mask=is_open)

    def _evaluate_alike(self, table: pa.Table, kinds: bytes, is_retry: bool) -> pa.BooleanArray:
        typed, is_unfit = [], np.zeros(len(table), bool)
        for use in self.uses:
            column = self.fields.index(use.field)
            kind = use.read_as(_Kind(kinds[column]), is_retry)
            typed.append(_AS_SQL.get(kind, use.null).format(f"c{column}"))
            if kind is _Kind.TEXT and use.shapes:
                is_unfit |= use.sorts_wrongly(table[column].combine_chunks())
        with _database().cursor() as cursor:
            cursor.register("records", table)
            try:
                query = f"SELECT TRY(coalesce(({_filled(self.sql, typed)})::BOOLEAN, false)) FROM records"
                return pc.if_else(is_unfit, None, pa.table(cursor.sql(query))[0].combine_chunks())
            except (duckdb.BinderException, duckdb.ConversionException):
                return pa.nulls(len(table), pa.bool_())


@lru_cache(maxsize=256)
def parse_condition(text: str) -> Condition:
    """Raises ValueError unless it is one condition that reads only the record."""
    tree, bare = _parse(f"SELECT ({text}\n)"), _parse("SELECT 1")
    expression, *others = tree.get("select_list", [{}, {}])
    if others or _spell(tree, bare["select_list"][0]) != "1":
        raise ValueError("expected one condition, as it would follow WHERE")
    parts = expression["children"] if expression["type"] == "CONJUNCTION_AND" else [expression]
    conjuncts = tuple(_spell(bare, each) for each in parts)
    uses = []
    for index, (node, use) in enumerate(list(_find_uses(expression, {"class": _COMPARING[0], "type": ""}, set()))):
        node["column_names"] = [f"\x01{index}"]
        uses.append(use)
    sql, nulls = _spell(bare, expression), ["NULL"] * len(uses)
    for call in _calls(expression) if _type_error(sql, nulls) else ():
        nulls = _typed_nulls(_spell(bare, call), nulls)
    if error := _type_error(sql, nulls):
        raise ValueError(error)
    for index, use in enumerate(uses):
        may_be_text = not _type_error(sql, [*nulls[:index], "text", *nulls[index + 1 :]])
        uses[index] = replace(use, may_be_text=may_be_text, null=nulls[index])
    return Condition(sql, tuple(uses), conjuncts)


def _filled(sql: str, values: list[str]) -> str:
    return _PLACEHOLDER.sub(lambda found: f"({values[int(found[1])]})", sql)


def _type_error(sql: str, values: list[str]) -> str | None:
    """Why an expression cannot be evaluated with these values, among which `text` is a column of text."""
    try:
        _ask(f"SELECT 1 FROM (SELECT '' AS text LIMIT 0) WHERE TRY({_filled(sql, values)}) IS NULL")
    except duckdb.Error as error:
        return str(error).partition("\n")[0]
    return None


def _typed_nulls(call: str, nulls: list[str]) -> list[str]:
    """The nulls, with a type for those in this call if it cannot do without, as `year(NULL)` cannot."""
    untyped = {index for index in map(int, _PLACEHOLDER.findall(call)) if nulls[index] == "NULL"}
    tries = ([typed if index in untyped else each for index, each in enumerate(nulls)] for typed in _NULLS)
    return next((each for each in tries if not _type_error(call, each)), nulls)


def _calls(node: _Node) -> Iterator[_Node]:
    """The calls of functions at or below a node, the inner ones first."""
    for child in _children(node):
        yield from _calls(child)
    if node["class"] == "FUNCTION":
        yield node


def _find_uses(node: _Node, parent: _Node, variables: set[str]) -> Iterator[tuple[_Node, _Use]]:
    """Each reference to a field at or below a node of the syntax tree. `variables` are those of enclosing lambdas."""
    name = node.get("function_name") or ".".join(node.get("column_names", ()))
    is_field = node["class"] == "COLUMN_REF"
    is_clock = name.lower() in ("current_date", "current_time", "current_timestamp") or (
        not is_field and _CLOCK_OR_SESSION.fullmatch(name)
    )
    if is_clock or node["class"] in _BEYOND_THE_RECORD:
        raise ValueError("a condition can read only the record; for the run's day write '{date}'")
    if is_field and node["column_names"][0] not in variables:
        literals = [each.get("literal", {}) for each in _children(parent)]
        quoted = [each["text"] for each in literals if each.get("kind") == "STRING"]
        is_ordered = parent["class"] in ("COMPARISON", "BETWEEN") and parent["type"] not in _EQUALITIES
        numbers = pa.array([each for each in quoted if is_ordered and each[:1].isdigit()], pa.string())
        equals_text = bool(quoted) and parent["type"] in _EQUALITIES
        yield node, _Use(name, parent["class"] in _COMPARING, equals_text, tuple(_shapes(numbers).to_pylist()))
    if node["class"] == "LAMBDA":
        variables = variables | {use.field for _, use in _find_uses(node["lhs"], node, set())}
    for child in _children(node):
        yield from _find_uses(child, node, variables)


def _children(node: Any) -> Iterator[_Node]:
    for value in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from [value] if isinstance(value, dict) and "class" in value else _children(value)


def _shapes(texts: pa.StringArray) -> pa.StringArray:
    return pc.replace_substring_regex(texts, r"\d", "0")


def _kinds(values: pa.StringArray, texts: pa.StringArray) -> Array:
    kinds = np.full(len(values), _Kind.TEXT, np.uint8)
    short = np.flatnonzero(to_numpy(pc.binary_length(texts).fill_null(0)) <= _LONGEST_TYPED)
    distinct = pc.utf8_trim(texts.take(short).fill_null(""), " ").dictionary_encode()
    found = np.full(len(distinct.dictionary), _Kind.TEXT, np.uint8)
    for kind, pattern in _PATTERNS.items():
        found[to_numpy(pc.match_substring_regex(distinct.dictionary, pattern, ignore_case=True))] = kind
    kinds[short] = found[to_numpy(distinct.indices)]
    kinds[to_numpy(pc.starts_with(values, f"{JSON_MARK}[").fill_null(False))] = _Kind.LIST
    kinds[to_numpy(pc.equal(values, f"{JSON_MARK}null").fill_null(True))] = _Kind.NULL
    return kinds


def _parse(query: str) -> _Node:
    tree = json.loads(_ask("SELECT json_serialize_sql(?)", query)[0][0])
    if tree["error"] or len(tree["statements"]) != 1:
        raise ValueError(f"not a SQL condition: {tree.get('error_message', 'it has several statements')}")
    return dict(tree["statements"][0]["node"])


def _spell(select: _Node, expression: _Node) -> str:
    """The SQL of this statement with the expression in it, without SELECT."""
    tree = {"error": False, "statements": [{"node": select | {"select_list": [expression]}, "named_param_map": []}]}
    return str(_ask("SELECT json_deserialize_sql(?)", json.dumps(tree))[0][0]).removeprefix("SELECT ")


def _ask(query: str, *parameters: str) -> list[tuple[Any, ...]]:
    with _database().cursor() as cursor:
        return cursor.execute(query, parameters).fetchall()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """An empty database that can reach no file, extension or Python variable."""
    switches = ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions")
    database = duckdb.connect(config={**dict.fromkeys(switches, False), "threads": 1})
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true")
    return database
