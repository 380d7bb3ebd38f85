"""Sources whose records a library reads."""

from typing import cast

import pyarrow as pa

from ..core import rebatch
from .files.file_ranges import Scan, Scanner
from .files.input_file import InputFile
from .formats import PARQUET
from .formats.arrow import ROWS_READ_AT_ONCE, ArrowFormat
from .source import Source


class Table(Source):
    """A source that gives its records as Arrow batches. Their columns are found and typed as Parquet's are."""

    def partitions(self) -> list[str]:
        """Names for the parts that can be read side by side. Their records stand in the order of the sorted names."""
        return [self.name]

    def read(self, partition: str) -> pa.RecordBatchReader:
        """One partition's records, in the same order each time."""
        raise NotImplementedError

    def list_parts(self, excluded: tuple[str, ...] = ()) -> list[InputFile]:
        return [InputFile(name, name, 0, 0, self.split, PARQUET, is_file=False) for name in sorted(self.partitions())]

    def scan(self, scanner: Scanner) -> Scan:
        with self.read(scanner.file.path) as reader:
            # The hash must not depend on how the library batches the rows.
            cast(ArrowFormat, self.formats[PARQUET]).scan_table(
                reader.schema, lambda _: rebatch(reader, ROWS_READ_AT_ONCE), scanner
            )
        return scanner.finish_copy()
