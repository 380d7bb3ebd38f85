"""`format: parquet`."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import UserError
from ..files.file_ranges import Scanner
from ..files.input_file import InputFile
from ..files.stream import HashingReader
from ..format import SAMPLE_RECORDS, Sample
from .arrow import ROWS_READ_AT_ONCE, ArrowFormat, as_records


class Parquet(ArrowFormat):
    description = "Parquet"
    extensions = (".parquet", ".pq")
    seeks = True

    def scan(self, raw: HashingReader, scanner: Scanner) -> None:
        with _opened(scanner.file) as file:
            self.scan_table(
                file.schema_arrow,
                lambda names: file.iter_batches(ROWS_READ_AT_ONCE, columns=names, use_threads=False),
                scanner,
            )

    def sample(self, raw: HashingReader, file: InputFile) -> Sample:
        return Sample.of_records(list(islice(read_rows(file), SAMPLE_RECORDS)))


def read_rows(file: InputFile) -> Iterator[dict[str, object]]:
    """Each row of a Parquet file, with all its columns."""
    with _opened(file) as parquet:
        for batch in parquet.iter_batches(ROWS_READ_AT_ONCE, use_threads=False):
            yield from as_records(batch)


@contextmanager
def _opened(file: InputFile) -> Iterator[pq.ParquetFile]:
    try:
        with file.open(in_order=False) as stream:
            yield pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # the disk or the store failed; Arrow's own errors have no number
            raise
        raise UserError(f"{file.path} cannot be read as Parquet with these columns: {error}") from None
