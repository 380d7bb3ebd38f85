"""Leaving out a table's rows of totals and of units, which are no records."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow.compute as pc

from ....core.arrays import to_numpy
from ....core.columns import CELLS, TEXT
from ...contents import is_number
from ...parsed import Parsed, is_blank
from .sheets import NO_RESULT

_TOTALS = r"(?:grand ?|sub-? ?)?totals?|sum|average|mean|(?:총 ?)?합 *계|[총소누] *계|총 *합|평 *균|계"
_TOTAL = re.compile(rf"[\[(<]?(?:{_TOTALS})[\])>]?(?: ?[:(].*)?", re.IGNORECASE)
_RULE = re.compile(":?-{2,}:?")
"""Below the header of a Markdown table."""
_SUSPECT = f"^ *(?:{_TOTAL.pattern}|{_RULE.pattern}) *$"
_NO_WORD = re.compile(rf"-|{NO_RESULT}|[\d,]+ ?[건개명]")
_LONGEST_NAME = 40
_UNIT = re.compile(r"\([^()]{1,20}\)|\[[^\[\]\d]{1,20}\]|[-%]|(?:단위|units?)\b.*", re.IGNORECASE)


def leave_out_totals(parsed: Parsed) -> None:
    """Judge the rows that lack a text, those with a text such as `Total`, and the last one."""
    texts, table = parsed.columns[TEXT.text], parsed.columns[CELLS]
    lacks_text, is_suspect = is_blank(texts), to_numpy(pc.less(pc.binary_length(texts), _LONGEST_NAME)).copy()
    is_suspect[is_suspect] = to_numpy(pc.match_substring_regex(texts.filter(is_suspect), _SUSPECT, ignore_case=True))
    is_suspect[-1:] = True
    is_suspect |= lacks_text

    @cache
    def numbers_in(column: int) -> set[float]:
        return set(_numbers(pc.unique(pc.list_element(table, column).filter(~is_suspect)).to_pylist()))

    rows, unwanted = np.flatnonzero(is_suspect), np.zeros(len(texts), bool)
    for row, cells in zip(rows.tolist(), table.take(rows).to_pylist(), strict=True):
        filled = [cell.strip() for cell in cells if cell.strip()]
        words = [cell for cell in filled if not (is_number(cell) or _NO_WORD.fullmatch(cell))]
        is_total = len(words) == 1 and bool(_TOTAL.fullmatch(words[0]))
        is_rule = len(filled) > 1 and all(map(_RULE.fullmatch, filled))
        if is_rule or (lacks_text[row] and (is_total or all(map(_UNIT.fullmatch, filled)))):
            unwanted[row] = True
        elif is_total or (lacks_text[row] and len(words) == 1 and _TOTAL.fullmatch(words[0].split()[-1])):
            own = ((number, numbers_in(column)) for column, cell in enumerate(cells) for number in _numbers([cell]))
            is_last = row == len(texts) - 1
            unwanted[row] = NO_RESULT in filled or any(_sums_up(number, others, is_last) for number, others in own)
    parsed.totals_and_units += int(unwanted.sum())
    parsed.drop(unwanted)


def _numbers(cells: list[str]) -> Iterator[float]:
    for cell in cells:
        with suppress(ValueError):
            yield float(cell.replace(",", "").removesuffix("%"))


def _sums_up(number: float, others: set[float], is_last: bool) -> bool:
    """Whether a number is unlike those of its column: any new one in the last row, or else one well above them all."""
    if is_last:
        is_next_id = len(others) > 2 and number - 1 in others and number - 2 in others and number > max(others)
        return bool(others) and number not in others and not is_next_id
    return bool(others) and number > max(others) + 1


def ends_in_totals(rows: bytes) -> bool:
    """Whether the last of these rows could be one of totals."""
    last = rows[-1000:].decode(errors="ignore").strip(" \t\r\n,;|").rpartition("\n")[2]
    return bool(re.search(_TOTALS, last, re.IGNORECASE))
