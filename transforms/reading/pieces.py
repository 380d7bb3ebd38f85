"""What a scan leaves: pieces of files, cut at record boundaries, and the chunks of work made of them."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from .. import storage
from ..batches import Source
from ..errors import UserError
from .files import InputFile
from .settings import InputSettings
from .stream import TextStream

CHUNK_BYTES = 4 << 20
MAX_RECORD_BYTES = 32 << 20

Syntax = Literal["text", "table", "jsonl", "arrow"]
Cutter = Callable[[bytes], int]
"""The start of some text -> where its last whole record ends, or 0."""


@dataclass(frozen=True)
class TableLayout:
    delimiter: str
    quoting: bool
    header: tuple[str, ...]
    spaced: bool = False
    """Whether a space follows each delimiter."""


@dataclass(frozen=True)
class Piece:
    """Whole records: a byte range of an input file, or of a spooled copy."""

    source: Source
    syntax: Syntax
    layout: TableLayout | None
    path: str
    start: int
    size: int
    sha256: str


@dataclass(frozen=True)
class Chunk:
    """The work of one task, which becomes one batch. `key` travels with the batch, for whoever caches it."""

    order: int
    split: str
    pieces: tuple[Piece, ...]
    key: str = ""

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


@dataclass
class Scan:
    file: InputFile
    sha256: str = ""
    pieces: list[Piece] = field(default_factory=list)
    layout: TableLayout | None = None
    warnings: list[str] = field(default_factory=list)
    columns_without_label: tuple[str, ...] = ()
    """All columns of a table or Parquet file in which none is the label."""


@dataclass
class Scanner:
    """Collects the pieces of one file. Those that are no plain range of it are spooled to the folder `spool`."""

    scan: Scan
    settings: InputSettings
    spool: str | None
    chunk_bytes: int

    def cut(self, stream: TextStream, syntax: Syntax, cutter: Cutter) -> None:
        for offset, line, data in self._windows(stream, cutter):
            self.add(data, syntax, line, offset if stream.is_verbatim else None)

    def add(self, data: bytes, syntax: Syntax, first_line: int, offset: int | None = None) -> None:
        file, sha256 = self.scan.file, hashlib.sha256(data).hexdigest()
        path = file.path
        if offset is None:
            if self.spool is None:
                raise UserError(f"{file.path} cannot be read by byte range; give ReadCorpus a folder as `spool`")
            path, offset = storage.join(self.spool, sha256), 0
            storage.write(path, data)
        source = Source(file.path, file.name, first_line)
        self.scan.pieces.append(Piece(source, syntax, self.scan.layout, path, offset, len(data), sha256))

    def warn(self, message: str) -> None:
        self.scan.warnings.append(f"{self.scan.file.path} {message}")

    def _windows(self, stream: TextStream, cutter: Cutter) -> Iterator[tuple[int, int, bytes]]:
        size = self.chunk_bytes
        while window := stream.peek(size):
            if end := len(window) if len(window) < size else cutter(window):
                yield stream.offset, stream.line, stream.take(end)
                size = self.chunk_bytes
            elif size <= MAX_RECORD_BYTES:
                size = min(2 * size, MAX_RECORD_BYTES + 1)
            else:
                raise record_too_large(stream.file, stream.line)


def record_too_large(file: InputFile, line: int) -> UserError:
    return UserError(
        f"{file.path}, line {line}: a record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB; "
        "check input.format, input.records and input.document_separator, or cut the record up"
    )


def last_line_end(window: bytes) -> int:
    return window.rfind(b"\n") + 1


def head_of(stream: TextStream, size: int = 1 << 16) -> str:
    """The text's first lines, left unread."""
    head = stream.peek(size)
    return (head if len(head) < size else head[: last_line_end(head) or None]).decode(errors="ignore")
