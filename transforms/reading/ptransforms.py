"""Reading as a Beam transform."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from ..plumbing.steps import Barrier, Start, Step
from .files import InputFile, find_files
from .pieces import CHUNK_BYTES, Scan
from .records import read_chunk
from .scanning import bundle_files, plan_chunks, scan_file
from .settings import InputSettings


@dataclass(eq=False)
class ReadCorpus(beam.PTransform):
    """The start of a pipeline -> batches of records with a `text` column.

    Files that cannot be read by byte range (compressed, not UTF-8, JSON arrays, Parquet) are copied in pieces to the
    folder `spool`, which all workers must reach. The job scans ahead, and applies this transform to the chunks.
    """

    settings: InputSettings
    spool: str | None = None

    def expand(self, source: Any) -> beam.PCollection:
        if not isinstance(source, beam.PCollection):
            source = (
                source
                | Start(bundle_files(find_files(self.settings), CHUNK_BYTES))
                | Step(_scan, self.settings, self.spool, output=Any)
                | Barrier(plan_chunks, self.settings, CHUNK_BYTES)
            )
        return source | Step(read_chunk, self.settings)


def _scan(files: list[InputFile], settings: InputSettings, spool: str | None) -> Iterator[Scan]:
    for file in files:
        yield scan_file(file, settings, spool, CHUNK_BYTES)
