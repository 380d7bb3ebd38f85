"""What a format is."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, Field

from ..core.strings import find_bytes
from ..settings import IsDerived, Names, Part
from .files.file_ranges import FileRange, Scanner
from .files.input_file import InputFile
from .files.stream import HashingReader, TextStream
from .parsed import Parsed
from .source import Source

SAMPLE_RECORDS = 500
MAX_DEPTH = 64
"""How deep a record may be nested."""


@dataclass
class Sample:
    """The top of a file, as `malmoi init` sees it with no settings to go by."""

    settings: dict[str, Any] = field(default_factory=dict)
    """The keys of the `input` section that reading the file takes."""
    columns: dict[str, list[Any]] | None = None
    """The first records' values, by column. None for a format without columns."""
    is_nested: bool = False
    """Whether the values may be lists and objects."""
    has_names: bool = True
    """Whether the file names its columns."""
    around: list[str] = field(default_factory=list)
    """The fields that the records can take from the objects around them."""
    alternatives: list["Sample"] = field(default_factory=list)
    """Other places in the file that could hold the records."""

    @classmethod
    def of_records(cls, records: list[Any], /, **settings: Any) -> "Sample":
        """A sample of nested records, with a column for each dotted path."""
        columns: dict[str, list[Any]] = {}
        for record in records:
            for name, value in _leaves(record) if isinstance(record, dict) else ():
                columns.setdefault(name, []).append(value)
        for values in columns.values():  # a field that most records lack is a mostly empty column
            values += [None] * (len(records) - len(values))
        return cls(settings, columns, is_nested=True)


class Format(Part):
    """A member of `FORMATS`. One worker scans a whole file into ranges, and then all workers parse those."""

    source: Annotated[Source, IsDerived()]

    description: ClassVar[str]
    """What its files hold, as in "looks like a table"."""
    extensions: ClassVar[tuple[str, ...]] = ()
    libraries: ClassVar[tuple[str, ...]] = ()
    """The packages of an extra that workers need to read it."""
    has_columns: ClassVar[bool] = True
    seeks: ClassVar[bool] = False
    """Whether its files are not read from start to end."""

    def group_files(self, files: list[InputFile]) -> list[InputFile]:
        """Its files, each with its `group` if it reads several as one."""
        return files

    def list_sheets(self, file: InputFile) -> list[str]:
        """The titles of the tables that would be read from the file, if it can hold several."""
        return []

    def scan(self, raw: HashingReader, scanner: Scanner) -> None:
        """Cut the file into ranges of whole records, and hand each to the scanner."""
        raise NotImplementedError

    def prepare(self, data: bytes) -> bytes:
        """A range's bytes as `parse` is to get them."""
        return data

    def parse(self, data: bytes, file_range: FileRange) -> Parsed:
        """Parse one range's records into the columns of `wanted_columns`, with `_line` and `_raw`."""
        raise NotImplementedError

    def is_linewise(self, data: bytes) -> bool:
        """Whether each line of this range stands alone, so that many small files can be parsed as one text."""
        return False

    def sample(self, raw: HashingReader, file: InputFile) -> Sample:
        """Read the top of a file for `malmoi init`."""
        return Sample()

    @staticmethod
    def recognizes_sample(sample: Sample) -> bool:
        """Whether records that another format sampled have this one's layout."""
        return False


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"unknown encoding {name}; use a name such as utf-8, cp949 or utf-16") from None
    return codecs.lookup(name).name.removesuffix("-sig")


Encoding = Annotated[str, AfterValidator(_known_encoding), Field(description="of every file")]
ColumnNames = Annotated[Names | None, Field(description="the file has no header, so these name its columns")]


class TextFormat(Format):
    """A format whose files are text. It gets them decompressed and as UTF-8."""

    encoding: Encoding = "utf-8"

    def scan(self, raw: HashingReader, scanner: Scanner) -> None:
        self.scan_text(TextStream(scanner.file, raw, self.encoding), scanner)

    def prepare(self, data: bytes) -> bytes:
        """Drop the byte order marks at the starts of lines, which joining files with `cat` leaves there."""
        if not len(find_bytes(np.frombuffer(data, np.uint8), [codecs.BOM_UTF8])):
            return data
        return data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")

    def scan_text(self, stream: TextStream, scanner: Scanner) -> None:
        """Cut the text into ranges; by default at line ends."""
        scanner.cut(stream, self.name)

    def sample(self, raw: HashingReader, file: InputFile) -> Sample:
        stream = TextStream(file, raw, self.encoding)
        return self.sample_text(stream, stream.head(1 << 20))

    def recognizes_text(self, head: str) -> bool:
        """Whether a file that starts so is plainly of this format, whatever its name."""
        return False

    def sample_text(self, stream: TextStream, head: str) -> Sample:
        """As `sample`, given the text's first lines, which the stream has not yet passed."""
        return Sample()


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < MAX_DEPTH:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
