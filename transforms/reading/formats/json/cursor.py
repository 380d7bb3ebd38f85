"""Reading JSON that is not one record a line, a value at a time: an array, or objects one after another."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from ....errors import UserError
from ...names import loose
from ...pieces import MAX_RECORD_BYTES, record_too_large
from ...stream import TextStream
from .lines import TOO_DEEP

_SPACE = re.compile(r"[\s\ufeff]*")  # files that were joined keep their byte order marks
_DECODER = json.JSONDecoder(strict=False)


class Cursor:
    """Walks the outer levels of a JSON text, and leaves each value to the json module."""

    def __init__(self, stream: TextStream) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._text, self._position, self._first_line = "", 0, 1

    def records(self, keys: list[str]) -> Iterator[tuple[Any, str]]:
        """Yield each record, both parsed and as written. `keys` is the path to the array of records, if any."""
        while self._next_character():
            if keys or self._next_character() == "[":
                yield from self._array_under(keys)
            else:
                yield self._value()

    def _array_under(self, keys: list[str]) -> Iterator[tuple[Any, str]]:
        if not keys:
            yield from (self._value() for _ in self._members("[", "]"))
            return
        names = []
        for _ in self._members("{", "}"):
            names.append(str(self._value()[0]))
            self._expect(":")
            if loose(names[-1]) == loose(keys[0]):
                yield from self._array_under(keys[1:])
            else:
                self._value()
        if loose(keys[0]) not in map(loose, names):
            raise self._error(f"input.records names the key {keys[0]!r}, but the object has {', '.join(names[:20])}")

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        """Step through an array or object. Yields before each member, which the caller must then read."""
        self._expect(opening)
        while self._next_character() != closing:
            yield
            if self._next_character() != closing:
                self._expect(",")
        self._expect(closing)

    def _value(self) -> tuple[Any, str]:
        """Read the next value, and return it both parsed and as written."""
        self._next_character()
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
                    raise self._error(f"not valid JSON ({error.msg.removesuffix(' at')}); mend the file") from None
            except RecursionError:
                raise self._error(f"a value {TOO_DEEP}") from None
            except ValueError as error:
                raise self._error(str(error)) from None

    def _expect(self, character: str) -> None:
        if (found := self._next_character()) != character:
            seen = repr(found) if found else "the end of the file"
            raise self._error(f"expected {character!r} but found {seen}; mend the JSON, or check input.records")
        self._position += 1

    def _next_character(self) -> str:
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

    def _error(self, message: str) -> UserError:
        return UserError(f"{self._stream.file.path}, line {self._line()}: {message}")
