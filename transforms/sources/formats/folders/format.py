"""What the formats share whose tables have a log, and are read by their own library."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import pyarrow as pa

from ....core import rebatch
from ....errors import MalmoiError, UserError
from ....libraries import require_extra
from ...files.file_ranges import Scanner
from ...files.input_file import InputFile
from ...files.stream import HashingReader
from ...format import SAMPLE_RECORDS, Sample
from ..arrow import ROWS_READ_AT_ONCE, ArrowFormat, as_records


class SnapshotFormat(ArrowFormat):
    """Its extra has its name. The driver finds a table's snapshot, and one worker reads that."""

    def find_snapshot(self, path: str) -> str:
        raise NotImplementedError

    def read_schema(self, file: InputFile) -> pa.Schema:
        raise NotImplementedError

    def read_columns(self, file: InputFile, names: list[str]) -> Iterator[pa.RecordBatch]:
        """The snapshot's rows, in the same order each time."""
        raise NotImplementedError

    def current_snapshot(self, path: str) -> str:
        require_extra(f"the table {path}", self.name, self.libraries[0])
        with self._explaining(path):
            return self.find_snapshot(path)

    def scan(self, raw: HashingReader, scanner: Scanner) -> None:
        raise UserError(f"{scanner.file.path} is not in {self.description}; name the table's folder in input.paths")

    def scan_snapshot(self, scanner: Scanner) -> None:
        def read(names: list[str]) -> Iterator[pa.RecordBatch]:
            with self._explaining(scanner.file.path):
                # The hash must not depend on how the library batches the rows.
                yield from rebatch(self.read_columns(scanner.file, names), ROWS_READ_AT_ONCE)

        with self._explaining(scanner.file.path):
            schema = self.read_schema(scanner.file)
        self.scan_table(schema, read, scanner)

    def sample_snapshot(self, file: InputFile) -> Sample:
        with self._explaining(file.path):
            batches = self.read_columns(file, self.read_schema(file).names)
            records = (record for batch in batches for record in as_records(batch[:SAMPLE_RECORDS]))
            return Sample.of_records(list(islice(records, SAMPLE_RECORDS)))

    @contextmanager
    def _explaining(self, path: str) -> Iterator[None]:
        try:
            yield
        except MalmoiError:
            raise
        except Exception as error:  # the libraries' errors have no common base
            raise UserError(f"{path} cannot be read as {self.description}: {error}") from None
