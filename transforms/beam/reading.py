"""Reading as a Beam transform."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from ..core import CHUNK_BYTES, Batch, list_rejects
from ..errors import UserError
from ..sources.files.file_ranges import Chunk, Scan
from ..sources.files.input_file import InputFile
from ..sources.files.scanning import check_scans, plan_chunks
from ..sources.kept import KeptStats, common_types, settle_kept
from ..sources.records import read_chunk, scan_part
from ..sources.settings import InputSettings
from ..sources.source import Source
from .graph import inputs_of
from .record_batches import BatchTransform, ToRecordBatches, as_batches
from .steps import Barrier, Start, Step

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class ReadCorpus(BatchTransform):
    """Reads the files of the `input` settings.

    The start of a pipeline -> batches of records with a `text` column. A malformed record is rejected with a logged
    warning: see `ListRejects`. Files that cannot be read by byte range (compressed, not UTF-8, JSON arrays, Parquet)
    are copied in parts to the folder `spool`, which all workers must reach.
    """

    settings: InputSettings
    spool: str | None = None
    gives_order = True

    def __post_init__(self) -> None:
        self.source = self.settings.to_source()
        self.task, self.fields = self.source.task, tuple(self.source.task.text_fields)

    def expand(self, pipeline: Any) -> beam.PCollection:
        source = self.source
        for key, is_set in {
            "input.weights, or a source's weight,": source.is_weighted,
            "a source's clean": any(each.cleaner.steps for each in source.members.values()),
            "a stratified split": source.stratify,
        }.items():
            if is_set:
                raise UserError(f"{key} is the job's work, and not ReadCorpus's; use `malmoi run`")
        return (
            pipeline
            | Start(source.bundle(source.list_parts(), CHUNK_BYTES))
            | Step(_scan, source, self.spool, output=Any)
            | Barrier(_plan_chunks, source)
            | Step(_read_chunk, source)
            | ToRecordBatches("ReadCorpus")
        )


class ListRejects(beam.PTransform):
    """Gives the records that the transforms before it have rejected.

    Batches -> a dict for each reject, with its `file`, `line`, `reason` and `raw` text.
    """

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        earlier = inputs_of(ToRecordBatches, batches) or [as_batches(batches)]
        listed = [each | str(index) >> Step(list_rejects, output=dict[str, Any]) for index, each in enumerate(earlier)]
        return listed | beam.Flatten()


def _scan(files: list[InputFile], source: Source, spool: str | None) -> Iterator[Scan]:
    for file in files:
        scan = scan_part(file, source, spool, CHUNK_BYTES)
        for warning in scan.warnings:
            _log.warning("%r", warning)
        yield scan


def _read_chunk(chunk: Chunk, source: Source) -> Batch:
    batch = read_chunk(chunk, source)
    return settle_kept(batch, common_types([KeptStats.of(batch)], is_final=True))


def _plan_chunks(scans: list[Scan], source: Source) -> list[Chunk]:
    check_scans(scans, source)
    return plan_chunks(scans, source, CHUNK_BYTES)
