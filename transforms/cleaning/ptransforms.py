"""Cleaning and deduplication as Beam transforms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ..batches import Upstream, with_columns
from ..batches.arrays import run_starts, to_numpy
from ..batches.columns import FINGERPRINT
from ..plumbing import Grouping, GroupRows, KeyBatches, Keyed, Step, UpdateBatches
from .clean import clean_text, token_filters
from .duplicates import add_fingerprints, drop_duplicates, list_fingerprints, match_fingerprints
from .settings import CleanSettings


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
        cleaned = batches | Step(_clean_text, self.settings.with_files_loaded(), self.offsets, self.fingerprints)
        return cleaned | Deduplicate() if self.settings.deduplicate else cleaned


@dataclass(eq=False)
class Deduplicate(beam.PTransform):
    """Keeps only the first of a split's records with the same texts.

    Batches with `text` -> the same batches without the duplicates. Batches from `ReadCorpus` keep their files' order.
    One's own batches have no order among them, so their content decides which is first.
    """

    grouping: Grouping = field(default_factory=Grouping)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        keyed = batches | Step(_with_fingerprints) | KeyBatches()
        listed = keyed | Step(_list_fingerprints, self.grouping.partitions)
        firsts = listed | GroupRows(self.grouping, _find_firsts, output=Keyed)
        return (keyed, firsts) | UpdateBatches(_keep_firsts)


def _clean_text(batch: pa.RecordBatch, settings: CleanSettings, offsets: bool, fingerprints: bool) -> pa.RecordBatch:
    batch = clean_text(batch, settings, offsets, fingerprints)
    if not token_filters(settings):
        return batch
    return Upstream.note(batch, clean=[*Upstream.of(batch).clean, settings.model_dump(exclude_defaults=True)])


def _with_fingerprints(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch if FINGERPRINT in batch.schema.names else add_fingerprints(batch)


def _list_fingerprints(keyed: tuple[int, pa.RecordBatch], partitions: int) -> pa.RecordBatch:
    key, batch = keyed
    return with_columns(list_fingerprints(batch, partitions), {"key": np.full(len(batch), key, np.int64)})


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
        yield drop_duplicates(batch, is_duplicate)
        firsts = []  # any further copy of the batch is all duplicates
