"""Comparing the records of all chunks, to drop duplicates and to count those that train has too."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.batches import EXCERPTS, Ledger, deserialize, serialize, with_columns
from malmoi.transforms.batches.arrays import to_numpy
from malmoi.transforms.batches.columns import PARTITION
from malmoi.transforms.cleaning import DEDUPLICATE, list_fingerprints, match_fingerprints
from malmoi.transforms.plumbing import Grouping, GroupRows, Restart, Step, WorkItems
from malmoi.transforms.reading import Chunk

from .receipts import COMPARED, DEDUPLICATED, ComparedPartition, Tally, check_equal
from .tokens import ChunkTokens, tally_tokens
from .workspace import Workspace


def deduplicate(
    batches: beam.PCollection, tokens: ChunkTokens, chunks: WorkItems, grouping: Grouping
) -> beam.PCollection:
    """Batches -> batches without duplicates. Only fingerprints move between workers; the tokens are loaded again."""
    return (
        batches
        | Step(list_fingerprints, grouping.partitions)
        | "by_fingerprint" >> GroupRows(grouping, partial(_find_duplicates, tokens, grouping.partitions))
        | "by_chunk" >> GroupRows(grouping, partial(_mark_duplicates, tokens), output=Any)
        | "after_comparing" >> Restart(chunks)
        | Step(_load_deduplicated, tokens)
    )


def store_fingerprints(batch: pa.RecordBatch, workspace: Workspace, grouping: Grouping) -> pa.RecordBatch:
    """Put a batch's fingerprints aside for `compare_stored`, and pass the batch on."""
    listed = list_fingerprints(batch, grouping.partitions)
    storage.write(workspace.path("fingerprints", str(Ledger.of(batch).order)), serialize(listed))
    return batch


def compare_stored(
    finished: beam.PCollection, tokens: ChunkTokens, chunks: int, grouping: Grouping
) -> beam.PCollection:
    """Only count the records that train has too, which can wait for the pipeline's end and needs no tokens."""
    return (
        finished
        | "before_comparing" >> Restart(range(chunks))
        | Step(_load_fingerprints, tokens.workspace)
        | "by_fingerprint" >> GroupRows(grouping, partial(_find_duplicates, tokens, grouping.partitions))
    )


@dataclass(frozen=True)
class InTrain:
    """The records of other splits that train has too."""

    counts: Counter[str] = field(default_factory=Counter)
    first: tuple[tuple[int, int], ...] = ()
    """The chunk and row of the first few in each split."""


def find_in_train(workspace: Workspace, tally: Tally) -> InTrain:
    """Add up the partitions' findings, and check that all of the tally's records were compared."""
    compared = list(COMPARED.read_all(workspace))
    records = sum(counts["records"] for counts in tally.counts.values())
    dropped = sum(tally.histogram(split, "filtered")[DEDUPLICATE] for split in tally.counts)
    check_equal("fingerprints", records + dropped, sum(each.records for each in compared))
    check_equal("duplicates", sum(each.duplicates for each in compared), dropped)
    first = _first_of_each_split(place for each in compared for place in each.first_in_train)
    return InTrain(sum((each.in_train for each in compared), Counter[str]()), tuple(place[1:] for place in first))


def _first_of_each_split(places: Iterable[tuple[str, int, int]]) -> list[tuple[str, int, int]]:
    return [place for _, group in groupby(sorted(places), lambda place: place[0]) for place in islice(group, EXCERPTS)]


def _load_fingerprints(chunk_order: int, workspace: Workspace) -> pa.RecordBatch:
    return deserialize(storage.read(workspace.path("fingerprints", str(chunk_order))))


def _find_duplicates(
    tokens: ChunkTokens, partitions: int, partition: int, listed: Iterable[pa.RecordBatch]
) -> pa.RecordBatch:
    """The `chunk` and `row` of each duplicate in one partition of fingerprints, ready to be grouped by chunk."""
    matches, drops = match_fingerprints(listed), tokens.config.clean.deduplicate
    places = matches.records.select(["chunk", "row"]).filter(pa.array(matches.is_duplicate & drops))
    in_train = matches.in_train(with_duplicates=not drops).select(["split", "chunk", "row"]).to_pydict()
    first = _first_of_each_split(zip(*in_train.values(), strict=True))
    receipt = ComparedPartition(len(matches.records), len(places), Counter(in_train["split"]), first)
    COMPARED.write(tokens.workspace, partition, receipt)
    return with_columns(places, {PARTITION: (to_numpy(places["chunk"]) % partitions).astype(np.uint16)})


def _mark_duplicates(tokens: ChunkTokens, partition: int, batches: Iterable[pa.RecordBatch]) -> None:
    places = pa.concat_batches(list(batches))
    chunks, rows = to_numpy(places["chunk"]), to_numpy(places["row"])
    for chunk in np.unique(chunks).tolist():
        tokens.mark_duplicates(chunk, rows[chunks == chunk])


def _load_deduplicated(chunk: Chunk, tokens: ChunkTokens) -> pa.RecordBatch:
    batch = tokens.load(chunk)
    DEDUPLICATED.write(tokens.workspace, chunk.order, tally_tokens(batch))
    return batch
