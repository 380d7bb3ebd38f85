"""Making a chunk's rows, on a worker: its ids, labels and further columns, its rejects, and its result."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.metrics import Metrics

from malmoi.transforms import storage
from malmoi.transforms.core import Batch, Stats, list_rejects, reject_rows, with_provenance
from malmoi.transforms.core.arrays import bounds_of, rows_of, to_numpy, unnest
from malmoi.transforms.core.columns import KEPT, LABEL, LABELS, OFFSET_MAPPING, RECORD, SPLIT
from malmoi.transforms.core.rows import USUAL_NUMBERS
from malmoi.transforms.sequences.arranging import add_special_tokens_mask
from malmoi.transforms.sequences.padding import Padding
from malmoi.transforms.sequences.settings import SequenceSettings
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.sources.kept import settle_kept
from malmoi.transforms.sources.labels.mapping import Labels
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...config.model import Config
from ...versions.identity import digest
from ...versions.manifest import Sample
from ...versions.samples import short_sample
from ..checks.examples import count_tokens, is_unlabelled, pick_examples
from ..fit.tokens import ChunkTokens
from ..results import ARRANGED, SAMPLE_ROWS, ArrangedChunks, Totals
from .mixing import count_sources, rows_of_copies

_MOST_LABELS = 1000

NumberedChunk = tuple[Chunk, dict[str, int]]
"""A chunk, and how many records of each split come before it."""


@dataclass(frozen=True)
class RowFormat:
    """What the rows of all chunks must agree on, which is known once all are tokenized."""

    sequence: SequenceSettings
    labels: Labels | None
    kept_types: dict[str, pa.DataType]
    parent_vocabulary_size: int | None = None
    """Set if the vocabulary extends a parent's."""
    features: dict[str, Padding] = field(default_factory=dict)


def make_rows(item: NumberedChunk, tokens: ChunkTokens, row_format: RowFormat, folder: str) -> Iterator[Batch]:
    """Make the ragged rows of a chunk. Its rejects are written into the version's `folder`."""
    chunk, before = item
    config, vocabulary = tokens.config, tokens.workspace.vocabulary()
    records = _with_final_columns(tokens.load(chunk), before, row_format)
    if config.output.provenance:
        records = with_provenance(records)
    encoded = _count_records(records, tokens.encode(records, config.output.tokens), row_format.parent_vocabulary_size)
    examples = pick_examples(records, encoded, vocabulary, config.gates)
    del records
    if config.output.special_tokens_mask:
        encoded = add_special_tokens_mask(encoded)
    for feature in config.chosen_task.features:
        own = tokens.workspace.vocabulary(config.encoder_of(feature.name).folder)
        encoded = feature.arrange(encoded, row_format.features[feature.name].settings, own)
    unasked, further = {} if config.output.offsets else {OFFSET_MAPPING.name: None}, Stats()

    def arrange(records: Batch) -> Iterator[Batch]:
        for rows in config.chosen_task.make_rows(records, row_format.sequence, vocabulary):
            yield rows.with_columns(unasked)

    parts = (
        rows_of_copies(count_sources(encoded, config.input), arrange, further)
        if config.input.weights
        else arrange(encoded)
    )
    first = next(parts)  # it carries the whole chunk's stats and rejects
    totals = Totals.of(first)
    totals.examples.update(examples)
    result = ArrangedChunks(
        totals, _write_rejects(first, folder), dict(_samples(first, config, vocabulary)), _taken_numbers(encoded)
    )
    Metrics.counter("malmoi", "records_rejected").inc(len(first.rejects))
    yield first
    yield from parts
    for split, counts in further.counts.items():
        totals.counts[split].update(counts)
    ARRANGED.write(tokens.workspace, chunk.order, result)


def _with_final_columns(batch: Batch, before: dict[str, int], row_format: RowFormat) -> Batch:
    """Number the records, and give labels and kept columns the types that they have in all shards."""
    records = np.zeros(len(batch), np.int64)
    for split, rows in batch.by_split():
        records[rows] = before[split] + np.arange(rows.sum())
    batch = settle_kept(batch.with_columns({RECORD: records}), row_format.kept_types)
    if not row_format.labels:
        return batch
    batch = _reject_misfits(batch, row_format.labels)
    batch = batch.with_columns({LABEL: None, LABELS.name: row_format.labels.encode(batch[LABEL])})
    return _count_labels(batch, is_class=bool(row_format.labels.names))


def _reject_misfits(batch: Batch, labels: Labels) -> Batch:
    """Reject the records whose label the type cannot hold. While reading, the type was not yet known."""
    cells = batch[LABEL]
    rows = np.flatnonzero(labels.misfits(cells)).tolist()
    reasons = {row: f"its label {cells[row].as_py()!r} is too large for the type {labels.type}" for row in rows}
    return reject_rows(batch, reasons, (cells[row].as_py() for row in rows))


def _count_records(tokens: Batch, encoded: Batch, parent_size: int | None) -> Batch:
    """Count the records without a token, and the tokens whose ids a parent of this size did not have."""
    encoded = encoded.count("empty_records", count_tokens(tokens) == 0)
    for text in encoded.main_fields("input_ids") if parent_size else ():
        bounds, ids = unnest(encoded[text.input_ids])
        encoded = encoded.count("new_tokens", np.diff(bounds_of(to_numpy(ids) >= parent_size)[bounds]))
    return encoded


def _taken_numbers(batch: Batch) -> dict[str, set[int]]:
    names = [name for name in batch.names if name == LABELS.name or name.startswith(KEPT)]
    return {
        name.removeprefix(KEPT): {number for number in USUAL_NUMBERS if pc.any(pc.equal(batch[name], number)).as_py()}
        for name in names
        if pa.types.is_signed_integer(batch[name].type)
    }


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


def _samples(rows: Batch, config: Config, vocabulary: Vocabulary) -> Iterator[tuple[str, list[Sample]]]:
    """Those rows that come from each split's first records, shortened."""

    is_early = to_numpy(rows[RECORD]) < SAMPLE_ROWS
    for split, mask in rows.by_split() if is_early.any() else ():
        chosen = np.flatnonzero(mask & is_early)[:SAMPLE_ROWS].tolist()
        yield split, [short_sample(rows.rows, row, config, vocabulary) for row in chosen]


def _write_rejects(batch: Batch, folder: str) -> list[storage.StoredFile]:
    if not (count := len(batch.rejects)):
        return []
    to_json = json.JSONEncoder(ensure_ascii=False).encode
    lines = (f"{to_json(reject)}\n" for reject in list_rejects(batch))
    # Rejects name their files, so a run that builds the same version from other paths must not replace them.
    name = f"rejects/{batch.order:06}-{digest([location.path for location in batch.locations])[:8]}.jsonl"
    with storage.create_checksummed(folder, name) as stream:
        while block := "".join(islice(lines, 1000)):
            stream.write(block.encode(errors="backslashreplace"))
    return [stream.describe(count)]
