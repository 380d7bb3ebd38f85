"""Sampling a JSON file for `malmoi init`, which must find the records without any settings."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ...format import MAX_DEPTH, SAMPLE_RECORDS, Sample
from ...stream import TextStream
from .cursor import Cursor

_JSON_TOKENS = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")\s*+(:)?|[\[\]{}]')


def sample_json(stream: TextStream, head: str) -> Sample:
    """Read the first records: as JSON Lines if at least half of the lines parse, and otherwise value by value."""
    key = _key_of_records(head)
    lines = [line for line in head.split("\n", SAMPLE_RECORDS)[:SAMPLE_RECORDS] if line.strip()]
    records = [] if key or head.lstrip().startswith("[") else list(_objects(lines))
    if 2 * len(records) < max(len(lines), 1):
        records = [value for value, _ in islice(Cursor(stream).records(key.split(".") if key else []), SAMPLE_RECORDS)]
    return Sample.of_records(records, records=key) if key else Sample.of_records(records)


def _objects(lines: list[str]) -> Iterator[Any]:
    """Parse each line as JSON, and skip those that are not valid."""
    for line in lines:
        with suppress(ValueError, RecursionError):
            yield json.loads(line)


def _key_of_records(head: str) -> str | None:
    """Guess `input.records`: if the text is one object, the dotted path of its array with the most objects."""
    sizes: Counter[str] = Counter()
    path: list[str | None] = []  # the current key of each open object, and None for each open array
    for token in _JSON_TOKENS.finditer(head):
        if token[0] in "]}":
            del path[-1:]
            if not path and head[token.end() :].strip():
                return None
        elif token[0] in "[{":
            if len(path) > MAX_DEPTH:
                break
            if token[0] == "{" and len(path) > 1 and path[-1] is None and all(path[:-1]):
                sizes[".".join(map(str, path[:-1]))] += 1
            path.append("" if token[0] == "{" else None)
        elif token[2] and path:
            path[-1] = next(_objects([token[1]]), "")
    return max(sizes, key=sizes.__getitem__, default=None)
