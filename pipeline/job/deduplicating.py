"""Comparing the records of all chunks, to drop duplicates and to count those that train has too."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from malmoi.transforms.batches import with_columns
from malmoi.transforms.batches.arrays import to_numpy
from malmoi.transforms.batches.columns import PARTITION
from malmoi.transforms.cleaning import DEDUPLICATE, list_fingerprints, match_fingerprints
from malmoi.transforms.plumbing import Grouping, GroupRows, Restart, Step
from malmoi.transforms.reading import Chunk

from .receipts import COMPARED, DEDUPLICATED, ComparedPartition, Tally, add_counts, add_histograms, check_equal
from .tokens import ChunkTokens, tally_tokens


def deduplicate(
    batches: beam.PCollection, tokens: ChunkTokens, chunks: list[Chunk], grouping: Grouping
) -> beam.PCollection:
    """Add the steps to a pipeline. Only fingerprints move between workers; the tokens are then loaded again."""
    return (
        batches
        | Step(list_fingerprints, grouping.partitions)
        | "by_fingerprint" >> GroupRows(grouping, partial(_find_duplicates, tokens, grouping.partitions))
        | "by_chunk" >> GroupRows(grouping, partial(_mark_duplicates, tokens), output=Any)
        | "after_comparing" >> Restart(chunks)
        | Step(_load_deduplicated, tokens)
    )


def read_deduplicated(tokens: ChunkTokens, chunks: int) -> tuple[list[Tally], Counter[str]]:
    """The chunks' tallies without duplicates, and how many records of each split train has too."""
    compared, tallies = COMPARED.read_all(tokens.workspace), DEDUPLICATED.read(tokens.workspace, chunks)
    splits = tokens.config.input.split_names
    records = sum(counts["records"] for counts in add_counts(tallies, splits).values())
    dropped = sum(each.get("filtered", Counter())[DEDUPLICATE] for each in add_histograms(tallies, splits).values())
    check_equal("fingerprints", records + dropped, sum(each.records for each in compared))
    check_equal("duplicates", sum(each.duplicates for each in compared), dropped)
    return tallies, sum((each.in_train for each in compared), Counter[str]())


def _find_duplicates(
    tokens: ChunkTokens, partitions: int, partition: int, listed: Iterable[pa.RecordBatch]
) -> pa.RecordBatch:
    """The `chunk` and `row` of each duplicate in one partition of fingerprints, ready to be grouped by chunk."""
    matches, drops = match_fingerprints(listed), tokens.config.clean.deduplicate
    places = matches.records.select(["chunk", "row"]).filter(pa.array(matches.is_duplicate & drops))
    receipt = ComparedPartition(len(matches.records), len(places), matches.count_in_train(with_duplicates=not drops))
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
