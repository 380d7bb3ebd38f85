"""Reading JSON that is not one record a line, a value at a time."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from ....errors import UserError
from ...files.stream import MAX_RECORD_BYTES, TextStream, record_too_large
from ...format import MAX_DEPTH
from .lines import TOO_DEEP

_SPACE = re.compile(r"[\s\ufeff]*")  # files that were joined keep their byte order marks
_DECODER = json.JSONDecoder(strict=False)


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
