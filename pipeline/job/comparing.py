"""Comparing the records of all chunks, to drop those that match and to count those that train has too."""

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
from malmoi.transforms.batches import EXCERPTS, Ledger, deserialize, serialize
from malmoi.transforms.batches.arrays import Array, to_numpy
from malmoi.transforms.batches.columns import PARTITION
from malmoi.transforms.cleaning import DEDUPLICATE, judge_keys, list_fingerprints, list_keys, match_fingerprints
from malmoi.transforms.plumbing import Grouping, GroupRows, Restart, Step, WorkItems
from malmoi.transforms.reading import Chunk

from ..config import Config
from .receipts import COMPARED, COMPARED_AT_END, DEDUPLICATED, JUDGED, ComparedPartition, Tally, check_equal
from .tokens import DUPLICATES, VERDICTS, ChunkTokens, tally_tokens
from .workspace import Workspace


def drop_matches(
    batches: beam.PCollection, tokens: ChunkTokens, chunks: WorkItems, grouping: Grouping
) -> beam.PCollection:
    """Batches -> batches without duplicates, near duplicates and contaminated records.

    Only hashes move between workers. The tokens are loaded again.
    """
    config, flow = tokens.config, batches
    if config.clean.deduplicate:
        flow = (
            flow
            | Step(list_fingerprints, grouping.partitions)
            | "by_fingerprint" >> GroupRows(grouping, partial(_find_duplicates, tokens, grouping.partitions, True))
            | "by_chunk" >> GroupRows(grouping, partial(_mark_rows, tokens, DUPLICATES), output=Any)
        )
    if config.matches_keys:
        if config.clean.deduplicate:
            flow = flow | "before_keys" >> Restart(chunks) | Step(tokens.load_cached)
        flow = (
            flow
            | Step(_list_keys, tokens, grouping.partitions)
            | "by_key" >> GroupRows(grouping, partial(_judge_keys, tokens.workspace, grouping.partitions))
            | "verdicts_by_chunk" >> GroupRows(grouping, partial(_mark_rows, tokens, VERDICTS), output=Any)
        )
    return flow | "after_comparing" >> Restart(chunks) | Step(_load_remaining, tokens)


def compares_at_end(config: Config) -> bool:
    """Whether the records that train has too are counted by a pass of their own, among those that are left."""
    return len(config.input.split_names) > 1 and (config.matches_keys or not config.clean.deduplicate)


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
        | "by_last_fingerprint" >> GroupRows(grouping, partial(_find_duplicates, tokens, grouping.partitions, False))
    )


@dataclass(frozen=True)
class InTrain:
    """The records of other splits that train has too."""

    counts: Counter[str] = field(default_factory=Counter)
    first: tuple[tuple[int, int], ...] = ()
    """The chunk and row of the first few in each split."""


def find_in_train(config: Config, workspace: Workspace, before: Tally, after: Tally) -> InTrain:
    """Add up the partitions' findings, and check that all was compared. The tallies are from before and after that."""

    def total(tally: Tally, name: str) -> int:
        return sum(counts[name] for counts in tally.counts.values())

    compared: list[ComparedPartition] = []
    if config.clean.deduplicate:
        compared = list(COMPARED.read_all(workspace))
        dropped = sum(after.histogram(split, "filtered")[DEDUPLICATE] for split in after.counts)
        check_equal("fingerprints", total(before, "records"), sum(each.records for each in compared))
        check_equal("duplicates", sum(each.duplicates for each in compared), dropped)
    if config.matches_keys:
        check_equal("keys", total(before, "keys"), sum(JUDGED.read_all(workspace)))
    if compares_at_end(config):
        compared = list(COMPARED_AT_END.read_all(workspace))
        check_equal("fingerprints", total(after, "records"), sum(each.records for each in compared))
    first = _first_of_each_split(place for each in compared for place in each.first_in_train)
    return InTrain(sum((each.in_train for each in compared), Counter[str]()), tuple(place[1:] for place in first))


def _first_of_each_split(places: Iterable[tuple[str, int, int]]) -> list[tuple[str, int, int]]:
    return [place for _, group in groupby(sorted(places), lambda place: place[0]) for place in islice(group, EXCERPTS)]


def _load_fingerprints(chunk_order: int, workspace: Workspace) -> pa.RecordBatch:
    return deserialize(storage.read(workspace.path("fingerprints", str(chunk_order))))


def _find_duplicates(
    tokens: ChunkTokens, partitions: int, drops: bool, partition: int, listed: Iterable[pa.RecordBatch]
) -> pa.RecordBatch:
    """The `chunk` and `row` of each duplicate in one partition of fingerprints, ready to be grouped by chunk."""
    matches = match_fingerprints(listed)
    places = matches.records.select(["chunk", "row"]).filter(pa.array(matches.is_duplicate & drops))
    in_train = matches.in_train(with_duplicates=not drops).select(["split", "chunk", "row"]).to_pydict()
    first = _first_of_each_split(zip(*in_train.values(), strict=True))
    receipt = ComparedPartition(len(matches.records), len(places), Counter(in_train["split"]), first)
    (COMPARED if drops else COMPARED_AT_END).write(tokens.workspace, partition, receipt)
    return _by_chunk(to_numpy(places["chunk"]), to_numpy(places["row"]), partitions)


def _list_keys(batch: pa.RecordBatch, tokens: ChunkTokens, partitions: int) -> pa.RecordBatch:
    return list_keys(batch, tokens.config.input.split_names, partitions)


def _judge_keys(
    workspace: Workspace, partitions: int, partition: int, listed: Iterable[pa.RecordBatch]
) -> pa.RecordBatch:
    batches = list(listed)
    places, verdicts = judge_keys(batches)
    JUDGED.write(workspace, partition, sum(map(len, batches)))
    return _by_chunk(places >> 32, (places & 0xFFFFFFFF) << 3 | verdicts, partitions)


def _by_chunk(chunks: Array, rows: Array, partitions: int) -> pa.RecordBatch:
    return pa.record_batch({"chunk": chunks, "row": rows, PARTITION: (chunks % partitions).astype(np.uint16)})


def _mark_rows(tokens: ChunkTokens, kind: str, partition: int, batches: Iterable[pa.RecordBatch]) -> None:
    places = pa.concat_batches(list(batches))
    chunks, rows = to_numpy(places["chunk"]), to_numpy(places["row"])
    for chunk in np.unique(chunks).tolist():
        tokens.mark(kind, chunk, rows[chunks == chunk])


def _load_remaining(chunk: Chunk, tokens: ChunkTokens) -> pa.RecordBatch:
    batch = tokens.load(chunk, to_compare=compares_at_end(tokens.config))
    DEDUPLICATED.write(tokens.workspace, chunk.order, tally_tokens(batch))
    return batch
