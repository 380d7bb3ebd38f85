"""Judging a column by its first values: whether it holds text, or ids, tags and the like."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from enum import StrEnum
from itertools import filterfalse, islice
from statistics import fmean
from typing import Any

_LONGEST_JUDGED = 1000
_NUMBER = re.compile(r"[-+]?[\d.,:/ T-]*\d[%Z]?")  # dates and times too
_ID = re.compile(r"(?=\S*\d)(?:[-\w.:/#@?=&%~+]+)|\w+://\S+", re.ASCII)
_KOREAN_ID = re.compile(r"\S*[-_.]\d[-\w.]*")
_SPAN_TAG = re.compile(r"[BIESLU][-_]\w[-\w]*|\w[-\w]*[-_][BI]|[BI]")
_LICENCE = re.compile(
    r"\bCC[- ]?(BY|0)|[©ⓒ]|licen[cs]e|copyright|rights reserved|public domain|attribution"
    "|저작권|라이선스|공공누리|무단",
    re.IGNORECASE,
)
_OUTSIDE = ("O", "o", "0", "-", "_")
_PART_OF_SPEECH = re.compile(r"[A-Z]{1,6}\$?(?:\+[A-Z]{1,6})*|[^\w\s]+")


class Content(StrEnum):
    """Each value is worded to follow "holds"."""

    TEXT = "text"
    EMPTY = "mostly nothing"
    NUMBERS = "numbers or dates"
    IDS = "ids"
    TAGS = "a tag for each word"
    CLASSES = "classes"
    LABEL_LISTS = "lists of labels"
    OBJECTS = "objects"
    NOTICES = "licence notices"


def judge(values: Sequence[Any]) -> Content:
    """What a column holds, given some of its values as a format or JSON gives them."""
    filled = [each for each in values if each not in (None, [], {}) and each == each and str(each).strip()]
    if 2 * len(filled) < max(len(values), 1):
        return Content.EMPTY
    lists = [each for each in filled if isinstance(each, list)]
    if any(
        isinstance(each, dict | bytes | list)
        for value in filled
        for each in (value if isinstance(value, list) else [value])
    ):
        return Content.OBJECTS
    texts = [_spell(each).strip()[:_LONGEST_JUDGED] for each in filled]
    if are_tags([text.split() for text in texts]):
        return Content.TAGS
    if are_label_lists(texts) or (lists and _are_few([str(each) for value in lists for each in value], len(lists))):
        return Content.LABEL_LISTS
    if _mostly(_NUMBER.fullmatch, texts):
        return Content.LABEL_LISTS if lists else Content.NUMBERS
    if _mostly(is_id, texts):
        return Content.IDS
    if _are_notices(texts):
        return Content.NOTICES
    is_one_word = _mostly(lambda text: len(text.split()) == 1, texts)
    return Content.CLASSES if is_one_word and 3 * len(set(texts)) <= 2 * len(texts) else Content.TEXT


def is_number(text: str) -> bool:
    """Whether a cell is a number, a date or a time."""
    return bool(_NUMBER.fullmatch(text.strip()))


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text) or _KOREAN_ID.fullmatch(text))


def are_tags(rows: Sequence[Sequence[str]]) -> bool:
    """Whether these rows of words are tags: of spans, such as B-LC, LC-B and O, or parts of speech in capitals."""
    words = [word for row in rows for word in row]
    if any(len(word) > 1 and _SPAN_TAG.fullmatch(word) for word in words):
        return _mostly(lambda word: word in _OUTSIDE or _SPAN_TAG.fullmatch(word), words)
    if len(words) < 2 * len(rows) or set(words) == {"0"}:
        return False
    is_capitals = any(map(str.isalpha, words)) and _mostly(_PART_OF_SPEECH.fullmatch, words)
    return is_capitals and 2 * len(set(words)) <= len(words)


def wordiness(values: Sequence[Any]) -> float:
    """The mean number of words that have a letter."""
    return fmean([sum(any(map(str.isalpha, word)) for word in _spell(each or "").split()) for each in values] or [0])


def _spell(value: Any) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def _mostly(test: Callable[[str], object], texts: Sequence[str]) -> bool:
    """Whether nine in ten pass. Stops at the first too many that fail, as prose soon does."""
    return next(islice(filterfalse(test, texts), len(texts) // 10, None), None) is None


def _are_notices(texts: Sequence[str]) -> bool:
    """Whether the texts name a licence and are much alike. An article that ends in such a notice has its own words."""
    if len(texts) < 2 or not _mostly(_LICENCE.search, texts):
        return False
    counts = Counter(word for text in texts for word in set(text.split()))
    return 3 * sum(count for count in counts.values() if 2 * count > len(texts)) >= counts.total()


def _are_few(labels: list[str], records: int) -> bool:
    """Whether these items of lists repeat as labels do. Tokens are more, both in all and in each record."""
    return 4 * len(set(labels)) <= records and len(labels) <= 3 * records


def are_label_lists(texts: Sequence[str]) -> bool:
    """Whether the cells are like `0,6,10`, `['a', 'b']` or `joy|anger`, and no sentences or numbers with commas."""
    rows = [re.split(r"\s*[,;|]\s*", text.strip("[]")) for text in texts]
    parts = [part for row in rows for part in row]
    if not _mostly(lambda part: len(part.split()) <= 2 and len(part) <= 30, parts):
        return False
    if _mostly(lambda text: text.startswith("[") and text.endswith("]"), texts):
        return not all(re.fullmatch(r"\[[^\W\d]+\]", text) for text in texts)  # a word in brackets is a class's name
    if all(re.fullmatch(r"[-+]?\d+(,\d+|(,\d{3})*(\.\d+)?)", text) for text in texts):
        return False
    is_bare = min(map(len, rows)) == 1 or all(" " not in part for part in parts)
    return is_bare and 10 * sum(len(row) > 1 for row in rows) >= len(rows) and _shares_parts(rows)


def _shares_parts(rows: list[list[str]]) -> bool:
    """Whether most parts of the cells that have several also stand in another kind of cell."""
    cells = Counter(part for row in {tuple(row) for row in rows} for part in set(row))
    listed = [part for row in rows if len(row) > 1 for part in row]
    return 2 * sum(cells[part] > 1 for part in listed) >= len(listed)
