"""Reading as a Beam transform."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import pyarrow as pa

from ..batches import CHUNK_BYTES, list_rejects, warn_of_rejects
from ..errors import UserError
from ..plumbing import Barrier, Start, Step
from .files import find_files
from .input_file import InputFile
from .kept import KeptCensus, common_types, settle_kept
from .pieces import Chunk, Scan
from .records import read_chunk
from .scanning import bundle_files, plan_chunks, scan_file
from .settings import InputSettings

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class ReadCorpus(beam.PTransform):
    """Reads the files of the `input` settings.

    The start of a pipeline -> batches of records with a `text` column. A malformed record is rejected with a logged
    warning: see `ListRejects`. Files that cannot be read by byte range (compressed, not UTF-8, JSON arrays, Parquet)
    are copied in pieces to the folder `spool`, which all workers must reach.
    """

    settings: InputSettings
    spool: str | None = None

    def expand(self, pipeline: Any) -> beam.PCollection:
        if self.settings.weights:
            raise UserError("input.weights is the job's work, and not ReadCorpus's; use `malmoi run`")
        return (
            pipeline
            | Start(bundle_files(find_files(self.settings), CHUNK_BYTES))
            | Step(_scan, self.settings, self.spool, output=Any)
            | Barrier(plan_chunks, self.settings, CHUNK_BYTES)
            | Step(_read_chunk, self.settings)
        )


class ListRejects(beam.PTransform):
    """Gives the records that `ReadCorpus` and `Arrange` have rejected so far.

    Batches -> a dict for each reject, with its `file`, `line`, `reason` and `raw` text.
    """

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(list_rejects, output=dict[str, Any])


def _scan(files: list[InputFile], settings: InputSettings, spool: str | None) -> Iterator[Scan]:
    for file in files:
        scan = scan_file(file, settings, spool, CHUNK_BYTES)
        for warning in scan.warnings:
            _log.warning("%r", warning)
        yield scan


def _read_chunk(chunk: Chunk, settings: InputSettings) -> pa.RecordBatch:
    batch = read_chunk(chunk, settings)
    warn_of_rejects(batch, "ReadCorpus")
    return settle_kept(batch, common_types([KeptCensus.of(batch)], is_final=True))
