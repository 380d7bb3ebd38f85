"""Python's regular expressions, spelt for Oniguruma, which the tokenizers library uses.

The two read the same pattern differently, as with `^`, `\\w` and `&&`. So it is parsed, and written anew.
"""

import re
from collections.abc import Iterable
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from ..core.columns import TOKEN_SEPARATOR
from .step import NoNormalizerError, Normalizer

_SEPARATOR = rf"\x{{{ord(TOKEN_SEPARATOR):x}}}"
"""No match of `clean.replace` crosses it."""
_CLASSES = {"DIGIT": r"\p{Nd}", "SPACE": r"\s\x1c-\x1f", "WORD": r"\p{L}\p{N}_"}
_WORD = f"[{_CLASSES['WORD']}]"
_PLACES = {
    "AT_BEGINNING": f"(?<![^{_SEPARATOR}])",
    "AT_BEGINNING_STRING": f"(?<![^{_SEPARATOR}])",
    "AT_END": rf"(?=\n?(?![^{_SEPARATOR}]))",
    "AT_END_STRING": f"(?![^{_SEPARATOR}])",
    "AT_BOUNDARY": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
}
_MOST_REPEATS = 100_000


def replacing(pattern: str, content: str) -> Normalizer:
    """The normalizer that puts `content` in the place of each match. The pattern is Oniguruma's."""
    from tokenizers import Regex  # which most jobs of words never need

    try:
        Regex(pattern)
    except Exception as error:  # the library raises nothing narrower
        raise NoNormalizerError(f"the tokenizers library refuses a pattern ({error})") from None
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def escape(text: str) -> str:
    return "".join(each if each.isalnum() else rf"\x{{{ord(each):x}}}" for each in text)


def translate(pattern: str) -> str:
    """The same expression for Oniguruma. Raises NoNormalizerError unless it is certain to match alike."""
    parsed = _parser.parse(pattern)
    if parsed.state.flags != re.UNICODE:
        raise NoNormalizerError("a pattern sets a flag")
    if not parsed.getwidth()[0]:
        raise NoNormalizerError("a pattern can match nothing")
    return _spell(parsed)


def _spell(items: Iterable[tuple[Any, Any]]) -> str:
    return "".join(_spell_one(operation.name, value) for operation, value in items)


def _spell_one(operation: str, value: Any) -> str:
    match operation, value:
        case "LITERAL", code if chr(code) != TOKEN_SEPARATOR:
            return escape(chr(code))
        case "NOT_LITERAL", code:
            return f"[^{escape(chr(code))}{_SEPARATOR}]"
        case "ANY", _:
            return rf"[^\n{_SEPARATOR}]"
        case "IN", members:
            return f"[[{''.join(_spell_member(kind.name, each) for kind, each in members)}]&&[^{_SEPARATOR}]]"
        case "AT", place if place.name in _PLACES:
            return _PLACES[place.name]
        case "BRANCH", (_, branches):
            return f"(?:{'|'.join(map(_spell, branches))})"
        case "SUBPATTERN", (number, 0, 0, inner):
            return f"({'' if number else '?:'}{_spell(inner)})"
        case "GROUPREF", number:
            return rf"\k<{number}>"
        case "ASSERT" | "ASSERT_NOT", (direction, inner):
            return f"(?{'<' * (direction < 0)}{'=' if operation == 'ASSERT' else '!'}{_spell(inner)})"
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT", (least, most, inner) if inner.getwidth()[0]:
            is_open, is_lazy = most == _parser.MAXREPEAT, operation == "MIN_REPEAT" and least != most
            if (least if is_open else most) <= _MOST_REPEATS:
                repeat = f"(?:{_spell(inner)}){{{least},{'' if is_open else most}}}{'?' * is_lazy}"
                return f"(?>{repeat})" if operation == "POSSESSIVE_REPEAT" else repeat
    raise NoNormalizerError("a pattern uses syntax that the library might read otherwise")


def _spell_member(kind: str, value: Any) -> str:
    if kind == "CATEGORY":
        name = value.name.rpartition("_")[2]
        return f"[{'^' * ('_NOT_' in value.name)}{_CLASSES[name]}]"
    if kind == "RANGE":
        return "-".join(escape(chr(code)) for code in value)
    return "^" if kind == "NEGATE" else escape(chr(value))
