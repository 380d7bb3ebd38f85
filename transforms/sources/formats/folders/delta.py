"""`format: delta`, through deltalake."""

from collections.abc import Iterator

import pyarrow as pa

from ...files.input_file import InputFile
from .format import SnapshotFormat


class Delta(SnapshotFormat):
    description = "a Delta table"
    libraries = ("deltalake",)

    def find_snapshot(self, path: str) -> str:
        from deltalake import DeltaTable

        return str(DeltaTable(path).version())

    def read_schema(self, file: InputFile) -> pa.Schema:
        from deltalake import DeltaTable

        return pa.schema(DeltaTable(file.path, int(file.snapshot)).schema().to_arrow())

    def read_columns(self, file: InputFile, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Only the library's SQL engine knows deletion vectors and column mapping. On one thread its order repeats."""
        from deltalake import DeltaTable, QueryBuilder

        engine = QueryBuilder().register("records", DeltaTable(file.path, int(file.snapshot)))
        engine.execute("SET datafusion.execution.target_partitions = 1").read_all()
        columns = ", ".join('"{}"'.format(name.replace('"', '""')) for name in names)
        yield from pa.RecordBatchReader.from_stream(engine.execute(f"SELECT {columns} FROM records"))
