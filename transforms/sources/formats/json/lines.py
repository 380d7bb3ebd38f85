"""Parsing JSON Lines."""

import json
import re
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ....core.columns import FAULT, FIELD, KEPT, LABEL, LINE, RAW, SPLIT_KEY, TEXT, TOKEN_SEPARATOR
from ...columns import list_flags, wanted_columns
from ...fields.values import as_text, to_field
from ...files.file_ranges import FileRange
from ...format import MAX_DEPTH
from ...kept import json_columns
from ...names import find_columns, respelt_label
from ...parsed import Parsed, split_lines
from ...source import Source

NO_FIELD = "has no field"
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
MISSING: Any = object()
REJECTED = "\0rejected"
"""The only key of a line that stands for a record which the scan has rejected. It holds the reason and the text."""

_BRACKETS_AND_STRINGS = re.compile(r'[\[\]{}]|"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_DECODER = json.JSONDecoder(strict=False)
_respelt_label = lru_cache(maxsize=64)(respelt_label)
_SPELLING_DECODER = json.JSONDecoder(strict=False, parse_float=str, parse_int=str, parse_constant=lambda _: None)


def parse_lines(data: bytes, file_range: FileRange, source: Source) -> Parsed:
    wanted, task = wanted_columns(source), source.task
    flags = {name: flag for name, flag in list_flags(source).items() if name in wanted}
    takes_lists = task.labels_words or source.task.has_several_labels
    optional_parts = [name for ours, name in wanted.items() if ours != TEXT.text and name in task.optional_parts]
    fields = {ours: wanted.pop(ours) for ours in list(wanted) if ours.startswith(FIELD)}
    optional, in_folders = task.optional_cells, source.folder_columns

    @lru_cache(maxsize=64)
    def sought_in(keys: tuple[str, ...]) -> dict[str, str]:
        """What is wanted of a record with these keys. Looking for the optional fields takes longer than parsing."""
        return {ours: theirs for ours, theirs in wanted.items() if ours not in optional or _may_reach(keys, theirs)}

    parsed, rows, is_lone_record = Parsed(), [], b"\n" not in data.strip()
    for line, text in enumerate(data.decode().split("\n")):
        if raw := text.strip():
            found = {}
            try:
                record = _load(raw)
                if raw.startswith('{"\\u0000') and list(record) == [REJECTED]:
                    reason, raw = map(str, record[REJECTED])
                    raise ValueError(reason)
                if is_lone_record and _holds_columns(record):
                    raise ValueError("holds a whole table, column by column; save it with a record for each row")
                for ours, theirs in fields.items():
                    found[ours] = None if (value := reach(record, theirs)) is MISSING else to_field(value)
                for name in optional_parts:
                    if reach(record, name) is MISSING:
                        record[name] = ""
                row = _read_fields(record, raw, sought_in(tuple(record)), flags, takes_lists, in_folders)
                rows.append({LINE: line, **found, **row, **task.read_record(record, row)})
            except ValueError as error:
                if found:  # `where` may yet leave it out
                    rows.append({LINE: line, FAULT: str(error), **found})
                else:
                    parsed.add_reject(line, str(error), raw)

    lines = pa.array([row[LINE] for row in rows], pa.int64())
    parsed.columns |= {LINE: lines, RAW: pc.utf8_trim_whitespace(split_lines(data).take(lines))}
    types = dict.fromkeys([*wanted, *fields, *[FAULT] * bool(fields)], pa.string())
    types |= dict.fromkeys(flags.values(), pa.bool_()) | dict(task.record_columns)
    for name, kind in types.items():
        values = [row.get(name) for row in rows]
        parsed.columns |= json_columns(name, values) if name.startswith(KEPT) else {name: pa.array(values, kind)}
    return parsed


def _holds_columns(record: dict[str, Any]) -> bool:
    """Whether an object is like what pandas' `to_json` or a `to_dict` gives: texts and others, as many of each."""
    values = [list(each.values()) if isinstance(each, dict) and "0" in each else each for each in record.values()]
    if len(values) < 2 or not all(isinstance(each, list) and len(each) == len(values[0]) > 1 for each in values):
        return False
    return any(2 * sum(isinstance(item, str) and " " in item.strip() for item in each) > len(each) for each in values)


def reach(value: Any, path: str) -> Any:
    """The value at a dotted path. A key that has dots in it, or another case, is found too."""
    if isinstance(value, dict) and path in value:
        return value[path]
    step, _, rest = path.partition(".")
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        inner = value[int(step)]
    elif isinstance(value, dict) and (key := _find_key(tuple(value), step)) is not None:
        inner = value[key]
    else:
        return MISSING
    return reach(inner, rest) if rest else inner


def _may_reach(keys: tuple[str, ...], path: str) -> bool:
    return path in keys or _find_key(keys, path.partition(".")[0]) is not None


@lru_cache(maxsize=64)  # records mostly have the same keys
def _find_key(keys: tuple[str, ...], name: str) -> str | None:
    return keys[found[0]] if len(found := find_columns(keys, name)) == 1 else None


def _read_fields(
    record: dict[str, Any],
    raw: str,
    wanted: dict[str, str],
    flags: dict[str, str],
    takes_lists: bool,
    in_folders: tuple[str, ...],
) -> dict[str, Any]:
    """The wanted values of one record. `flags` names the column that tells, for each text, whether it was a list."""
    row: dict[str, Any] = {}
    for ours, theirs in wanted.items():
        value = reach(record, theirs)
        if value is MISSING and theirs in in_folders:
            continue
        if ours in flags:
            if value is MISSING:
                raise ValueError(_lacking(record, theirs))
            row[flags[ours]] = isinstance(value, list)
            row[ours] = value if isinstance(value, str) else _join_strings(value) or _spell(raw, theirs)
        elif value is MISSING and ours == TEXT.text:
            raise ValueError(_lacking(record, theirs))
        elif value is MISSING and ours == SPLIT_KEY:
            raise ValueError(f"{NO_FIELD} {theirs!r}, which input.split_by names")
        elif value is MISSING and ours == LABEL and (other := _respelt_label(tuple(record), theirs)):
            raise ValueError(f"has {other!r} where the label is {theirs!r}; give it one name in all files")
        elif ours == LABEL and isinstance(value, list | dict) and not takes_lists:
            raise ValueError(f"its label {theirs!r} is not a single value; for several, set input.label_type: multi")
        elif ours == LABEL and TOKEN_SEPARATOR in (joined := _join_strings(value)):  # quicker to read back than JSON
            row[ours] = joined
        elif value is not MISSING and value == value:  # NaN is how pandas writes a missing value
            row[ours] = value if ours.startswith(KEPT) else as_text(value)
    return row


def _lacking(record: dict[str, Any], field: str) -> str:
    reason = f"{NO_FIELD} {field!r}; it has {', '.join(map(repr, list(record)[:20]))}"
    if path := _path_to(record, field):
        return f"{reason}. To read the items of {path[-1]!r} as records, end input.records with {'.'.join(path)!r}"
    return reason


def _path_to(value: Any, field: str) -> list[str] | None:
    """The keys that lead, through arrays too, to the nearest objects that have the field."""
    level: list[tuple[list[str], Any]] = [([], value)]
    while level:
        below = []
        for path, each in level:
            while isinstance(each, list) and each:
                each = each[0]
            if isinstance(each, dict):
                if reach(each, field) is not MISSING:
                    return path
                below += [([*path, key], inner) for key, inner in each.items()]
        level = below
    return None


def _load(raw: str) -> dict[str, Any]:
    if raw.count("[") + raw.count("{") > MAX_DEPTH and _is_too_deep(raw):
        raise ValueError(TOO_DEEP)
    try:
        record = _DECODER.decode(raw)
        if _SURROGATE_ESCAPE.search(raw):
            json.dumps(record, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}") from None
    except UnicodeEncodeError:
        raise ValueError("holds half of a surrogate pair, which is not text") from None
    if not isinstance(record, dict):
        raise ValueError("is not a JSON object")
    return record


def _is_too_deep(raw: str) -> bool:
    depth = 0
    for match in _BRACKETS_AND_STRINGS.finditer(raw):
        depth += (match[0] in "[{") - (match[0] in "]}")
        if depth > MAX_DEPTH:
            return True
    return False


def _join_strings(value: Any) -> str:
    """A list of strings with `TOKEN_SEPARATOR` between them; for any other value, nothing."""
    try:
        return TOKEN_SEPARATOR.join(value) if type(value) is list else ""
    except TypeError:
        return ""


def _spell(raw: str, path: str) -> str:
    """The text of a field that holds no string: a number as it was written, or a list as its tokens."""
    value = reach(_SPELLING_DECODER.decode(raw), path)
    parts = value if isinstance(value, list) else [value]
    if any(isinstance(part, list | dict) for part in parts):
        raise ValueError(f"its field {path!r} is neither text nor a list of tokens")
    return TOKEN_SEPARATOR.join(as_text(part) or "" for part in parts)
