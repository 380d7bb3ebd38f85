"""Comparing the records of all chunks. Only hashes move between workers, and verdicts wait in the work folder."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from malmoi.transforms.beam.grouping import GroupRows
from malmoi.transforms.beam.steps import ArrowRows, Restart, Step, WorkItems
from malmoi.transforms.cleaning.matching.fingerprints import list_fingerprints, match_fingerprints
from malmoi.transforms.cleaning.matching.keys import Verdict
from malmoi.transforms.cleaning.steps.duplicates import Comparison
from malmoi.transforms.core import Batch, with_columns
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.sources.files.file_ranges import Chunk

from ..appending.history import StoredChunk, load_fingerprints
from ..exchange import WorkList
from ..job import Job
from ..layout import ByChunk, Layout
from ..results import COMPARED, DEDUPLICATED, Totals, check_equal
from ..workspace import Workspace
from .key_matching import MatchKeys, check_keys, mark_short_texts
from .marks import EXACT, by_chunk, count_marks, mark_places
from .tokens import ChunkTokens, token_totals

_BYTES_A_FINGERPRINT = 50


@dataclass(eq=False)
class DropMatches(beam.PTransform):
    """Batches -> batches without duplicates, near duplicates, contaminated records and leaks.

    It matches fingerprints as `Deduplicate` does. But the batches wait in the token cache, and not in a shuffle.
    """

    job: Job
    tokens: ChunkTokens
    items: WorkItems
    layout: Layout

    def expand(self, flow: beam.PCollection) -> beam.PCollection:
        job, tokens, items, layout = self.job, self.tokens, self.items, self.layout
        stored_bytes = _BYTES_A_FINGERPRINT * sum(chunk.records for chunk in layout.stored_chunks)
        grouping = job.grouping(sum(chunk.size for chunk in layout.chunks) + stored_bytes)
        if layout.stored_chunks:  # two sources would be two leaves, so all fingerprints are loaded in one step
            path, listed = job.workspace.path("work", "fingerprints"), [*layout.stored_chunks, *layout.chunks]
            flow = (
                flow
                | "with_history" >> Restart(WorkList.write(path, StoredChunk | Chunk, listed))
                | Step(_load_fingerprints, tokens)
            )
        if tokens.comparison.by_fingerprints:
            judge = partial(_judge_fingerprints, tokens, layout.segments, grouping.partitions)
            flow = (
                flow
                | Step(list_fingerprints, grouping.partitions, output=ArrowRows)
                | "by_fingerprint" >> GroupRows(grouping, judge)
                | "by_chunk" >> GroupRows(grouping, partial(_mark, tokens.workspace), output=Any)
            )
        if tokens.comparison.by_keys:
            compared, path = [*layout.chunks, *layout.benchmarks], job.workspace.path("work", "compare")
            flow |= MatchKeys(
                job, tokens, WorkList.write(path, Chunk, compared) if layout.benchmarks else items, compared
            )
        return flow | "after_comparing" >> Restart(items) | Step(_load_remaining, tokens)


def check_comparing(
    comparison: Comparison, workspace: Workspace, before: Totals, after: Totals, stored: list[StoredChunk]
) -> None:
    """Fail unless all records were compared, and all verdicts arrived. The totals are from before and after that."""
    if comparison.by_fingerprints:
        records, verdicts = np.sum([(0, 0), *COMPARED.read_all(workspace)], axis=0).tolist()
        check_equal("fingerprints", before.total("records") + sum(chunk.records for chunk in stored), records)
        on_stored = count_marks(workspace, EXACT, {chunk.order for chunk in stored}) if stored else 0
        check_equal("verdicts", verdicts, after.total(f"marked {EXACT}") + on_stored)
    if comparison.by_keys:
        check_keys(workspace, after)


def _load_fingerprints(chunk: StoredChunk | Chunk, tokens: ChunkTokens) -> Batch:
    return load_fingerprints(chunk) if isinstance(chunk, StoredChunk) else tokens.load_cached(chunk)


def _judge_fingerprints(
    tokens: ChunkTokens, segments: ByChunk[int], partitions: int, partition: int, listed: Iterable[pa.RecordBatch]
) -> pa.RecordBatch:
    """The verdicts on one partition of fingerprints, ready to be grouped by chunk."""

    def with_segments(rows: pa.RecordBatch) -> pa.RecordBatch:
        runs = np.searchsorted(segments.starts, to_numpy(rows["chunk"]), "right") - 1
        return with_columns(rows, {"segment": np.array(segments.values)[runs]})

    # Of equal records the one stays that came first, whether or not this run reads its segment.
    place = ("segment", "chunk", "row") if segments else ("chunk", "row")
    matches, comparison = (
        match_fingerprints(map(with_segments, listed) if segments else listed, place),
        tokens.comparison,
    )
    verdicts = (matches.is_duplicate & comparison.deduplicate) * int(Verdict.DUPLICATE)
    if comparison.drop_leaks:
        verdicts |= matches.is_leak * int(Verdict.LEAK)
    elif not comparison.decontaminate:  # which leaves train no such record
        verdicts |= matches.is_in_train * int(Verdict.IN_TRAIN)
    places = to_numpy(matches.records["chunk"]).astype(np.int64) << 32 | to_numpy(matches.records["row"])
    judged = pa.record_batch({"place": places, "verdict": verdicts.astype(np.uint8)}).filter(pa.array(verdicts > 0))
    COMPARED.write(tokens.workspace, partition, (len(matches.records), len(judged)))
    return by_chunk(judged, "place", partitions)


def _mark(workspace: Workspace, partition: int, judged: Iterable[pa.RecordBatch]) -> None:
    mark_places(workspace, EXACT, pa.concat_batches(list(judged)))


def _load_remaining(chunk: Chunk, tokens: ChunkTokens) -> Batch:
    if tokens.comparison.decontaminate:
        mark_short_texts(chunk, tokens)
    batch = tokens.load(chunk)
    DEDUPLICATED.write(tokens.workspace, chunk.order, token_totals(batch))
    return batch
