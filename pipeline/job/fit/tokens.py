"""A chunk's tokens: reading it, the token cache, and loading them again in later steps."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam
import google_crc32c
import numpy as np
import pyarrow.compute as pc

from malmoi.transforms import storage
from malmoi.transforms.beam.graph import Transform
from malmoi.transforms.beam.steps import Start, Step, WorkItems
from malmoi.transforms.cleaning.cleaner import Cleaner
from malmoi.transforms.cleaning.matching.fingerprints import FINGERPRINTS
from malmoi.transforms.cleaning.matching.keys import Verdict
from malmoi.transforms.cleaning.matching.texts import with_compared_texts
from malmoi.transforms.cleaning.steps.duplicates import (
    DECONTAMINATE,
    DEDUPLICATE,
    DROP_LEAKS,
    NEAR_DUPLICATES,
    Comparison,
)
from malmoi.transforms.core import Batch, Stats, add_excerpts, filter_out, list_rejects
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.core.columns import BENCHMARK, COMPARED, SPLIT, TRAIN
from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.functions.function import working_folders
from malmoi.transforms.functions.read_files import are_unchanged
from malmoi.transforms.sources.columns import place_columns
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.sources.records import read_chunk
from malmoi.transforms.sources.source import Source
from malmoi.transforms.sources.splits import Cutoffs
from malmoi.transforms.sources.weights import weight_of
from malmoi.transforms.tasks.preprocessor import Preprocessor
from malmoi.transforms.tasks.task import Task
from malmoi.transforms.vocabulary.counting import counted_columns

from ...versions.identity import describe_source, describe_tokenizing, digest
from ...versions.manifest import IN_TRAIN
from ..plan import Plan
from ..results import Totals
from ..workspace import Workspace
from .marks import read_marks, ways_of_matching

_FILTERS = {
    DEDUPLICATE: Verdict.DUPLICATE,
    NEAR_DUPLICATES: Verdict.NEAR_DUPLICATE,
    DECONTAMINATE: Verdict.CONTAMINATED,
    DROP_LEAKS: Verdict.LEAK,
}


@dataclass(frozen=True)
class TokenCache:
    """A file for each chunk, with its tokenized batch as Arrow and then a CRC-32C of that."""

    folder: str
    settings_hash: str
    """A hash of everything but the text that decides the tokens."""
    has_offsets: bool
    has_fingerprints: bool
    has_cleaned_fingerprints: bool
    """They find leaks between splits. An appending run stores them for later nights, even if it has one split."""
    has_texts: bool
    has_filtered: bool
    source: Source
    cutoffs: Cutoffs

    @classmethod
    def of(cls, plan: Plan, folder: str) -> "TokenCache":
        """The cache for a plan. For a slow tokenizer it stores offsets and fingerprints unasked, to spare a rerun."""
        config = plan.config
        can_have_offsets = all(step.keeps_offsets for step in config.cleaning_steps)
        has_offsets = config.preprocessor.needs_offsets or (can_have_offsets and config.tokenizer.caches_offsets)
        is_slow, compares = plan.chunk_bytes < config.chosen_task.chunk_bytes, config.comparison.by_fingerprints
        contents = (
            has_offsets,
            is_slow or compares,
            is_slow or (compares and (len(config.comparison.splits) > 1 or config.output.append)),
            config.output.writes_texts or config.output.filtered,
            config.output.filtered,
        )
        described = describe_tokenizing(config, plan.final_tokenizer_files)
        settings_hash = digest([described, *contents, plan.cutoffs, *working_folders(config.functions)])
        return cls(folder, settings_hash, *contents, config.source, plan.cutoffs)

    def store(self, batch: Batch) -> None:
        """Store a chunk's batch, without its place and its files' names, which may differ in a later run."""
        data = replace(batch, order=0, locations=(), cache_file="", source="").serialize()
        with storage.create(batch.cache_file) as stream:
            stream.write(data)
            stream.write(google_crc32c.value(data).to_bytes(4))

    def load(self, chunk: Chunk) -> Batch | None:
        """A chunk's batch; None if its file is missing or damaged, or a file that a function read has changed."""
        try:
            data = storage.read_buffer(self.path(chunk))
        except FileNotFoundError:
            return None
        content = data[: max(len(data) - 4, 0)]
        if not len(content) or google_crc32c.value(content).to_bytes(4) != bytes(data[len(content) :]):
            return None
        batch = Batch.deserialize(content)
        if not are_unchanged(batch.stats.files_read):
            return None
        return replace(
            batch,
            is_cached=True,
            order=chunk.order,
            source=chunk.source,
            locations=tuple(file_range.location for file_range in chunk.file_ranges),
        )

    def path(self, chunk: Chunk) -> str:
        source = self.source.members[chunk.source]
        file_ranges = [
            (
                file_range.sha256,
                file_range.parser,
                file_range.layout,
                place_columns(source, path),
                weight_of(source, path),
            )
            for file_range in chunk.file_ranges
            for path in [file_range.location.path]
        ]
        key = digest([self.settings_hash, describe_source(source), chunk.split, file_ranges])
        return storage.join(self.folder, f"{key[:32]}.tokens")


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
        return replace(self.read_records(chunk), cache_file=self.cache.path(chunk))

    def read_records(self, chunk: Chunk) -> Batch:
        return replace(
            read_chunk(chunk, self.cache.source, self.cache.cutoffs, self.cache.has_filtered), source=chunk.source
        )

    def rewrites_of(self, source: str) -> Cleaner:
        """Those of a source's own steps that change its texts."""
        return self.cache.source.members[source].cleaner.for_serving()

    def read_unfiltered_evaluation(self, chunk: Chunk, own: Cleaner) -> Batch:
        """A chunk's records of other splits than train, with the common rewrites and `own`, and no filter."""
        batch, encoders = self.read_records(chunk), self.preprocessor.encoders
        batch = batch.select(to_numpy(pc.not_equal(batch[SPLIT], TRAIN)))
        is_benchmark = chunk.split == BENCHMARK  # whose texts need not be the dataset's
        for encoder in encoders[:1] if is_benchmark else encoders:
            cleaner = encoder.cleaner.with_own(own).for_serving().only(lambda step: not step.runs_users_code)
            batch = batch.on_fields(batch.fields if is_benchmark else encoder.fields, cleaner.serve)
        return batch

    def load_compared(self, chunk: Chunk) -> Batch:
        """A chunk's batch with the texts to compare. A benchmark's is not in the cache, and may lose no record."""
        if chunk.split != BENCHMARK:
            return self.load_cached(chunk)
        batch = self.read_unfiltered_evaluation(chunk, Cleaner())
        for reject in list_rejects(batch):
            raise UserError(f"clean.{chunk.source}: {reject['file']}, line {reject['line']}: {reject['reason']}")
        return with_compared_texts(batch)

    def load_cached(self, chunk: Chunk) -> Batch:
        """A chunk's batch as it was tokenized."""
        if (batch := self.cache.load(chunk)) is None:
            raise MalmoiError(f"a token file in {self.cache.folder} was removed or damaged during the run; run again")
        return batch

    def load(self, chunk: Chunk) -> Batch:
        """A chunk's tokens, without the records that comparing has ruled out, and with offsets only if wanted."""
        batch = self.without_spare_columns(self.load_cached(chunk))
        return self._apply_verdicts(batch, chunk) if self.comparison.is_on else batch

    def without_spare_columns(self, batch: Batch) -> Batch:
        """Drop what the cache holds only for comparing records, or for other runs."""
        unwanted = [COMPARED, *FINGERPRINTS]
        unwanted += (
            [] if self.preprocessor.needs_offsets else [each.offsets for each in self.preprocessor.task.text_fields]
        )
        return batch.with_columns(dict.fromkeys(unwanted))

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
