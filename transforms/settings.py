"""What all settings models share, and the registries of those that are parts of the job."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from importlib import import_module
from typing import Annotated, Any, Self, TypeVar, cast

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, create_model, model_validator
from pydantic.fields import FieldInfo

CODE_FOLDER = "code"
"""Where a version holds the code of the user's functions."""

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


@dataclass(frozen=True)
class IsDerived:
    """Marks a part's field that is no key of the config."""


def one_of(names: Iterable[str]) -> AfterValidator:
    """Marks a setting whose value must be one of these names."""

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
    def section_fields(cls) -> dict[str, FieldInfo]:
        """The keys that a config may set."""
        return {key: field for key, field in cls.model_fields.items() if IsDerived() not in field.metadata}

    @classmethod
    def marked(cls, kind: type[Marker]) -> dict[str, Marker]:
        """The keys that are annotated with a marker of this kind, such as `IsPath`, each with its marker."""
        fields = cls.section_fields().items()
        return {key: marker for key, field in fields for marker in field.metadata if isinstance(marker, kind)}

    def changed(self, keys: Iterable[str]) -> list[str]:
        """Those of `keys` that it has, and that differ from their defaults."""
        fields = type(self).model_fields
        return [key for key in keys if key in fields and getattr(self, key) != fields[key].default]

    def is_given(self, key: str) -> bool:
        """Whether the key was set, even if to its default."""
        return key in self.model_fields_set

    def updated(self, **changes: Any) -> Self:
        """A validated copy with some new values."""
        return self.model_validate({key: getattr(self, key) for key in self.model_fields_set} | changes)

    def without(self, keys: Iterable[str]) -> Self:
        """A validated copy with these keys back at their defaults."""
        return self.model_validate({key: getattr(self, key) for key in self.model_fields_set.difference(keys)})


class Part(Settings):
    """A member of a registry, such as a task or a cleaning step. Its fields are its keys of the config."""

    name: Annotated[str, IsDerived()] = ""
    """The name under which its registry lists it."""


S = TypeVar("S", bound=Settings)


class Registry(Mapping[str, type[S]]):
    """Classes by name, each given as `module:Class` below a package.

    A class is imported on first use, so that serving a version loads only the parts that built it.
    """

    def __init__(self, package: str | None, /, **places: str) -> None:
        self._package, self._places = package, places

    def __getitem__(self, name: str) -> type[S]:
        module, _, attribute = self._places[name].partition(":")
        return cast(type[S], getattr(import_module(f"{self._package}.{module}"), attribute))

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def build(self, name: str, section: Settings, **derived: Any) -> S:
        """Make a member from its keys of a section."""
        keys = {key: getattr(section, key) for key in self[name].section_fields()}
        return self[name].model_validate({"name": name, **keys, **derived})

    def section_fields(self) -> dict[str, FieldInfo]:
        """The keys of all members. Several may share a key."""
        return {key: field for member in self.values() for key, field in member.section_fields().items()}

    def union(self) -> BeforeValidator:
        """Marks a field that holds any member, told apart by `name`. pydantic's own union would import them all."""
        return BeforeValidator(lambda each: self[each["name"]].model_validate(each) if type(each) is dict else each)


def flat_section(*registries: Registry[Any]) -> type[Settings]:
    """A model with the keys of all these registries' members side by side, as users write them."""
    fields: dict[str, Any] = {
        key: (
            Annotated[field.annotation, *field.metadata, Field(description=field.description)],
            field.get_default(call_default_factory=True),
        )
        for registry in registries
        for key, field in registry.section_fields().items()
    }
    return create_model("Section", __base__=Settings, **fields)
