"""What a scan leaves: ranges of files, cut at record boundaries, and the chunks of work made of them."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import google_crc32c

from ... import storage
from ...core import Location
from ...errors import UserError
from .input_file import InputFile
from .stream import MAX_RECORD_BYTES, TextStream, count_lines, last_line_end, record_too_large

Cutter = Callable[[bytes], int]
"""Given the start of some text, tells where its last whole record ends; 0 if none does."""


@dataclass(frozen=True)
class FileRange:
    """Some whole records: a byte range of an input file, or of a copy in the spool."""

    location: Location
    parser: str
    """The name of the format that parses it."""
    layout: str
    """What the scan found that the parser must know, such as a table's header."""
    path: str
    start: int
    size: int
    sha256: str
    crc32c: int
    """To tell quickly that the bytes are still the same when a worker reads them."""
    lines: int


@dataclass(frozen=True)
class Chunk:
    """One worker's unit of work, which becomes one batch. `order` is its place in the corpus."""

    order: int
    split: str
    file_ranges: tuple[FileRange, ...]
    source: str = ""

    @property
    def size(self) -> int:
        return sum(file_range.size for file_range in self.file_ranges)


@dataclass
class Scan:
    """What one pass over a file found."""

    file: InputFile
    sha256: str = ""
    file_ranges: list[FileRange] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    columns_without_label: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each table in it that lacks the label, by its place: the columns that it has."""
    classes: tuple[str, ...] = ()
    """The classes that the file itself lists, in the order of their ids."""


@dataclass
class Scanner:
    """Collects the ranges of one file. Those that are no plain byte range of it are copied to the folder `spool`."""

    scan: Scan
    spool: str | None
    chunk_bytes: int
    member: InputFile | None = None
    """The file at hand, if the scan is of an archive."""
    sheet: str = ""
    """The sheet at hand, if several of a workbook are read."""
    _waiting: list[tuple[FileRange, bytes]] = field(default_factory=list)
    _waiting_bytes: int = 0

    @property
    def file(self) -> InputFile:
        return self.member or self.scan.file

    def cut(
        self,
        stream: TextStream,
        parser: str,
        cutter: Cutter = last_line_end,
        layout: str = "",
        look_at: Callable[[bytes], None] = lambda data: None,
    ) -> None:
        """Cut the rest of the text into ranges of about `chunk_bytes`, where the cutter allows."""
        for offset, line, data in self._stretches(stream, cutter):
            look_at(data)
            self.add(data, parser, line, offset if stream.is_verbatim else None, layout)

    def add(self, data: bytes, parser: str, first_line: int, offset: int | None = None, layout: str = "") -> None:
        """Add one range. `offset` is where it stands in the file, if it stands there as it is."""
        file, sha256 = self.file, hashlib.sha256(data).hexdigest()
        location = Location(file.path, file.name, first_line, self.sheet)
        crc32c, lines = google_crc32c.value(data), count_lines(data) + 1
        file_range = FileRange(location, parser, layout, file.path, offset or 0, len(data), sha256, crc32c, lines)
        if offset is not None and not self.member and not file.is_transcoded:
            self.scan.file_ranges.append(file_range)
            return
        self._waiting.append((file_range, data))
        self._waiting_bytes += len(data)
        if 2 * self._waiting_bytes >= self.chunk_bytes:
            self.flush()

    def flush(self) -> None:
        """Copy the ranges that wait to the spool. Small ones share a file, as an archive may hold very many."""
        if not self._waiting:
            return
        if self.spool is None:
            raise UserError(f"{self.file.path} cannot be read by byte range; give ReadCorpus a folder as `spool`")
        name = hashlib.sha256("".join(file_range.sha256 for file_range, _ in self._waiting).encode()).hexdigest()
        path, start = storage.join(self.spool, name), 0
        storage.write(path, b"".join(data for _, data in self._waiting))
        for file_range, _ in self._waiting:
            self.scan.file_ranges.append(replace(file_range, path=path, start=start))
            start += file_range.size
        self._waiting, self._waiting_bytes = [], 0

    def finish_copy(self) -> Scan:
        """The scan of what is no file, with a hash of the records that were added."""
        self.flush()
        self.scan.sha256 = hashlib.sha256("".join(each.sha256 for each in self.scan.file_ranges).encode()).hexdigest()
        return self.scan

    @property
    def ranges_added(self) -> int:
        return len(self.scan.file_ranges) + len(self._waiting)

    @property
    def place(self) -> str:
        """The file at hand, and any sheet, for a message."""
        return Location(self.file.path, self.file.name, 1, self.sheet).place

    def change_layout(self, layout: str) -> None:
        """Give the ranges of the file at hand the layout that only its end has shown."""
        self.flush()
        for index in reversed(range(len(self.scan.file_ranges))):
            if (file_range := self.scan.file_ranges[index]).location.path != self.file.path:
                break
            self.scan.file_ranges[index] = replace(file_range, layout=layout)

    def note_lack_of_label(self, columns: Iterable[str]) -> None:
        self.scan.columns_without_label[self.place] = tuple(columns)

    def warn(self, message: str) -> None:
        self.scan.warnings.append(f"{self.file.path} {message}")

    def _stretches(self, stream: TextStream, cutter: Cutter) -> Iterator[tuple[int, int, bytes]]:
        size = self.chunk_bytes
        while window := stream.peek(size):
            if end := len(window) if len(window) < size else cutter(window):
                yield stream.offset, stream.line, stream.take(end)
                size = self.chunk_bytes
            elif size <= MAX_RECORD_BYTES:
                size = min(2 * size, MAX_RECORD_BYTES + 1)
            else:
                raise record_too_large(stream.file, stream.line)
