"""Comparing the records of all chunks. Only hashes move between workers, and verdicts wait in the work folder."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from malmoi.transforms.beam.grouping import GroupRows
from malmoi.transforms.beam.steps import ArrowRows, Restart, Step, WorkItems
from malmoi.transforms.cleaning.matching.fingerprints import list_fingerprints, match_fingerprints
from malmoi.transforms.cleaning.matching.keys import Verdict
from malmoi.transforms.core import Batch
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.sources.files.file_ranges import Chunk

from ...config.model import Config
from ..job import Job
from ..results import COMPARED, DEDUPLICATED, Totals, check_equal
from ..workspace import Workspace
from .key_matching import MatchKeys, check_keys, mark_short_texts
from .marks import EXACT, by_chunk, mark_places
from .tokens import ChunkTokens, token_totals


def drop_matches(
    batches: beam.PCollection, job: Job, tokens: ChunkTokens, items: WorkItems, chunks: Sequence[Chunk]
) -> beam.PCollection:
    """Batches -> batches without duplicates, near duplicates, contaminated records and leaks."""
    config, flow, grouping = tokens.config, batches, job.grouping(sum(chunk.size for chunk in chunks))
    if config.compares_records:
        flow = (
            flow
            | Step(list_fingerprints, grouping.partitions, output=ArrowRows)
            | "by_fingerprint" >> GroupRows(grouping, partial(_judge_fingerprints, tokens, grouping.partitions))
            | "by_chunk" >> GroupRows(grouping, partial(_mark, tokens.workspace), output=Any)
        )
    if config.matches_keys:
        flow |= MatchKeys(job, tokens, items, chunks)
    return flow | "after_comparing" >> Restart(items) | Step(_load_remaining, tokens)


def check_comparing(config: Config, workspace: Workspace, before: Totals, after: Totals) -> None:
    """Fail unless all records were compared, and all verdicts arrived. The totals are from before and after that."""
    if config.compares_records:
        records, verdicts = np.sum([(0, 0), *COMPARED.read_all(workspace)], axis=0).tolist()
        check_equal("fingerprints", before.total("records"), records)
        check_equal("verdicts", verdicts, after.total(f"marked {EXACT}"))
    if config.matches_keys:
        check_keys(workspace, after)


def _judge_fingerprints(
    tokens: ChunkTokens, partitions: int, partition: int, listed: Iterable[pa.RecordBatch]
) -> pa.RecordBatch:
    """The verdicts on one partition of fingerprints, ready to be grouped by chunk."""
    matches, clean = match_fingerprints(listed), tokens.config.clean
    verdicts = (matches.is_duplicate & clean.deduplicate) * int(Verdict.DUPLICATE)
    if clean.drop_leaks:
        verdicts |= matches.is_leak * int(Verdict.LEAK)
    elif not clean.decontaminate:  # which leaves train no such record
        verdicts |= matches.is_in_train * int(Verdict.IN_TRAIN)
    places = to_numpy(matches.records["chunk"]).astype(np.int64) << 32 | to_numpy(matches.records["row"])
    judged = pa.record_batch({"place": places, "verdict": verdicts.astype(np.uint8)}).filter(pa.array(verdicts > 0))
    COMPARED.write(tokens.workspace, partition, (len(matches.records), len(judged)))
    return by_chunk(judged, "place", partitions)


def _mark(workspace: Workspace, partition: int, judged: Iterable[pa.RecordBatch]) -> None:
    mark_places(workspace, EXACT, pa.concat_batches(list(judged)))


def _load_remaining(chunk: Chunk, tokens: ChunkTokens) -> Batch:
    if tokens.config.clean.decontaminate:
        mark_short_texts(chunk, tokens)
    batch = tokens.load(chunk)
    DEDUPLICATED.write(tokens.workspace, chunk.order, token_totals(batch))
    return batch
