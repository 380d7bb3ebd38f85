"""Applying a source's conditions and templates to parsed records."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import to_numpy
from ...core.columns import FAULT, FIELD, LINE, SPLIT
from ..columns import folder_values, named_columns
from ..parsed import WHERE, Parsed
from ..source import Source
from .parsing import condition_of, is_template, template_of
from .values import from_field

_SHOWN = 40


def apply_fields(parsed: Parsed, source: Source) -> None:
    """Filter the records by `where`, make their templates' texts, and give `_split` to those that a condition takes."""
    for name in source.fields:
        values = parsed.columns.setdefault(FIELD + name, pa.nulls(len(parsed.columns[LINE]), pa.string()))
        parsed.fields_found[name] += len(values) - values.null_count
    if source.where:
        parsed.filter_out(~to_numpy(_evaluate(parsed, source.where, "input.where")), WHERE)
    if (faults := parsed.columns.pop(FAULT, None)) is not None:
        parsed.reject(to_numpy(faults.is_valid()), faults.drop_null())
    for ours, theirs in named_columns(source).items():
        if is_template(theirs):
            parsed.columns[ours], reasons = template_of(theirs).render(_fields(parsed))
            parsed.reject_rows(reasons)
    for split, condition in reversed(source.conditions.items()):  # so that the first that holds decides
        holds = _evaluate(parsed, condition, f"the condition of the split {split}")
        parsed.columns[SPLIT] = pc.if_else(holds, split, parsed.columns.get(SPLIT, pa.scalar(None, pa.string())))


def is_ruled_out(path: str, source: Source) -> bool:
    """Whether a file's partition folders alone show that `where` leaves out all its records."""
    values = folder_values(source.fields, path)
    return bool(source.where and values) and _fails(source.where or "", tuple(values.items()))


@lru_cache(maxsize=1024)
def _fails(where: str, values: tuple[tuple[str, str | None], ...]) -> bool:
    columns = {name: pa.array([value], pa.string()) for name, value in values}
    parts = [part for part in map(condition_of, condition_of(where).conjuncts) if part.fields]
    return any(part.evaluate(columns)[0].as_py() is False for part in parts if columns.keys() >= set(part.fields))


def _fields(parsed: Parsed) -> dict[str, pa.StringArray]:
    return {name.removeprefix(FIELD): column for name, column in parsed.columns.items() if name.startswith(FIELD)}


def _evaluate(parsed: Parsed, text: str, key: str) -> pa.BooleanArray:
    """Whether the condition holds for each record, once those are rejected for which it cannot be evaluated."""
    condition, fields = condition_of(text), _fields(parsed)
    holds = condition.evaluate(fields)

    def reason(row: int) -> str:
        cells = ((name, fields[name][row].as_py()) for name in condition.fields)
        shown = (f"{name} is {from_field(cell)!r}" for name, cell in cells if cell and len(cell) <= _SHOWN)
        return f"has values of the wrong type for {key}: {', '.join(shown) or 'a long text'}"

    parsed.reject_rows({row: reason(row) for row in np.flatnonzero(to_numpy(holds.is_null())).tolist()})
    return holds.drop_null()
