"""What all settings models share."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Marker = TypeVar("Marker")

Sections = Mapping[str, Mapping[str, Any]]
"""Some settings of a config, by section: `{"sequence": {"stride": 8}}`."""


@dataclass(frozen=True)
class IsPath:
    """Marks a setting that may hold a path, which then resolves against its config file.

    `unless(value, folder)` tells the values that are names rather than paths, given the config file's folder.
    """

    unless: Callable[[str, str], bool] = lambda value, folder: False


@dataclass(frozen=True)
class IsFunction:
    """Marks a setting that names functions. The file of a `file.py:name` resolves against the config file."""


@dataclass(frozen=True)
class IsVerbatim:
    """Marks a setting whose value `--set` takes as typed, since YAML would misread `|` or `[PAD]`."""


def one_of(names: Iterable[str]) -> AfterValidator:
    """Marks a setting whose value must name an entry of a registry."""

    def check(name: str | None) -> str | None:
        if name is not None and name not in names:
            *others, last = map(repr, names)
            raise ValueError(f"should be {', '.join(others)} or {last}")
        return name

    return AfterValidator(check)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _check_regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
"""A list of strings. A single string is taken as a list of one."""

Integer = Annotated[int, BeforeValidator(_refuse_boolean)]
Regex = Annotated[str, Field(min_length=1), AfterValidator(_check_regex)]


class Settings(BaseModel):
    """Frozen settings that refuse an unknown key, naming the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if given is None:  # a YAML section with every line commented out
            return {}
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                nearest = get_close_matches(str(key).lower(), list(cls.model_fields), n=1)
                hint = f"did you mean {nearest[0]}?" if nearest else f"known: {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown setting {key}; {hint}")
        return given

    @classmethod
    def marked(cls, kind: type[Marker]) -> dict[str, Marker]:
        """The keys that are annotated with a marker of this kind, such as `IsPath`, each with its marker."""
        fields = cls.model_fields.items()
        return {key: marker for key, field in fields for marker in field.metadata if isinstance(marker, kind)}

    def changed(self, keys: Iterable[str]) -> list[str]:
        """Those of `keys` that differ from their defaults."""
        return [key for key in keys if getattr(self, key) != type(self).model_fields[key].default]

    def is_given(self, key: str) -> bool:
        """Whether the key was set, even if to its default."""
        return key in self.model_fields_set

    def updated(self, **changes: Any) -> Self:
        """A validated copy with some new values."""
        return self.model_validate({key: getattr(self, key) for key in self.model_fields_set} | changes)

    def without(self, keys: Iterable[str]) -> Self:
        """A validated copy with these keys back at their defaults."""
        return self.model_validate({key: getattr(self, key) for key in self.model_fields_set.difference(keys)})


def as_bases(models: Iterable[type[Settings]]) -> list[type[Settings]]:
    """The base classes that give a section all keys of these models, in order.

    Each entry of a registry declares its own keys in a model, and the config's section inherits from them all.
    """
    distinct = list(dict.fromkeys(models))
    return [model for model in reversed(distinct) if sum(issubclass(other, model) for other in distinct) == 1]
