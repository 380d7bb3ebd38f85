"""`format: iceberg`, through pyiceberg. A snapshot is named by its metadata file."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from .... import storage
from ....errors import UserError
from ...files.input_file import InputFile
from .format import SnapshotFormat

METADATA = ".metadata.json"


class Iceberg(SnapshotFormat):
    description = "an Iceberg table"
    libraries = ("pyiceberg",)

    def find_snapshot(self, path: str) -> str:
        """Only its catalog knows a table's current file for certain. So this takes the last, unless there is doubt."""
        if path.endswith(METADATA):
            return posixpath.basename(path)
        files = storage.match(storage.join(storage.escape(path), "metadata", f"*{METADATA}"))
        names = (posixpath.basename(file.path) for file in files)
        numbered = sorted((int(found[1]), name) for name in names if (found := re.match(r"v?(\d+)[-.]", name)))
        numbers = [number for number, _ in numbered]
        if (
            not numbers
            or numbers.count(numbers[-1]) > 1
            or len({_uuid(path, numbered[at][1]) for at in (0, 1 % len(numbers), -1)}) > 1
        ):
            raise UserError(
                f"the folder {path} does not tell which {METADATA} file is current; name the one that its catalog has "
                "in input.paths"
            )
        return numbered[-1][1]

    def read_schema(self, file: InputFile) -> pa.Schema:
        return _open(file.path, file.snapshot).schema().as_arrow()

    def read_columns(self, file: InputFile, names: list[str]) -> Iterator[pa.RecordBatch]:
        """A data file at a time, since the library's own reader loads them all ahead."""
        from pyiceberg.io.pyarrow import ArrowScan

        table = _open(file.path, file.snapshot)
        scan = table.scan(selected_fields=tuple(names))
        reader = ArrowScan(table.metadata, table.io, scan.projection(), scan.row_filter)
        for task in scan.plan_files():
            for batch in reader.to_record_batches([task]):
                yield batch.cast(scan.projection().as_arrow())


def _open(path: str, snapshot: str) -> Any:
    from pyiceberg.table import StaticTable

    return StaticTable.from_metadata(path if path.endswith(METADATA) else storage.join(path, "metadata", snapshot))


def _uuid(path: str, snapshot: str) -> object:
    """A table that was dropped and made again leaves its old files in the same folder."""
    return _open(path, snapshot).metadata.table_uuid
