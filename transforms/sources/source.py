"""What a source is, and its two shapes: files, and a table that a library reads."""

import hashlib
from typing import Generic, TypeVar

import pyarrow as pa

from ..core import rebatch
from ..core.columns import TRAIN
from .corpus import CorpusSettings
from .files.file_ranges import Scan, Scanner
from .files.finding import find_files
from .files.input_file import InputFile
from .files.scanning import bundle_files, scan_with
from .formats.arrow import ROWS_READ_AT_ONCE
from .formats.parquet import Parquet

S = TypeVar("S", bound=CorpusSettings)


class Source(Generic[S]):
    """An entry of `SOURCES`: where records come from. One worker scans each of its parts, and then all parse them."""

    name: str
    settings: type[S]
    """Its keys of the `input` section, of which any one chooses it."""

    @property
    def keys(self) -> list[str]:
        return self.settings.added_keys()

    def list_parts(self, settings: S, excluded: tuple[str, ...] = ()) -> list[InputFile]:
        """Its parts, in order. `excluded` are the folders that hold output."""
        raise NotImplementedError

    def bundle(self, parts: list[InputFile], chunk_bytes: int) -> list[list[InputFile]]:
        """Group the parts into the work items of a scan."""
        return [[part] for part in parts]

    def scan(self, scanner: Scanner, settings: S) -> Scan:
        """Hash the scanner's part, and hand its records to the scanner."""
        raise NotImplementedError


class Files(Source[CorpusSettings]):
    """The files of `input.paths` and `input.splits`, each read by its entry of `FORMATS`."""

    name = "files"
    settings = CorpusSettings

    def list_parts(self, settings: CorpusSettings, excluded: tuple[str, ...] = ()) -> list[InputFile]:
        return find_files(settings, excluded)

    def bundle(self, parts: list[InputFile], chunk_bytes: int) -> list[list[InputFile]]:
        return bundle_files(parts, chunk_bytes)

    def scan(self, scanner: Scanner, settings: CorpusSettings) -> Scan:
        return scan_with(scanner, settings)


class Table(Source[S]):
    """A source that gives the records of train as Arrow batches. Their columns are found and typed as Parquet's are."""

    def partitions(self, settings: S) -> list[str]:
        """Names for the parts that can be read side by side. Their records stand in the order of the sorted names."""
        return [self.name]

    def read(self, partition: str, settings: S) -> pa.RecordBatchReader:
        """One partition's records, in the same order each time."""
        raise NotImplementedError

    def list_parts(self, settings: S, excluded: tuple[str, ...] = ()) -> list[InputFile]:
        return [InputFile(name, name, 0, 0, TRAIN, Parquet.name) for name in sorted(self.partitions(settings))]

    def scan(self, scanner: Scanner, settings: S) -> Scan:
        with self.read(scanner.file.path, settings) as reader:
            # The hash must not depend on how the library batches the rows.
            Parquet().scan_table(reader.schema, lambda _: rebatch(reader, ROWS_READ_AT_ONCE), scanner, settings)
        scanner.flush()
        hashes = "".join(each.sha256 for each in scanner.scan.file_ranges)
        scanner.scan.sha256 = hashlib.sha256(hashes.encode()).hexdigest()
        return scanner.scan
