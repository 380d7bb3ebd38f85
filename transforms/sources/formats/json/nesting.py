"""Finding the records in nested JSON, and giving them the fields of the objects around them."""

import json
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...format import MAX_DEPTH
from ...names import loose
from .cursor import Cursor
from .lines import MISSING, NO_FIELD, REJECTED, TOO_DEEP, reach

_HELD_BYTES = 8 << 20


class Record(NamedTuple):
    value: Any
    raw: str
    """As written, and with the fields that it has taken from around it."""
    lacks: tuple[str, ...] = ()


def read_records(cursor: Cursor, path: str | None, fields: Iterable[str] = ()) -> Iterator[Record]:
    """Each record at a dotted path, which may pass through arrays. `fields` are those that the records should have."""
    walk = _Walk(cursor, path.split(".") if path else [], tuple(dict.fromkeys(fields)))
    is_first = True
    while cursor.next_character():
        yield from walk.below(0, is_alone=is_first)
        is_first = False


@dataclass
class _Walk:
    cursor: Cursor
    keys: list[str]
    fields: tuple[str, ...]
    owned: set[str] = field(default_factory=set)
    """The fields that some record has itself. Its siblings must not take those from around them."""
    inherited: set[str] = field(default_factory=set)

    def below(self, level: int, is_alone: bool, arrays: int = 0) -> Iterator[Record]:
        """The records in the next value, to which the first `level` keys have led.

        A fault in a value that `is_alone` is the config's. In one of many it is the data's, and becomes a reject.
        """
        opening, is_last = self.cursor.next_character(), level == len(self.keys)
        if arrays > MAX_DEPTH:
            raise self.cursor.error(f"a value {TOO_DEEP}")
        if opening == "[" and not (is_last and arrays and not self.keys):
            for _ in self.cursor.members("[", "]"):
                yield from self.below(level, False, arrays + 1)
        elif opening == "{" and not is_last:
            yield from self._in_object(level, is_alone)
        elif is_last and (record := self._record(arrays)):
            yield record
        elif not is_last and (raw := self.cursor.value()[1]) != "null":
            yield self._fault(f"{NO_FIELD} {self.keys[level]!r}, as it is no object", raw, is_alone)

    def _record(self, arrays: int) -> Record | None:
        value, raw = self.cursor.value()
        if value is None and self.keys and not arrays:  # null in place of an array
            return None
        if isinstance(value, str) and self.keys and any(loose(name) == loose(self.keys[-1]) for name in self.fields):
            value, raw = {self.keys[-1]: value}, f"{{{json.dumps(self.keys[-1])}: {raw}}}"  # a list of sentences
        if not (self.keys and isinstance(value, dict)):
            return Record(value, raw)
        lacks = [name for name in self.fields if reach(value, name) is MISSING]
        self.owned.update(name for name in self.fields if name not in lacks)
        for name in self.owned & self.inherited:
            raise self.cursor.error(
                f"this record has its own {name!r}, and earlier ones have only that of an object around them; name the "
                "outer field with its level, as in document.id, or give each record its own"
            )
        return Record(value, raw, tuple(name for name in lacks if name not in self.owned))

    def _in_object(self, level: int, is_alone: bool) -> Iterator[Record]:
        """Records that lack a field wait until the object ends: the field may follow, or a sibling with it."""
        around: dict[str, Any] = {}
        names, waiting, count = [], None, 0
        with ExitStack() as stack:
            for key in self.cursor.object_keys():
                names.append(key)
                if loose(key) == loose(self.keys[level]):
                    for record in self.below(level + 1, is_alone):
                        if record.lacks and not waiting:
                            waiting = stack.enter_context(tempfile.SpooledTemporaryFile(_HELD_BYTES))
                        if waiting:
                            pickle.dump(record._replace(value=None), waiting)
                            count += 1
                        else:
                            yield record
                elif any(loose(key) in (loose(name), *map(loose, name.split(".")[:2])) for name in self.fields):
                    around[key] = self.cursor.value()[0]
                else:
                    self.cursor.skip()
            if waiting:
                waiting.seek(0)
                yield from (self._filled(pickle.load(waiting), around, level) for _ in range(count))
        if loose(self.keys[level]) not in map(loose, names):
            reason = (
                f"{NO_FIELD} {self.keys[level]!r}, which input.records names; the object has {', '.join(names[:20])}"
            )
            yield self._fault(reason, json.dumps(around, ensure_ascii=False), is_alone)

    def _filled(self, record: Record, around: dict[str, Any], level: int) -> Record:
        """The record with those fields that it lacks and this object has. `document.id` means the id of a document."""
        if not (record.lacks and around):
            return record
        named = {self.keys[level - 1]: around} if level else {}
        found = {name: reach(named | around, name) for name in record.lacks if name not in self.owned}
        if not (taken := {name: value for name, value in found.items() if value is not MISSING}):
            return record
        self.inherited.update(taken)
        own = record.raw[1:].lstrip()
        raw = json.dumps(taken, ensure_ascii=False)[:-1] + ("" if own == "}" else ", ") + own
        return Record(record.value, raw, tuple(name for name in record.lacks if name not in taken))

    def _fault(self, reason: str, raw: str, is_alone: bool) -> Record:
        if is_alone:
            raise self.cursor.error(f"the value here {reason}")
        return Record(None, json.dumps({REJECTED: [reason, raw[:1000]]}))
