"""A workbook's values as text, as the sheet shows them.

The libraries give a cell's value and its number format, and leave it to the caller to apply that.
"""

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import Any

_LITERAL = r'"[^"]*"|\\.|[_*].|\[(?![hms]+\])[^]]*\]'
_DATE_PARTS = re.compile(rf"{_LITERAL}|am/pm|y+|m+|d+|h+|s+|a{{3,4}}|.", re.IGNORECASE)
_NUMBER_PARTS = re.compile(rf"{_LITERAL}|.")
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905

LOCAL_DATE_FORMATS = {
    **dict.fromkeys((14, 34, 35, 52, 53, 55, 56), "yyyy-mm-dd"),
    **dict.fromkeys((27, 36, 50, 57), 'yyyy"年" mm"月" dd"日"'),
    **dict.fromkeys((28, 29, 51, 54, 58), "mm-dd"),
    22: "yyyy-mm-dd h:mm",
    30: "mm-dd-yy",
    31: 'yyyy"년" mm"월" dd"일"',
    32: 'h"시" mm"분"',
    33: 'h"시" mm"분" ss"초"',
}
"""The built-in formats that depend on the reader's language, by their number, as Korean Excel has them."""


def show(value: Any, number_format: str) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _show_number(value, number_format)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if "s" in number_format else "")
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date(1900, 1, 1), value)
    elif not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    return _show_time(value, number_format if number_format != "General" else "yyyy-mm-dd hh:mm:ss")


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
    number = _EXACT.quantize(abs(Decimal(general)) * 100 ** ("%" in parts), Decimal(1).scaleb(-len(fraction)))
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


def _show_time(time: datetime.datetime, number_format: str) -> str:
    parts = _DATE_PARTS.findall("".join(_sections(number_format)[0]))
    codes = {index: part.lower() for index, part in enumerate(parts) if part[0].isalpha() and part[0].isascii()}
    letters, is_korean = (
        "".join(code[0] for code in codes.values()),
        "412]" in number_format or "ko-KR" in number_format,
    )
    hour = (time.hour % 12 or 12) if "am/pm" in codes.values() else time.hour
    month, day = _MONTHS[time.month - 1], _DAYS[time.weekday()]
    words = {"mmm": month[:3], "mmmm": month, "ddd": day[:3], "dddd": day, "yy": f"{time.year % 100:02}"}
    words |= {"aaa": "월화수목금토일"[time.weekday()], "aaaa": "월화수목금토일"[time.weekday()] + "요일"}
    words["am/pm"] = (("오전", "오후") if is_korean else ("AM", "PM"))[time.hour >= 12]
    shown = list(map(_literal, parts))
    for place, (index, code) in enumerate(codes.items()):
        is_minute = letters[:place].endswith("h") or letters[place + 1 :].startswith("s")
        numbers = {"y": time.year, "m": time.minute if is_minute else time.month, "d": time.day, "h": hour}
        if code in words:
            shown[index] = words[code]
        elif code[0] in "ymdhs":
            shown[index] = str(numbers.get(code[0], time.second)).zfill(min(len(code), 2))
    return "".join(shown).strip()
