"""The job's own steps, which run on workers between the public transforms."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from apache_beam.metrics import Metrics

from malmoi.transforms import storage
from malmoi.transforms.arrays import to_numpy
from malmoi.transforms.batches import KEPT, Ledger, filter_out, rows_by_split, with_columns
from malmoi.transforms.cleaning import duplicates
from malmoi.transforms.errors import MalmoiError
from malmoi.transforms.reading.columns import conform
from malmoi.transforms.reading.files import InputFile
from malmoi.transforms.reading.labels import LabelCensus, Labels, take_census
from malmoi.transforms.reading.pieces import Chunk
from malmoi.transforms.reading.scanning import scan_file
from malmoi.transforms.sequences.rows import template_of, text_sizes
from malmoi.transforms.vocabulary.counting import counted_columns
from malmoi.transforms.vocabulary.ptransforms import resolve
from malmoi.transforms.vocabulary.vocabulary import Vocabulary
from malmoi.transforms.writing.shards import Shard, StoredFile

from . import receipts, token_cache
from .config import Config
from .manifest import VOCABULARY, Sample
from .receipts import Arranged, Compared, Tally, Tokenized
from .workspace import Workspace

_OFFSETS = ("offsets", "pair_offsets")
_SAMPLE_ROWS, _SAMPLE_TOKENS, _MOST_LABELS = 5, 200, 1000


@dataclass(frozen=True)
class Encoding:
    """What all chunks must agree on, known once all are tokenized."""

    labels: Labels | None
    kept_types: dict[str, pa.DataType]
    folder: str


def scan(task: tuple[int, list[InputFile]], config: Config, workspace: Workspace, chunk_bytes: int) -> None:
    number, files = task
    scans = [scan_file(file, config.input, workspace.path("spool"), chunk_bytes) for file in files]
    receipts.SCANNED.write(workspace, number, scans)


def skip_if_cached(chunk: Chunk, workspace: Workspace, force: bool) -> Chunk:
    """A cached chunk goes on with nothing to read, which keeps the pipeline a single line."""
    return chunk if force or token_cache.load(workspace.cache, chunk.key) is None else replace(chunk, pieces=())


def exchange_with_cache(batch: pa.RecordBatch, config: Config, workspace: Workspace) -> pa.RecordBatch:
    """Store fresh tokens, or load cached ones in place of the empty batch."""
    ledger = Ledger.of(batch)
    if was_cached := not ledger.sources:
        batch = _load(Chunk(ledger.order, "", (), ledger.key), workspace)
    else:
        token_cache.store(workspace.cache, batch)
    labels = take_census(batch["label"], config.input) if config.input.label else LabelCensus()
    kept = pa.schema(field for field in batch.schema if field.name.startswith(KEPT))
    tally = _tally_records(batch)
    receipt = Tokenized(tally.ledger, tally.reasons, was_cached, labels, bytes(kept.serialize()).hex())
    receipts.TOKENIZED.write(workspace, ledger.order, receipt)
    Metrics.counter("malmoi", "chunks_cached" if was_cached else "chunks_tokenized").inc()
    Metrics.counter("malmoi", "records_tokenized").inc(len(batch))
    return batch


def compare(
    partition: int, listed: Iterable[pa.RecordBatch], config: Config, workspace: Workspace, partitions: int
) -> pa.RecordBatch:
    """One partition's fingerprints -> the places of its duplicates, for grouping by chunk."""
    places, in_train, records = duplicates.compare(listed, config.clean.deduplicate)
    receipts.COMPARED.write(workspace, partition, Compared(records, len(places), in_train))
    return with_columns(places, {"_partition": (to_numpy(places["chunk"]) % partitions).astype(np.uint16)})


def write_masks(partition: int, batches: Iterable[pa.RecordBatch], workspace: Workspace) -> None:
    places = pa.concat_batches(list(batches))
    chunks, rows = to_numpy(places["chunk"]), to_numpy(places["row"])
    for chunk in np.unique(chunks):
        storage.write(workspace.path("masks", str(chunk)), rows[chunks == chunk].astype("<i4").tobytes())


def finish(element: object) -> None:
    """Keeps whole batches away from a barrier."""


def list_chunks(done: list[object], chunks: list[Chunk]) -> list[Chunk]:
    return chunks


def load_tokens(chunk: Chunk, config: Config, workspace: Workspace) -> pa.RecordBatch:
    """A chunk's tokens, without its duplicates, and with offsets only if they are wanted."""
    batch = _load(chunk, workspace)
    batch = with_columns(batch, dict.fromkeys(["_fingerprint", *(() if config.output.offsets else _OFFSETS)]))
    mask = workspace.path("masks", str(chunk.order))
    if not (config.clean.deduplicate and storage.exists(mask)):
        return batch
    is_duplicate = np.zeros(len(batch), bool)
    is_duplicate[np.frombuffer(storage.read(mask), "<i4")] = True
    ledger = Ledger.of(batch)
    ledger.tally(batch, "duplicates", is_duplicate)
    return filter_out(ledger.attach(batch), is_duplicate)


def note_deduplicated(batch: pa.RecordBatch, workspace: Workspace) -> pa.RecordBatch:
    receipts.DEDUPLICATED.write(workspace, Ledger.of(batch).order, _tally_records(batch))
    return batch


def store_vocabulary(vocabulary: Vocabulary, workspace: Workspace) -> None:
    storage.write(workspace.path(VOCABULARY), vocabulary.to_parquet())


def measure(batch: pa.RecordBatch, config: Config, workspace: Workspace) -> None:
    sizes = text_sizes(batch)
    settings = config.with_length(None).sequence
    template = template_of(settings, resolve(workspace.path(VOCABULARY)), len(sizes))
    ledger = Ledger(order=Ledger.of(batch).order)
    ledger.tally_values(batch, "lengths", sizes.sum(axis=0) + template.size)
    receipts.MEASURED.write(workspace, ledger.order, Tally.of(ledger))


def load_records(
    task: tuple[Chunk, dict[str, int]], config: Config, workspace: Workspace, encoding: Encoding
) -> pa.RecordBatch:
    """A chunk, and how many records of each split come before it -> its tokens, with the columns that shards get."""
    chunk, before = task
    batch = load_tokens(chunk, config, workspace)
    records = np.zeros(len(batch), np.int64)
    for split, rows in rows_by_split(batch):
        records[rows] = before[split] + np.arange(rows.sum())
    columns = {name: conform(batch[name], kind) for name, kind in encoding.kept_types.items()} | {"_record": records}
    ledger = Ledger.of(batch)
    if encoding.labels:
        columns |= {"label": None, "labels": encoding.labels.encode(batch["label"])}
        _tally_labels(ledger, with_columns(batch, columns))
    if config.output.provenance:
        files = to_numpy(batch["_file"])
        columns["source"] = pa.array([source.name for source in ledger.sources]).take(files)
        columns["line"] = np.array([source.first_line for source in ledger.sources])[files] + to_numpy(batch["_line"])
    return ledger.attach(with_columns(batch, columns))


def note_arranged(rows: pa.RecordBatch, workspace: Workspace, encoding: Encoding) -> pa.RecordBatch:
    ledger = Ledger.of(rows)
    tally = Tally.of(ledger)
    receipt = Arranged(tally.ledger, tally.reasons, _write_rejects(ledger, encoding.folder), dict(_samples(rows)))
    receipts.ARRANGED.write(workspace, ledger.order, receipt)
    Metrics.counter("malmoi", "records_rejected").inc(len(ledger.rejects))
    return rows


def note_written(shard: Shard, workspace: Workspace) -> None:
    receipts.WRITTEN.write(workspace, f"{shard.split}-{shard.index:05}", shard)
    Metrics.counter("malmoi", "rows_written").inc(shard.rows)


def _load(chunk: Chunk, workspace: Workspace) -> pa.RecordBatch:
    batch = token_cache.load(workspace.cache, chunk.key)
    if batch is None:
        raise MalmoiError(f"a token file in {workspace.cache} was removed or damaged during the run; run again")
    place = {"order": chunk.order, "sources": [piece.source for piece in chunk.pieces]}
    return Ledger.of(batch).model_copy(update=place).attach(batch)


def _tally_records(batch: pa.RecordBatch) -> Tally:
    ledger = Ledger.of(batch)
    ledger.tally(batch, "records")
    for name in counted_columns(batch):
        ledger.tally(batch, "counted", np.diff(to_numpy(batch[name].offsets)))
    return Tally.of(ledger)


def _tally_labels(ledger: Ledger, batch: pa.RecordBatch) -> None:
    labelled = batch.select(["_split", "labels"]).filter(batch["labels"].is_valid())
    values = to_numpy(labelled["labels"])
    if values.dtype.kind == "f":  # to two digits, which is enough for a histogram
        distinct, which = np.unique(values, return_inverse=True)
        values = np.array([float(f"{value:.2g}") for value in distinct.tolist()])[which]
    if len(np.unique(values)) <= _MOST_LABELS:
        ledger.tally_values(labelled, "labels", values)


def _samples(rows: pa.RecordBatch) -> Iterator[tuple[str, list[Sample]]]:
    is_early = to_numpy(rows["_record"]) < _SAMPLE_ROWS
    for split, mask in rows_by_split(rows) if is_early.any() else ():
        yield (
            split,
            [
                Sample(
                    input_ids=rows["input_ids"][row].values[:_SAMPLE_TOKENS].to_pylist(),
                    label=rows["labels"][row].as_py() if "labels" in rows.schema.names else None,
                )
                for row in np.flatnonzero(mask & is_early)[:_SAMPLE_ROWS].tolist()
            ],
        )


def _write_rejects(ledger: Ledger, folder: str) -> StoredFile | None:
    if not ledger.rejects:
        return None
    lines = []
    for file, line, reason, raw in sorted(ledger.rejects):
        source = ledger.sources[file]
        entry = {"file": source.path, "line": source.first_line + line, "reason": reason, "raw": raw}
        lines.append(json.dumps(entry, ensure_ascii=False) + "\n")
    path, data = f"rejects/{ledger.order:06}.jsonl", "".join(lines).encode(errors="backslashreplace")
    storage.write(storage.join(folder, path), data)
    return StoredFile(path, len(data), hashlib.sha256(data).hexdigest(), len(lines))
