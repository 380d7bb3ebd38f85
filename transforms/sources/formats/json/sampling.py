"""Sampling a JSON file for `malmoi init`, which must find the records without any settings."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...contents import Content, judge
from ...format import MAX_DEPTH, SAMPLE_RECORDS, Sample

_JSON_TOKENS = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{},]')
_DECODER = json.JSONDecoder(strict=False)
_MOST_PLACES = 200

Path = tuple[str, ...]


def sample_json(head: str) -> Sample:
    """Sample the outermost objects that hold a fair share of the prose. The other places are the alternatives."""
    places: dict[Path, list[Any]] = defaultdict(list)
    for value in _values(head):
        _collect(value, (), places)
    samples = {path: _sample_at(path, places) for path in sorted(places, key=len)}
    if not samples:
        return Sample.of_records([])
    prose = {path: _prose(sample) * max(1, len(places[path]) / SAMPLE_RECORDS) for path, sample in samples.items()}
    if most := max(prose.values()):
        best = next(
            path for path in samples if 3 * prose[path] >= most and (len(places[path]) > 1 or prose[path] == most)
        )
    else:
        best = max(samples, key=lambda path: len(places[path]))
    samples[best].alternatives = [sample for path, sample in samples.items() if path != best]
    return samples[best]


def _values(head: str) -> list[Any]:
    """The values at the top of the text: of its lines if at least half of those parse, else of the text as a whole."""
    lines = [line for line in head.split("\n", SAMPLE_RECORDS)[:SAMPLE_RECORDS] if line.strip()]
    values = [value for line in lines for value in _parsed(line) if isinstance(value, dict)]
    if head.lstrip().startswith("[") or 2 * len(values) < len(lines) or not values:
        return [value for text in _whole_values(head) for value in _parsed(text)]
    return values


def _parsed(text: str) -> Iterator[Any]:
    with suppress(ValueError, RecursionError):
        yield _DECODER.decode(text.strip().lstrip("\ufeff"))


def _whole_values(head: str) -> Iterator[str]:
    """Each top value's text. The last may be cut off, and is then closed after its last whole member."""
    closing: list[str] = []
    start, end, needed = 0, 0, ""
    for token in _JSON_TOKENS.finditer(head):
        if token[0] in "[{":
            closing.append("]" if token[0] == "[" else "}")
        elif token[0] == "," and len(closing) <= MAX_DEPTH:
            end, needed = token.start(), "".join(reversed(closing))
        elif token[0] in "]}":
            del closing[-1:]
            if not closing:
                yield head[start : token.end()]
                start = token.end()
    if closing:
        yield head[start:end] + needed


def _collect(value: Any, path: Path, places: dict[Path, list[Any]], is_record: bool = True) -> None:
    """Note, under its path, each object that stands at the top or in an array."""
    if len(path) > MAX_DEPTH:
        return
    if isinstance(value, list):
        pending = value[::-1]
        while pending:
            item = pending.pop()
            pending += item[::-1] if isinstance(item, list) else []
            if isinstance(item, dict):
                _collect(item, path, places)
    elif isinstance(value, dict):
        if is_record and (path in places or len(places) < _MOST_PLACES):
            places[path].append(value)
        for key, inner in value.items():
            if key and "." not in key:
                _collect(inner, (*path, key), places, is_record=False)


def _sample_at(path: Path, places: dict[Path, list[Any]]) -> Sample:
    sample = Sample.of_records(places[path][:SAMPLE_RECORDS], **({"records": ".".join(path)} if path else {}))
    for length in reversed(range(len(path))):
        outer = Sample.of_records(places.get(path[:length], [])[:1]).columns or {}
        sample.around += [name for name, [value] in outer.items() if not isinstance(value, list)]
    sample.around = [name for name in dict.fromkeys(sample.around) if name not in (sample.columns or {})]
    return sample


def _prose(sample: Sample) -> int:
    """How many characters of several words the sample's fullest column of text has."""
    sizes = [
        sum(
            len(text)
            for text in (" ".join(map(str, each)) if isinstance(each, list) else str(each) for each in values)
            if " " in text
        )
        for values in (sample.columns or {}).values()
        if judge(values) == Content.TEXT
    ]
    return max(sizes, default=0)
