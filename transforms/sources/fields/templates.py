"""Jinja templates that make a text of a record's fields. The fields are values, and never source."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jinja2
import pyarrow as pa
from jinja2.meta import find_undeclared_variables
from jinja2.sandbox import ImmutableSandboxedEnvironment

from .values import as_text, from_field


class _Missing(jinja2.ChainableUndefined):
    """A field that the record lacks. A template may ask for it, but not write it."""

    __slots__ = ()

    def __str__(self) -> str:
        raise ValueError(self._undefined_hint or f"it has no field {self._undefined_name!r}")


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """In `post.items`, a key goes before the method of that name."""
        return self.getitem(obj, attribute) if type(obj) is dict else super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        return _NULL if (value := super().getitem(obj, argument)) is None else value


def _to_number(convert: Callable[..., Any], value: Any, default: Any = None) -> Any:
    """Jinja's own `int` and `float` give 0 for whatever is no number."""
    if isinstance(value, jinja2.Undefined) or value == "":
        return convert(0) if default is None else default
    if (number := convert(value, default)) is None:
        raise ValueError(f"{str(value)[:40]!r} is no number")
    return number


def _written(value: Any) -> Any:
    if isinstance(value, jinja2.Undefined):
        return str(value)
    if callable(value):
        raise ValueError("it would write a method, and no field")
    return as_text(value) or ""


_NULL = jinja2.ChainableUndefined()
_SANDBOX = _Sandbox(undefined=_Missing, finalize=_written, keep_trailing_newline=True)
_SANDBOX.filters["tojson"] = lambda value: as_text([None if value is _NULL else value])[1:-1]  # type: ignore[index]
_SANDBOX.filters |= {name: partial(_to_number, _SANDBOX.filters[name]) for name in ("int", "float")}
_SANDBOX.tests["none"] = lambda value: value is None or value is _NULL
del _SANDBOX.filters["random"], _SANDBOX.globals["lipsum"]  # a run must repeat


@dataclass(frozen=True)
class TextTemplate:
    compiled: jinja2.Template
    fields: tuple[str, ...]

    def render(self, values: Mapping[str, pa.StringArray]) -> tuple[pa.StringArray, dict[int, str]]:
        """Each record's text, given a column for each field; and the records that have none, each with the reason."""
        texts, reasons = [], {}
        for row, cells in enumerate(zip(*(values[name].to_pylist() for name in self.fields), strict=True)):
            record = {name: from_field(cell) for name, cell in zip(self.fields, cells, strict=True) if cell is not None}
            try:
                texts.append(
                    self.compiled.render({key: _NULL if each is None else each for key, each in record.items()})
                )
            except Exception as error:  # a filter may raise anything
                reasons[row] = f"does not fit the template: {error}"
                texts.append("")
        return pa.array(texts, pa.string()), reasons


@lru_cache(maxsize=64)
def parse_template(source: str) -> TextTemplate:
    """Raises ValueError if it is no template of a record."""
    try:
        fields = tuple(sorted(find_undeclared_variables(_SANDBOX.parse(source))))
        compiled = _SANDBOX.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"the template {source!r} is not valid Jinja: {error.message}") from None
    if not fields:
        raise ValueError(f"the template {source!r} names no field, so all records would have the same text")
    return TextTemplate(compiled, fields)
