"""Cleaning and deduplication as Beam transforms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ..batches import Upstream, filter_out, rejects_of, text_fields, warn_of_rejects, with_columns
from ..batches.arrays import run_starts, to_numpy
from ..batches.columns import CLEANED_FINGERPRINT, FINGERPRINT
from ..errors import UserError
from ..plumbing import Grouping, GroupRows, KeyBatches, Keyed, Step, UpdateBatches
from .clean import clean_text
from .matching import add_fingerprints, list_fingerprints, match_fingerprints
from .settings import CleanSettings
from .steps.deduplicate import DEDUPLICATE


@dataclass(eq=False)
class CleanText(beam.PTransform):
    """Applies the `clean` settings.

    Batches with `text` -> the same, cleaned and filtered. The settings that leave tokens out, such as `stopwords`,
    travel with the batches to `Tokenize`. Set `offsets` if `Tokenize` is to give offsets. Set `fingerprints` to put
    `Deduplicate` further on, even behind `Tokenize`.
    """

    settings: CleanSettings = field(default_factory=CleanSettings)
    offsets: bool = False
    fingerprints: bool = False

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        for step in self.settings.steps:
            if step.lists_keys:
                raise UserError(f"clean.{step.name} is the job's work, and not CleanText's; use `malmoi run`")
        settings = self.settings.with_files_loaded()
        cleaned = batches | Step(_clean_text, settings, self.offsets, self.fingerprints)
        return cleaned | _DropDuplicates(Grouping()) if settings.deduplicate else cleaned


@dataclass(eq=False)
class Deduplicate(beam.PTransform):
    """Keeps only the first of a split's records with the same texts.

    Batches with `text`, or else with `tokens` -> the same batches without the duplicates. Batches from `ReadCorpus`
    keep their files' order. One's own batches have no order among them, so their content decides which is first.
    """

    grouping: Grouping = field(default_factory=Grouping)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(_with_fingerprints) | _DropDuplicates(self.grouping)


@dataclass(eq=False)
class _DropDuplicates(beam.PTransform):
    grouping: Grouping

    def expand(self, fingerprinted: beam.PCollection) -> beam.PCollection:
        keyed = fingerprinted | KeyBatches()
        listed = keyed | Step(_list_fingerprints, self.grouping.partitions)
        firsts = listed | GroupRows(self.grouping, _find_firsts, output=Keyed)
        return (keyed, firsts) | UpdateBatches(_keep_firsts)


def _clean_text(batch: pa.RecordBatch, settings: CleanSettings, offsets: bool, fingerprints: bool) -> pa.RecordBatch:
    if not text_fields(batch, "text"):
        raise UserError("CleanText finds no column `text` to clean; put it before Tokenize")
    earlier = len(rejects_of(batch))
    batch = clean_text(batch, settings, offsets, fingerprints)
    warn_of_rejects(batch, "CleanText", earlier)
    return Upstream.note(
        batch, clean=[*Upstream.of(batch).clean, settings.model_dump(mode="json", exclude_defaults=True)]
    )


def _with_fingerprints(batch: pa.RecordBatch) -> pa.RecordBatch:
    is_only_trace_of_text = FINGERPRINT in batch.schema.names and not text_fields(batch, "text")
    return batch if is_only_trace_of_text else add_fingerprints(batch)


def _list_fingerprints(keyed: tuple[int, pa.RecordBatch], partitions: int) -> pa.RecordBatch:
    key, batch = keyed
    listed = list_fingerprints(with_columns(batch, {CLEANED_FINGERPRINT: None}), partitions)
    return with_columns(listed, {"key": np.full(len(batch), key, np.int64)})


def _find_firsts(partition: int, listed: Iterable[pa.RecordBatch]) -> Iterator[Keyed]:
    """For each batch's key, its rows that are the first with their texts."""
    matches = match_fingerprints(listed, place=("chunk", "key", "row"))
    firsts = matches.records.filter(pa.array(~matches.is_duplicate)).sort_by("key")
    keys, rows = to_numpy(firsts["key"]), to_numpy(firsts["row"])
    starts = np.flatnonzero(run_starts(keys))
    yield from zip(keys[starts].tolist(), (part.tolist() for part in np.split(rows, starts[1:])), strict=False)


def _keep_firsts(copies: list[pa.RecordBatch], firsts: list[list[int]]) -> Iterator[pa.RecordBatch]:
    for batch in copies:
        is_duplicate = np.ones(len(batch), bool)
        for rows in firsts:
            is_duplicate[rows] = False
        yield filter_out(batch, is_duplicate, DEDUPLICATE)
        firsts = []  # any further copy of the batch is all duplicates
