"""Writing Parquet shards."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from .sink import Create, Sink, Write


class Parquet(Sink):
    """Writes each batch as one row group.

    Plain values under zstd are smaller than Parquet's dictionaries on padded ids, and take half the time. Pages of 256
    KiB stay in the processor's cache while they are compressed.
    """

    media_type = "application/x-parquet"

    @contextmanager
    def open(self, create: Create, schema: pa.Schema) -> Iterator[Write]:
        with pq.ParquetWriter(
            pa.PythonFile(create("parquet"), "w"),
            schema,
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            data_page_size=1 << 18,
            write_batch_size=1 << 16,
        ) as writer:
            yield writer.write_batch
