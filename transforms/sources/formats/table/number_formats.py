"""A workbook's values as text.

The libraries give a cell's value and its number format, and leave it to the caller to apply that.
"""

import datetime
import re
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any

_LITERAL = r'"[^"]*"|\\.|[_*].|\[(?![hms]+\])[^]]*\]'
_NUMBER_PARTS = re.compile(rf"{_LITERAL}|.")
_EXACT = Context(prec=400)


def spell(value: Any, number_format: str = "General") -> str:
    """A date or time in ISO 8601, and a number in its format, such as `00123` or `15%`, unless that would round it."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _show_number(value, number_format)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value).removesuffix(" 00:00:00")


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[list[str]]:
    """The parts of the format for positive numbers, and of any for negative ones and zero."""
    sections: list[list[str]] = [[]]
    for part in _NUMBER_PARTS.findall(number_format):
        if part == ";":
            sections.append([])
        else:
            sections[-1].append(part)
    return sections


def _show_number(value: float, number_format: str) -> str:
    """Fractions, exponents and formats with conditions are shown as General is: the whole value."""
    general, sections = str(value) if isinstance(value, int) else f"{value:.15g}".upper(), _sections(number_format)
    section = min(len(sections) - 1, 1) if value < 0 else 2 if value == 0 and len(sections) > 2 else 0
    parts = sections[section]
    places = [index for index, part in enumerate(parts) if part in ("0", "#")]
    if not places or {"/", "E", "e"} & set(parts) or re.search(r"\[[<>=]", number_format) or "N" in general:
        return general
    point = parts.index(".") if "." in parts else places[-1] + 1
    start = min(places[0], point)
    whole, fraction = parts[start:point], parts[point + 1 : places[-1] + 1]
    exact = abs(Decimal(general)) * 100 ** ("%" in parts)
    if (number := _EXACT.quantize(exact, Decimal(1).scaleb(-len(fraction)))) != exact:
        return general
    digits, _, decimals = f"{number:f}".partition(".")
    digits = digits.lstrip("0").zfill(whole.count("0"))
    digits = f"{int(digits):,}" if "," in whole and digits else _fill(whole, digits)
    decimals = decimals.rstrip("0").ljust(fraction.count("0"), "0")
    before, after = ("".join(map(_literal, each)) for each in (parts[:start], parts[places[-1] + 1 :]))
    sign = "-" if value < 0 and not section and number else ""
    return f"{sign}{before}{digits}{'.' * bool(fraction)}{decimals}{after}".strip()


def _fill(pattern: list[str], digits: str) -> str:
    """Put digits into a pattern such as 000-0000, from the right."""
    rest, shown = list(digits), []
    for part in reversed(pattern):
        shown.append((rest.pop() if rest else "") if part in ("0", "#", "?") else _literal(part).strip(","))
    return "".join(rest + shown[::-1])


def _literal(part: str) -> str:
    if part.startswith("["):  # a colour, or a currency as in [$₩-412]
        return part[2:-1].partition("-")[0] if part.startswith("[$") else ""
    return (
        part[1:-1] if part.startswith('"') else part[1:] if part.startswith("\\") else "" if part[0] in "_*" else part
    )
