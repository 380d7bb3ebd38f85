"""Writing Parquet shards."""

from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq


class ParquetWriter:
    """Writes each batch as one row group.

    Plain values under zstd are smaller than Parquet's dictionaries on padded ids, and take half the time. Pages of 256
    KiB stay in the processor's cache while they are compressed.
    """

    def __init__(self, stream: IO[bytes], schema: pa.Schema) -> None:
        self._writer = pq.ParquetWriter(
            pa.PythonFile(stream, "w"),
            schema,
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            data_page_size=1 << 18,
            write_batch_size=1 << 16,
        )

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch)

    def close(self) -> None:
        self._writer.close()
