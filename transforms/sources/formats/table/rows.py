"""Making records of a table's rows, without those that are empty, malformed, or rows of totals or units."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....core.arrays import Array, ordinals, to_numpy, to_row_splits, unnest
from ....core.columns import CELLS, LABEL, RAW
from ...columns import text_cells, wanted_columns
from ...contents import is_number
from ...files.file_ranges import Scanner
from ...names import find_columns, loose
from ...parsed import TOTALS_AND_UNITS, Parsed, is_blank
from ...source import Source
from .header import is_header_row
from .layout import TableLayout
from .sheets import NO_RESULT

_TOTALS = r"(?:grand ?|sub-? ?)?totals?|sum|average|mean|(?:총 ?)?합 *계|[총소누] *계|총 *합|평 *균|계"
_TOTAL = re.compile(rf"[\[(<]?(?:{_TOTALS})[\])>]?(?: ?[:(].*)?", re.IGNORECASE)
_RULE = re.compile(":?-{2,}:?")
"""Below the header of a Markdown table."""
_SUSPECT = f"^ *(?:{_TOTAL.pattern}|{_RULE.pattern}) *$"
_NO_WORD = re.compile(rf"-|{NO_RESULT}|[\d,]+ ?[건개명]")
_LONGEST_NAME = 40
_UNIT = re.compile(r"\([^()]{1,20}\)|\[[^\[\]\d]{1,20}\]|[-%]|(?:단위|units?)\b.*", re.IGNORECASE)


def note_label(header: Sequence[str], scanner: Scanner, source: Source) -> None:
    if (label := wanted_columns(source).get(LABEL)) and not find_columns([*header, *source.folder_columns], label):
        scanner.note_lack_of_label(header)


def take_columns(parsed: Parsed, layout: TableLayout, source: Source) -> Parsed:
    """Replace the rows' cells by the wanted columns."""
    _set_aside_odd_rows(parsed, layout)
    row_splits, cells = unnest(parsed.columns[CELLS])
    for ours, theirs in wanted_columns(source).items():
        for index in find_columns(layout.header, theirs):
            parsed.columns[ours] = cells.take(row_splits[:-1] + index)
    if (text := text_cells(source)[0]) in parsed.columns:  # else the folder has it
        leave_out_totals(parsed, parsed.columns[text])
    del parsed.columns[CELLS]
    return parsed


def _set_aside_odd_rows(parsed: Parsed, layout: TableLayout) -> None:
    """Drop the empty rows, and reject those that have the wrong number of cells or repeat the header."""
    row_splits, cells = unnest(parsed.columns[CELLS])
    widths, filled = np.diff(row_splits), ~is_blank(cells)
    is_empty = np.diff(to_row_splits(filled)[row_splits]) == 0
    overflows = np.diff(to_row_splits(filled & (ordinals(widths) >= len(layout.header)))[row_splits]) > 0
    misfits = (overflows | (widths < layout.width)) & ~is_empty
    repeats = _repeats_header(row_splits, cells, layout)
    bad = misfits | repeats
    raws = parsed.columns[RAW].filter(pa.array(bad)).to_pylist()
    reasons = [
        "repeats the header" if repeat else _misfit(width, raw, layout)
        for width, raw, repeat in zip(widths[bad], raws, repeats[bad], strict=True)
    ]
    parsed.drop(is_empty)
    parsed.reject(bad[~is_empty], reasons)


def _repeats_header(row_splits: Array, cells: pa.StringArray, layout: TableLayout) -> Array:
    """Whether each row repeats the header, as in files joined with `cat`. Never true in a one-column table."""
    repeats, last = np.zeros(len(row_splits) - 1, bool), layout.width - 1
    if last and loose(name := layout.header[last].strip()):
        rows = np.flatnonzero(np.diff(row_splits) > last)
        for row in rows[to_numpy(pc.equal(pc.utf8_trim_whitespace(cells.take(row_splits[rows] + last)), name))]:
            repeats[row] = is_header_row(cells[row_splits[row] : row_splits[row + 1]].to_pylist(), layout.header)
    return repeats


def _misfit(width: int, raw: str, layout: TableLayout) -> str:
    """The reason for rejecting a row that has the wrong number of cells."""
    reason = f"has {width} cell{'s' * (int(width) != 1)} where the table has {len(layout.header)} columns"
    return reason + "; if its cells are quoted set input.quoting: true" * ('"' in raw and not layout.quoting)


def leave_out_totals(parsed: Parsed, texts: pa.StringArray) -> None:
    """Judge the rows that lack a text, those with a text such as `Total`, and the last one."""
    table = parsed.columns[CELLS]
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
    parsed.filter_out(unwanted, TOTALS_AND_UNITS)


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
