"""Making a chunk's rows, on a worker: its ids, labels and further columns, its rejects, and its receipt."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from apache_beam.metrics import Metrics

from malmoi.transforms import storage
from malmoi.transforms.batches import (
    Ledger,
    list_rejects,
    optional_column,
    rejects_of,
    rows_by_split,
    with_columns,
    with_provenance,
)
from malmoi.transforms.batches.arrays import to_numpy
from malmoi.transforms.batches.columns import LABEL, LABELS, RECORD, SPLIT
from malmoi.transforms.reading import Chunk, Labels, conform
from malmoi.transforms.sequences import SequenceSettings
from malmoi.transforms.tokenizing import encode

from ..versions import Sample
from .receipts import ARRANGED, ArrangedChunk, Tally
from .tokens import ChunkTokens

SAMPLE_ROWS = 5
_SAMPLE_TOKENS, _MOST_LABELS = 200, 1000


@dataclass(frozen=True)
class RowFormat:
    """What the rows of all chunks must agree on, which is known once all are tokenized."""

    sequence: SequenceSettings
    labels: Labels | None
    kept_types: dict[str, pa.DataType]


def make_rows(
    item: tuple[Chunk, dict[str, int]], tokens: ChunkTokens, row_format: RowFormat, folder: str
) -> Iterator[pa.RecordBatch]:
    """Make the ragged rows of a chunk, which comes with the number of each split's records before it.

    Its rejects are written into the version's `folder`.
    """
    chunk, before = item
    config, vocabulary = tokens.config, tokens.workspace.vocabulary()
    records = _with_final_columns(tokens.load(chunk), before, row_format)
    if config.output.provenance:
        records = with_provenance(records)
    parts = config.chosen_task.make_rows(
        encode(records, vocabulary, config.output.tokens), row_format.sequence, vocabulary
    )

    first = next(parts)  # it carries the whole chunk's ledger and rejects
    receipt = ArrangedChunk(Tally.of(first), _write_rejects(first, folder), dict(_samples(first)))
    ARRANGED.write(tokens.workspace, chunk.order, receipt)
    Metrics.counter("malmoi", "records_rejected").inc(len(rejects_of(first)))
    yield first
    yield from parts


def _with_final_columns(batch: pa.RecordBatch, before: dict[str, int], row_format: RowFormat) -> pa.RecordBatch:
    """Number the records, and give labels and kept columns the types that they have in all shards."""
    records = np.zeros(len(batch), np.int64)
    for split, rows in rows_by_split(batch):
        records[rows] = before[split] + np.arange(rows.sum())
    kept = {name: conform(batch[name], kind) for name, kind in row_format.kept_types.items()}
    batch = with_columns(batch, kept | {RECORD: records})
    if not row_format.labels:
        return batch
    return _tally_labels(with_columns(batch, {LABEL: None, LABELS.name: row_format.labels.encode(batch[LABEL])}))


def _tally_labels(batch: pa.RecordBatch) -> pa.RecordBatch:
    ledger, labelled = Ledger.of(batch), batch.select([SPLIT, LABELS.name]).filter(batch[LABELS.name].is_valid())
    values = to_numpy(labelled[LABELS.name])
    if values.dtype.kind == "f":  # to two digits, which is enough for a histogram
        distinct, which = np.unique(values, return_inverse=True)
        values = np.array([float(f"{value:.2g}") for value in distinct.tolist()])[which]
    if len(np.unique(values)) <= _MOST_LABELS:
        ledger.tally_values(labelled, "labels", values)
    return ledger.attach(batch)


def _samples(rows: pa.RecordBatch) -> Iterator[tuple[str, list[Sample]]]:
    """The start of those rows that come from each split's first records."""

    labels = optional_column(rows, LABELS.name)

    def sample(row: int) -> Sample:
        label = labels[row].as_py() if labels and not pa.types.is_nested(labels.type) else None
        return Sample(input_ids=rows["input_ids"][row].values[:_SAMPLE_TOKENS].to_pylist(), label=label)

    is_early = to_numpy(rows[RECORD]) < SAMPLE_ROWS
    for split, mask in rows_by_split(rows) if is_early.any() else ():
        yield split, list(map(sample, np.flatnonzero(mask & is_early)[:SAMPLE_ROWS].tolist()))


def _write_rejects(batch: pa.RecordBatch, folder: str) -> storage.StoredFile | None:
    if not (count := len(rejects_of(batch))):
        return None
    to_json = json.JSONEncoder(ensure_ascii=False).encode
    with storage.create_checksummed(folder, f"rejects/{Ledger.of(batch).order:06}.jsonl") as stream:
        for reject in list_rejects(batch):
            stream.write(f"{to_json(reject)}\n".encode(errors="backslashreplace"))
    return stream.describe(count)
