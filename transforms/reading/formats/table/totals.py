"""Leaving out a table's rows of totals and of units, which are no records."""

import re

import numpy as np

from ....batches.columns import CELLS, TEXT
from ...contents import is_number
from ...parsed import Parsed, is_blank

_TOTALS = r"(?:grand ?|sub-? ?)?totals?|sum|average|mean|(?:총 ?)?합 *계|[총소누] *계|총 *합|평 *균|계"
_TOTAL = re.compile(rf"[\[(<]?(?:{_TOTALS})[\])>]?(?: ?[:(].*)?", re.IGNORECASE)
_UNIT = re.compile(r"\([^()]{1,20}\)|\[[^\[\]\d]{1,20}\]|[-%]|(?:단위|units?)\b.*", re.IGNORECASE)


def leave_out_totals(parsed: Parsed) -> None:
    """Only a row without a text can be one, or the last row, in which `Total` may stand in the text's place."""
    lacks_text = is_blank(parsed.columns[TEXT.text])
    rows = np.flatnonzero(lacks_text | (np.arange(len(lacks_text)) == len(lacks_text) - 1))
    unwanted = np.zeros(len(lacks_text), bool)
    for row, cells in zip(rows.tolist(), parsed.columns[CELLS].take(rows).to_pylist(), strict=True):
        filled = [cell.strip() for cell in cells if cell.strip()]
        words = [cell for cell in filled if not is_number(cell) and cell != "-"]
        is_total = len(words) == 1 and _TOTAL.fullmatch(words[0]) and (lacks_text[row] or len(filled) > 1)
        unwanted[row] = bool(is_total) or (lacks_text[row] and all(map(_UNIT.fullmatch, filled)))
    parsed.totals_and_units += int(unwanted.sum())
    parsed.drop(unwanted)


def ends_in_totals(rows: bytes) -> bool:
    """Whether the last of these rows could be one of totals."""
    last = rows[-1000:].decode(errors="ignore").strip(" \t\r\n,;|").rpartition("\n")[2]
    return bool(re.search(_TOTALS, last, re.IGNORECASE))
