"""Filling in `{date}`, `{date-7d}`, `{date:%Y/%m}` and ranges such as `{date-6d..date}`."""

import re
from datetime import date, timedelta
from functools import partial

from malmoi.transforms.errors import UserError

_DAY = r"date(?: *([-+] *\d+)d)?"
_DATE = re.compile(rf"\{{{_DAY}(?P<range> *\.\. *{_DAY})?(?::(?P<format>[^{{}}]*))?\}}")
_LIKE_A_DATE = re.compile(r"\{date *[-+.][^{}]*\}")
_MOST_DAYS = 3660


def has_one_day(text: str) -> bool:
    """Whether the text has a date, and no range."""
    found = list(_DATE.finditer(text))
    return bool(found) and not any(each["range"] for each in found)


def with_date(text: str, day: date) -> str:
    """The text with its dates filled in."""
    if found := next((each for each in _DATE.finditer(text) if each["range"]), None):
        raise UserError(f"{found[0]}: a range works only in the input's paths; elsewhere name its two ends")
    return with_dates(text, day)[0]


def with_dates(path: str, day: date) -> list[str]:
    """The path with its dates filled in: one for each day of any range, which may stand in it several times."""
    if wrong := _LIKE_A_DATE.search(_DATE.sub("", path)):
        raise UserError(f"{wrong[0]} is no date; write it like {{date}}, {{date-7d}} or {{date-6d..date}}")
    ranges = {(_days(each[1]), _days(each[3])) for each in _DATE.finditer(path) if each["range"]}
    first, last = min(ranges, default=(0, 0))
    if len(ranges) > 1 or first > last:
        raise UserError(f"{path}: a path can have one range of dates, with the earlier day first")

    def fill(match: re.Match[str], in_range: int) -> str:
        days = timedelta(in_range if match["range"] else _days(match[1]))
        return (day + days).strftime(match["format"] or "%Y-%m-%d")

    return list(dict.fromkeys(_DATE.sub(partial(fill, in_range=each), path) for each in range(first, last + 1)))


def _days(offset: str | None) -> int:
    if abs(days := int((offset or "0").replace(" ", ""))) > _MOST_DAYS:
        raise UserError(f"a date can be at most {_MOST_DAYS:,} days from the run's, and not {abs(days):,}")
    return days
