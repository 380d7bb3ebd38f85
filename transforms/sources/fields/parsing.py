"""Parsing conditions and templates. Their libraries are imported only for a config that has one."""

from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

if TYPE_CHECKING:
    from .conditions import Condition
    from .templates import TextTemplate


def is_template(name: str) -> bool:
    return "{{" in name or "{%" in name


def template_of(text: str) -> "TextTemplate":
    from .templates import parse_template

    return parse_template(text)


def condition_of(text: str) -> "Condition":
    from .conditions import parse_condition

    return parse_condition(text)


def _check_condition(text: str) -> str:
    if not condition_of(text).fields:
        raise ValueError("the condition names no column; write a column bare or in double quotes, and a text in single")
    return text


SqlCondition = Annotated[str, AfterValidator(_check_condition)]
