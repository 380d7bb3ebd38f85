"""Reading JSON that is not one record a line, a value at a time, and finding the records that are nested in it."""

import codecs
import json
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ....errors import UserError
from ...files.stream import MAX_RECORD_BYTES, TextStream, record_too_large
from ...format import MAX_DEPTH
from ...names import loose
from .lines import MISSING, NO_FIELD, REJECTED, TOO_DEEP, reach

_SPACE = re.compile(r"[\s\ufeff]*")  # files that were joined keep their byte order marks
_DECODER = json.JSONDecoder(strict=False)
_HELD_BYTES = 8 << 20


class Cursor:
    """Walks the outer levels of a JSON text, and leaves each value to the json module."""

    def __init__(self, stream: TextStream) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._text, self._position, self._first_line = "", 0, 1

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Step through an array or object. Yields before each member, which the caller must then read."""
        self._expect(opening)
        while self.next_character() != closing:
            yield
            if self.next_character() != closing:
                self._expect(",")
        self._expect(closing)

    def object_keys(self) -> Iterator[str]:
        """Step through an object. Yields each key, whose value the caller must then read."""
        for _ in self.members("{", "}"):
            key = str(self.value()[0])
            self._expect(":")
            yield key

    def skip(self, depth: int = 0) -> None:
        """Pass over the next value, however large it is."""
        opening = self.next_character()
        if opening not in ("[", "{") or depth > MAX_DEPTH:
            self.value()
            return
        try:
            self._position = _DECODER.raw_decode(self._text, self._position)[1]
        except (ValueError, RecursionError):  # it goes on past the buffer, or the walk will find the fault
            for _ in self.object_keys() if opening == "{" else self.members("[", "]"):
                self.skip(depth + 1)

    def value(self) -> tuple[Any, str]:
        """Read the next value, and return it both parsed and as written."""
        self.next_character()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
                if end + 32 < len(self._text) or not self._read_more():  # a number may go on in the next block
                    raw, self._position = self._text[self._position : end], end
                    return value, raw
            except json.JSONDecodeError as error:
                is_cut_off = error.msg.startswith("Unterminated") or error.pos + 32 > len(self._text)
                if not (is_cut_off and self._read_more()):
                    self._position = error.pos
                    raise self.error(f"not valid JSON ({error.msg.removesuffix(' at')}); mend the file") from None
            except RecursionError:
                raise self.error(f"a value {TOO_DEEP}") from None
            except ValueError as error:
                raise self.error(str(error)) from None

    def _expect(self, character: str) -> None:
        if (found := self.next_character()) != character:
            seen = repr(found) if found else "the end of the file"
            raise self.error(f"expected {character!r} but found {seen}; the file is cut off or not valid JSON")
        self._position += 1

    def next_character(self) -> str:
        """Skip white space, and return the next character without consuming it; "" at the end of the file."""
        while (space := _SPACE.match(self._text, self._position)) and space.end() == len(self._text):
            self._position = space.end()
            if not self._read_more():
                return ""
        self._position = space.end() if space else self._position
        return self._text[self._position]

    def _read_more(self) -> bool:
        """Drop the consumed text from the buffer and add the next block. Returns False at the end of the file."""
        held = len(self._text[self._position :].encode())
        if held > MAX_RECORD_BYTES:
            raise record_too_large(self._stream.file, self._line())
        block = self._stream.take(max(1 << 20, min(held, MAX_RECORD_BYTES + 1 - held)))
        if block:
            self._first_line = self._line()
            self._text, self._position = self._text[self._position :] + self._decoder.decode(block), 0
        return bool(block)

    def _line(self) -> int:
        return self._first_line + self._text.count("\n", 0, self._position)

    def error(self, message: str) -> UserError:
        return UserError(f"{self._stream.file.path}, line {self._line()}: {message}")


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
