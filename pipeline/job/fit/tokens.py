"""A chunk's tokens, as workers make them, and load them again in later steps."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow.compute as pc

from malmoi.transforms.beam.graph import Transform
from malmoi.transforms.beam.steps import Start, Step, WorkItems
from malmoi.transforms.cleaning.matching.fingerprints import FINGERPRINTS
from malmoi.transforms.cleaning.matching.keys import Verdict
from malmoi.transforms.cleaning.steps.duplicates import (
    DECONTAMINATE,
    DEDUPLICATE,
    DROP_LEAKS,
    NEAR_DUPLICATES,
    Comparison,
)
from malmoi.transforms.core import Batch, Stats, add_excerpts, filter_out
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.core.columns import COMPARED, SPLIT, TRAIN
from malmoi.transforms.errors import MalmoiError
from malmoi.transforms.functions.function import functions_of
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.sources.records import read_chunk
from malmoi.transforms.tasks.preprocessor import Preprocessor
from malmoi.transforms.tasks.task import Task
from malmoi.transforms.vocabulary.counting import counted_columns

from ...versions.manifest import IN_TRAIN
from ..plan import Plan
from ..results import Totals
from ..workspace import Workspace
from .marks import read_marks, ways_of_matching
from .token_cache import TokenCache

_FILTERS = {
    DEDUPLICATE: Verdict.DUPLICATE,
    NEAR_DUPLICATES: Verdict.NEAR_DUPLICATE,
    DECONTAMINATE: Verdict.CONTAMINATED,
    DROP_LEAKS: Verdict.LEAK,
}


@dataclass(frozen=True)
class ChunkTokens:
    """Reads a chunk on a worker, and loads its tokens again in later steps."""

    preprocessor: Preprocessor
    comparison: Comparison
    workspace: Workspace
    cache: TokenCache

    @classmethod
    def of(cls, plan: Plan, workspace: Workspace) -> "ChunkTokens":
        preprocessor, cache = workspace.located(plan.config.preprocessor), TokenCache.of(plan, workspace.cache)
        return cls(preprocessor, plan.config.comparison, workspace, cache)

    def read(self, chunk: Chunk, force: bool) -> Batch:
        """A chunk's tokens if the cache has them, and else its records."""
        if not force and (cached := self.cache.load(chunk)) is not None:
            return cached
        return replace(read_chunk(chunk, self.cache.source), cache_file=self.cache.path(chunk))

    def read_unfiltered_evaluation(self, chunk: Chunk) -> Batch:
        """A chunk's records of other splits than train, cleaned without any step that could leave one out."""
        batch = read_chunk(chunk, self.cache.source)
        batch = batch.select(to_numpy(pc.not_equal(batch[SPLIT], TRAIN)))
        for encoder in self.preprocessor.encoders:
            cleaner = encoder.cleaner.for_serving().only(lambda step: not functions_of(step))
            batch = batch.on_fields(encoder.fields, cleaner.serve)
        return batch

    def load_cached(self, chunk: Chunk) -> Batch:
        """A chunk's batch as it was tokenized."""
        if (batch := self.cache.load(chunk)) is None:
            raise MalmoiError(f"a token file in {self.cache.folder} was removed or damaged during the run; run again")
        return batch

    def load(self, chunk: Chunk) -> Batch:
        """A chunk's tokens, without the records that comparing has ruled out, and with offsets only if wanted."""
        unwanted = [COMPARED, *FINGERPRINTS]
        unwanted += (
            [] if self.preprocessor.needs_offsets else [each.offsets for each in self.preprocessor.task.text_fields]
        )
        batch = self.load_cached(chunk).with_columns(dict.fromkeys(unwanted))
        return self._apply_verdicts(batch, chunk) if self.comparison.is_on else batch

    def _apply_verdicts(self, batch: Batch, chunk: Chunk) -> Batch:
        stats, verdicts = Stats(), np.zeros(len(batch), np.uint8)
        for way in ways_of_matching(self.comparison):
            rows, marks = read_marks(self.workspace, way, chunk.order)
            np.bitwise_or.at(verdicts, rows, marks)
            stats.add(chunk.split, f"marked {way}", len(rows))
        batch = batch.add_stats(stats)
        for step, verdict in _FILTERS.items():
            is_unwanted = verdicts & int(verdict) > 0
            batch, verdicts = filter_out(batch, is_unwanted, step), verdicts[~is_unwanted]
        if not verdicts.any():
            return batch
        is_in_train = verdicts & int(Verdict.IN_TRAIN) > 0
        batch = add_excerpts(batch.count(IN_TRAIN, is_in_train), IN_TRAIN, is_in_train)
        return batch.count("records_near_train", verdicts & int(Verdict.NEAR_TRAIN) > 0)


@dataclass(eq=False)
class ReadChunks(Transform):
    """Starts a pipeline with a batch for each work item, which `read(item, *arguments)` gives."""

    items: WorkItems
    task: Task = field()
    read: Callable[..., Batch]
    arguments: tuple[Any, ...]

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        return pipeline | Start(self.items) | Step(self.read, *self.arguments)


def token_totals(batch: Batch) -> Totals:
    """A tokenized batch's totals, with its `records` and the tokens that a vocabulary would count, by field."""
    batch = batch.count("records")
    for text, name in zip(batch.text_fields("tokens"), counted_columns(batch), strict=True):
        batch = batch.count(f"counted {text.name}", np.diff(to_numpy(batch[name].offsets)))
    return Totals.of(batch)
