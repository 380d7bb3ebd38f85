"""One pass over a file: hashed, decompressed and turned into UTF-8."""

import codecs
import hashlib
import io
from collections.abc import Iterator
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa

from ...core.strings import from_utf8
from ...errors import UserError
from .compression import BLOCK_BYTES, decompress
from .input_file import InputFile

MAX_RECORD_BYTES = 32 << 20
_HEAD_BYTES = 1 << 16
_SIGNATURES = {
    b"\x1f\x8b": "is gzip data; add .gz to its name",
    b"BZh91AY&SY": "is bzip2 data; add .bz2 to its name",
    b"\x28\xb5\x2f\xfd": "is zstd data; add .zst to its name",
    b"PAR1\x15": "is a Parquet file; set input.format: parquet",
    b"\xfd7zXZ\x00": "is xz data; add .xz to its name",
    b"PK\x03\x04": "is a ZIP archive or a workbook; add .zip or .xlsx to its name",
}


class HashingReader(io.RawIOBase):
    """Reads a file from start to end, and hashes it on the way."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._digest = hashlib.sha256()
        self._is_finished = False

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(size)
        self._digest.update(data)
        return data

    def finish(self) -> str:
        """Read the rest, and give the SHA-256 of the whole file."""
        while not self._is_finished:
            self._is_finished = not self.read(BLOCK_BYTES)
        return self._digest.hexdigest()


def record_too_large(file: InputFile, line: int) -> UserError:
    return UserError(
        f"{file.path}, line {line}: a record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB; "
        "check input.format, input.records and input.document_separator, or cut the record up"
    )


def last_line_end(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def count_lines(data: bytes | memoryview) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))


class TextStream:
    """A file's text as UTF-8 bytes, past any BOM, with the offset and line of the next unread byte.

    Where most of the first lines end in CR alone, every CR ends a line.
    """

    def __init__(self, file: InputFile, raw: HashingReader, encoding: str) -> None:
        self.file = file
        self.offset = 0
        self.line = 1
        self.is_verbatim = encoding == "utf-8" and not file.compression
        """Whether `offset` is also the offset in the stored file, so that a worker can read a range of it."""
        self._buffer = b""
        self._blocks = _decode(_refuse_binary(decompress(file, raw), file), file, encoding)
        if self.peek(3) == codecs.BOM_UTF8:
            self.take(3)
        head = self.peek(_HEAD_BYTES)
        if 4 * head.count(0) > len(head):
            raise UserError(
                f"{file.path} is full of NUL bytes; if it is UTF-16, set input.encoding to utf-16-le or utf-16-be"
            )
        if head.rstrip().count(b"\r") > 2 * head.rstrip().count(b"\n"):
            self.end_lines_at_cr()

    def peek(self, size: int) -> bytes:
        """The next `size` bytes; fewer only at the end."""
        blocks, held = [self._buffer], len(self._buffer)
        while held < size and (block := next(self._blocks, None)) is not None:
            blocks.append(block)
            held += len(block)
        self._buffer = b"".join(blocks)
        return self._buffer[:size]

    def head(self, size: int = _HEAD_BYTES) -> str:
        """The whole lines among the next `size` bytes, left unread."""
        head = self.peek(size)
        return (head if len(head) < size else head[: last_line_end(head) or None]).decode(errors="ignore")

    def take(self, size: int) -> bytes:
        """Read the next `size` bytes."""
        data = self.peek(size)
        self._buffer = self._buffer[size:]
        self.offset += len(data)
        self.line += count_lines(data)
        return data

    def lines(self) -> Iterator[str]:
        """Read the rest, a line at a time and without the line ends."""
        size = BLOCK_BYTES
        while window := self.peek(size):
            if end := len(window) if len(window) < size else last_line_end(window):
                text, size = self.take(end).decode(), BLOCK_BYTES
                yield from (line.removesuffix("\r") for line in text.removesuffix("\n").split("\n"))
            elif (size := 2 * size) > 2 * MAX_RECORD_BYTES:
                raise record_too_large(self.file, self.line)

    def end_lines_at_cr(self) -> None:
        """Take each CR for a line end too, as in the files that programs save in their Macintosh format."""
        self.is_verbatim = False
        self._blocks, self._buffer = _with_line_feeds(chain([self._buffer], self._blocks)), b""


def _with_line_feeds(blocks: Iterator[bytes]) -> Iterator[bytes]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    yield from (newlines.decode(block.decode("latin-1")).encode("latin-1") for block in blocks)
    yield newlines.decode("", final=True).encode()


def _refuse_binary(blocks: Iterator[bytes], file: InputFile) -> Iterator[bytes]:
    """Stop at a file that is not text at all, which would otherwise be blamed on its encoding."""
    first = next(blocks, b"")
    for signature, hint in _SIGNATURES.items():
        if first.startswith(signature):
            raise UserError(f"{file.path} {hint}")
    yield first
    yield from blocks


def _decode(blocks: Iterator[bytes], file: InputFile, encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for block in blocks:
            if encoding == "utf-8":
                # Arrow checks the whole lines, as Python's decoder would hold the GIL for most of the scan.
                start, stop = block.find(b"\n") + 1, block.rfind(b"\n") + 1
                inner = memoryview(block)[start:stop]
                for part in (block[:start], inner, block[stop:]):
                    if part is not inner or not _is_utf8(inner):
                        decoder.decode(part)
                    line += count_lines(part)
                yield block
            else:
                data = decoder.decode(block).encode()
                line += count_lines(data)
                yield data
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
        raise UserError(
            f"{file.path}, line {line}: not valid {encoding} ({getattr(error, 'reason', error)}). Mend that line, or "
            "set input.encoding, or init's --encoding: Korean files from Windows are often cp949, and Excel's Unicode "
            "text is utf-16"
        ) from None


def _is_utf8(data: memoryview) -> bool:
    try:
        from_utf8(np.array([0, len(data)]), data).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
