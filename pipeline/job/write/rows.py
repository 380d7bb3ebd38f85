"""The job's own steps between a chunk's tokens and its rows: labels, kept columns, counts and rejects."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.metrics import Metrics

from malmoi.transforms import storage
from malmoi.transforms.core import Batch, Stats, keep_texts, list_filtered, list_rejects, reject_rows, with_provenance
from malmoi.transforms.core.arrays import nest, rows_of, to_numpy, to_row_splits, unnest
from malmoi.transforms.core.columns import (
    CLEANED,
    KEPT,
    LABEL,
    LABELS,
    MESSAGES,
    OFFSET_MAPPING,
    RECORD,
    SPLIT,
    UNENCODED,
)
from malmoi.transforms.sequences.arranging import count_rows
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.sources.kept import settle_kept
from malmoi.transforms.sources.labels.cells import encode_labels, misfits
from malmoi.transforms.sources.source import Source
from malmoi.transforms.tasks.preprocessor import Preprocessor, TextEncoder
from malmoi.transforms.tasks.task import Labels, Task
from malmoi.transforms.tokenizers.encode import encode
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...config.sections import Gates, Output
from ...versions.identity import digest
from ...versions.manifest import FILTERED, REJECTS, segment_name
from ...versions.samples import short_sample
from ...versions.statistics import Sample
from ..appending.history import store_fingerprints
from ..checks.gates import is_empty, is_unlabelled, pick_examples
from ..fit.tokens import ChunkTokens
from ..layout import ByChunk
from ..results import ARRANGED, FINGERPRINTED, SAMPLE_ROWS, ArrangedChunks, Totals
from ..workspace import Workspace
from .mixing import with_sources

FILTERED_LISTED = "filtered records listed"
_MOST_LABELS = 1000

NumberedChunk = tuple[Chunk, dict[str, int]]
"""A chunk, and how many records of each split come before it."""


@dataclass(frozen=True)
class RowFormat:
    """What the rows of all chunks must agree on, which is known once all are tokenized."""

    preprocessor: Preprocessor
    """With its task settled, and each `max_length` as a number or None."""
    labels: Labels | None = None
    kept_types: dict[str, pa.DataType] = field(default_factory=dict)
    parent_vocabulary_size: int | None = None
    """Set if the vocabulary extends a parent's."""


@dataclass(frozen=True)
class Destination:
    """Where the workers' files go, and what they are named for."""

    folder: str
    new_files: ByChunk[str | None] = field(default_factory=ByChunk)
    segments: ByChunk[int] = field(default_factory=ByChunk)
    version: str = ""

    def segment(self, order: int) -> str:
        return segment_name(self.segments[order], self.version)

    def chunk_name(self, order: int) -> str:
        if not self.segments:
            return f"{order:06}"
        return f"{self.segment(order)}-{order - self.segments.start_of(order):06}"


def load_records(
    item: NumberedChunk, tokens: ChunkTokens, row_format: RowFormat, output: Output, destination: Destination
) -> Batch:
    """A chunk's finished records, from the cache."""
    chunk, before = item
    if destination.segments and tokens.comparison.is_on and not tokens.comparison.by_keys:
        stored = store_fingerprints(tokens.load_cached(chunk), destination.folder, destination.chunk_name(chunk.order))
        FINGERPRINTED.write(tokens.workspace, chunk.order, stored)
    return finish_records(tokens.load(chunk), before, tokens.cache.source, row_format, output)


def finish_records(
    batch: Batch, before: Mapping[str, int], source: Source, row_format: RowFormat, output: Output
) -> Batch:
    """Give tokenized records their numbers, and their final labels, kept columns and texts."""
    batch = with_sources(_with_final_columns(batch, before, row_format), source)
    batch = _with_final_texts(batch, row_format, output)
    batch = batch.with_columns({UNENCODED + text.tokens: batch[text.tokens] for text in batch.main_fields("tokens")})
    return with_provenance(batch) if output.provenance else batch


def encode_as_then(
    batch: Batch, workspace: Workspace, encoder: TextEncoder, sizes: ByChunk[int], keep_tokens: bool
) -> Batch:
    """Encode with only the ids that the vocabulary had when the chunk's segment was first written."""
    vocabulary = workspace.vocabulary(encoder.folder).first(sizes[batch.order])
    return batch.on_fields(encoder.fields, encode, vocabulary, keep_tokens)


def count_encoded(batch: Batch, workspace: Workspace, gates: Gates, parent_size: int | None) -> Batch:
    """Count the records without a token and the ids that a parent of this size lacks, and pick the gates' examples."""
    unencoded = [name for name in batch.names if name.startswith(UNENCODED)]
    tokens = batch.with_columns({name.removeprefix(UNENCODED): batch[name] for name in unencoded})
    batch = batch.with_columns(dict.fromkeys(unencoded)).count("empty_records", is_empty(tokens))
    for text in batch.main_fields("input_ids") if parent_size else ():
        row_splits, ids = unnest(batch[text.input_ids])
        batch = batch.count("new_tokens", np.diff(to_row_splits(to_numpy(ids) >= parent_size)[row_splits]))
    return batch.add_stats(Stats(examples=pick_examples(tokens, workspace.vocabulary(), gates)))


def as_rows(records: Batch) -> Batch:
    """Where nothing is tokenized, each record is a row."""
    ones, zeros = np.ones(len(records), int), np.zeros(len(records), int)
    unused = [MESSAGES, *(field.text for field in records.fields)]
    return count_rows(records, ones, zeros, zeros, zeros).with_columns(dict.fromkeys(unused))


def report_rows(rows: Batch, workspace: Workspace, preprocessor: Preprocessor, destination: Destination) -> Batch:
    """Write a chunk's result, its rejects and any filtered records. Its first batch of rows has them all."""
    if not rows.part:
        files = _write_lines(list_rejects(rows), len(rows.rejects), REJECTS, rows, destination)
        if rows.filtered is not None:
            files += _write_lines(list_filtered(rows), len(rows.filtered), FILTERED, rows, destination)
            listed = Batch(pa.record_batch({SPLIT: rows.filtered["split"]})).count(FILTERED_LISTED)
            rows = replace(rows, filtered=None).add_stats(listed.stats)
        totals = Totals.of(rows)
        samples = dict(_samples(rows, preprocessor.task, workspace.vocabulary()))
        group = destination.new_files[rows.order] if destination.new_files else None
        ARRANGED.write(workspace, rows.order, ArrangedChunks(totals, files, samples, {group: totals} if group else {}))
        Metrics.counter("malmoi", "records_rejected").inc(len(rows.rejects))
    return rows if preprocessor.output.offsets else rows.with_columns({OFFSET_MAPPING.name: None})


def split_by_segment(rows: Batch, destination: Destination) -> Batch:
    """Make each segment's part of a split a split of its own, which is packed and sharded alone."""
    return rows.with_columns({SPLIT: pc.binary_join_element_wise(rows[SPLIT], destination.segment(rows.order), "-")})


def _with_final_columns(batch: Batch, before: Mapping[str, int], row_format: RowFormat) -> Batch:
    """Number the records, and give labels and kept columns the types that they have in all shards."""
    records = np.zeros(len(batch), np.int64)
    for split, rows in batch.by_split():
        records[rows] = before[split] + np.arange(rows.sum())
    batch = settle_kept(batch.with_columns({RECORD: records}), row_format.kept_types)
    batch = row_format.preprocessor.task.finish_records(batch)
    if not row_format.labels:
        return batch
    batch = _reject_misfits(batch, row_format.labels)
    batch = batch.with_columns({LABEL: None, LABELS.name: encode_labels(batch[LABEL], row_format.labels)})
    return _count_labels(batch, is_class=bool(row_format.labels.names))


def _with_final_texts(batch: Batch, row_format: RowFormat, output: Output) -> Batch:
    """Give the cleaned texts the form in which they are written: as a record's own, and as kept columns."""
    texts = row_format.preprocessor.task.cleaned_texts(keep_texts(batch)) if output.writes_texts else {}
    columns = {KEPT + name: each for name, each in texts.items() if output.text and output.writes_ids}
    if output.writes_records:
        labels = {LABEL: _spelt(batch[LABELS.name], row_format.labels)} if row_format.labels else {}
        columns |= {CLEANED + name: each for name, each in (texts | labels).items()}
    batch = batch.with_columns(dict.fromkeys(name for name in batch.names if name.startswith(CLEANED)))
    return batch.with_columns(columns)


def _spelt(encoded: pa.Array, labels: Labels) -> pa.Array:
    """Labels as numbers, or by their classes' names."""
    names = pa.array(labels.names or [], pa.string())
    if labels.type != "multi":
        return names.take(encoded) if labels.names else encoded
    is_set = to_numpy(encoded.flatten()).reshape(len(encoded), len(names)) == 1
    lists = nest(to_row_splits(is_set.sum(axis=1)), names.take(np.nonzero(is_set)[1]))
    return pc.if_else(is_unlabelled(encoded), None, lists)


def _reject_misfits(batch: Batch, labels: Labels) -> Batch:
    """Reject the records whose label the type cannot hold. While reading, the type was not yet known."""
    cells = batch[LABEL]
    rows = np.flatnonzero(misfits(cells, labels)).tolist()
    reasons = {row: f"its label {cells[row].as_py()!r} is too large for the type {labels.type}" for row in rows}
    return reject_rows(batch, reasons, (cells[row].as_py() for row in rows))


def _count_labels(batch: Batch, is_class: bool) -> Batch:
    labels = batch[LABELS.name]
    if pa.types.is_fixed_size_list(labels.type):
        rows, values = np.nonzero(to_numpy(labels.flatten()).reshape(-1, labels.type.list_size) == 1)
    elif pa.types.is_list(labels.type):
        rows, values = rows_of(np.diff(unnest(labels)[0])), to_numpy(labels.flatten().indices)
    else:
        rows, values = np.flatnonzero(to_numpy(labels.is_valid())), to_numpy(labels.drop_null())
    labelled = Batch(pa.record_batch({SPLIT: batch[SPLIT].take(rows)}))
    if values.dtype.kind == "f":  # to two digits, which is enough for a histogram
        distinct, which = np.unique(values, return_inverse=True)
        values = np.array([float(f"{value:.2g}") for value in distinct.tolist()])[which]
    if len(np.unique(values)) <= _MOST_LABELS or is_class:
        batch = batch.add_stats(labelled.count_values("labels", values).stats)
    return batch.count("unlabelled_records", is_unlabelled(labels))


def _samples(rows: Batch, task: Task, vocabulary: Vocabulary) -> Iterator[tuple[str, list[Sample]]]:
    """Those rows that come from each split's first records, shortened."""

    is_early = (to_numpy(rows[RECORD]) < SAMPLE_ROWS) & (task.id_columns[0].name in rows)
    for split, mask in rows.by_split() if is_early.any() else ():
        chosen = np.flatnonzero(mask & is_early)[:SAMPLE_ROWS].tolist()
        yield split, [short_sample(rows.rows, row, task, vocabulary) for row in chosen]


def _write_lines(
    records: Iterator[dict[str, Any]], count: int, folder: str, batch: Batch, destination: Destination
) -> list[storage.StoredFile]:
    if not count:
        return []
    to_json = json.JSONEncoder(ensure_ascii=False).encode
    lines = (f"{to_json(record)}\n" for record in records)
    # The records name their files, so a run that builds the same version from other paths must not replace them.
    paths = digest([location.path for location in batch.locations])[:8]
    name = f"{folder}/{destination.chunk_name(batch.order)}-{paths}.jsonl"
    with storage.create_checksummed(destination.folder, name) as stream:
        while block := "".join(islice(lines, 1000)):
            stream.write(block.encode(errors="backslashreplace"))
    return [stream.describe(count)]
