"""What all settings models share."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
"""A list of strings, of which one may stand alone."""

Integer = Annotated[int, BeforeValidator(_not_boolean)]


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
                cure = f"did you mean {nearest[0]}?" if nearest else f"known: {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown setting {key}; {cure}")
        return given

    def changed(self, keys: Iterable[str]) -> list[str]:
        """Those of `keys` that differ from their defaults."""
        return [key for key in keys if getattr(self, key) != type(self).model_fields[key].default]
