"""The job's three pipelines. Each is one line from its tasks to one leaf, which every runner gets right."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import apache_beam as beam

from malmoi.transforms import (
    Arrange,
    BuildVocabulary,
    CleanText,
    CountTokens,
    Encode,
    Pad,
    ReadCorpus,
    Tokenize,
    WriteShards,
)
from malmoi.transforms.cleaning.duplicates import list_fingerprints
from malmoi.transforms.plumbing.grouping import Grouping, GroupRows
from malmoi.transforms.plumbing.steps import Barrier, Start, Step
from malmoi.transforms.reading.files import InputFile
from malmoi.transforms.reading.pieces import CHUNK_BYTES, Chunk
from malmoi.transforms.sequences.ptransforms import Pack
from malmoi.transforms.writing.ptransforms import Shuffle

from . import tasks
from .config import Config
from .manifest import VOCABULARY
from .tasks import Encoding
from .workspace import Workspace

PARENT = "parent.parquet"
_PARTITION_BYTES, _FEWEST_PARTITIONS, _MOST_PARTITIONS = 8 << 20, 4, 4096
_MOST_COUNT_PARTITIONS = 256  # one task ranks the best tokens of them all


def chunk_bytes(config: Config) -> int:
    """Smaller where tokenizing is slow, so that a small corpus too is spread over the workers."""
    if not config.tokenizer.uses_analyzer:
        return CHUNK_BYTES
    return CHUNK_BYTES // (4 if config.tokenizer.analyzer == "mecab" else 32)


@dataclass(frozen=True)
class Stages:
    """`config` is the one that workers get. `is_local` says that they share the driver's machine."""

    config: Config
    workspace: Workspace
    is_local: bool

    @property
    def keeps_offsets(self) -> bool:
        """Beside an analyzer these and the fingerprints cost little, and kept always they never make it run again."""
        return self.config.output.offsets or self.config.tokenizer.kind == "morph"

    @property
    def keeps_fingerprints(self) -> bool:
        return self.config.compares_records or self.config.tokenizer.uses_analyzer

    @property
    def counts_tokens(self) -> bool:
        return self.config.tokenizer.kind != "pretrained" and not self.config.vocabulary.reuse

    def scan(self, pipeline: beam.Pipeline, bundles: list[list[InputFile]]) -> None:
        numbered = sorted(enumerate(bundles), key=lambda task: -sum(file.size for file in task[1]))
        pipeline | Start(numbered) | Step(tasks.scan, self.config, self.workspace, chunk_bytes(self.config), output=Any)

    def tokenize(self, pipeline: beam.Pipeline, chunks: list[Chunk], force: bool) -> None:
        config, workspace = self.config, self.workspace
        chunks = sorted(chunks, key=lambda chunk: -chunk.size)
        grouping = self._grouping(sum(chunk.size for chunk in chunks))
        flow = (
            pipeline
            | Start(chunks)
            | Step(tasks.skip_if_cached, workspace, force, output=Any)
            | ReadCorpus(config.input)
            | CleanText(config.clean, self.keeps_offsets, self.keeps_fingerprints)
            | Tokenize(config.tokenizer, config.clean, self.keeps_offsets)
            | Step(tasks.exchange_with_cache, config, workspace)
        )
        if config.compares_records:
            flow = self._deduplicate(flow, chunks, grouping)
        if self.counts_tokens:
            counting = replace(grouping, partitions=min(grouping.partitions, _MOST_COUNT_PARTITIONS))
            parent = workspace.path(PARENT) if config.vocabulary.extend else None
            staging = workspace.path("shortlists")
            flow = (
                flow
                | CountTokens(config.vocabulary.fit_on, counting)
                | BuildVocabulary(config.vocabulary, config.tokenizer, config.reserves_special_tokens, parent, staging)
                | Step(tasks.store_vocabulary, workspace, output=Any)
            )
        if config.sequence.percentile:
            (
                flow
                | Step(tasks.finish, output=Any)
                | "after_vocabulary" >> Barrier(tasks.list_chunks, chunks)
                | "load_to_measure" >> Step(tasks.load_tokens, config, workspace)
                | Encode(workspace.path(VOCABULARY))
                | Step(tasks.measure, config, workspace, output=Any)
            )

    def write(
        self, pipeline: beam.Pipeline, work: list[tuple[Chunk, dict[str, int]]], encoding: Encoding, tokens: int
    ) -> None:
        config, workspace, vocabulary = self.config, self.workspace, self.workspace.path(VOCABULARY)
        rows = (
            pipeline
            | Start(sorted(work, key=lambda task: -task[0].size))
            | Step(tasks.load_records, config, workspace, encoding)
            | Encode(vocabulary, config.output.tokens)
            | Arrange(config.sequence, vocabulary)
            | Step(tasks.note_arranged, workspace, encoding)
        )
        if config.sequence.overflow == "pack":
            rows |= Pack(config.sequence.limit or 1, workspace.path("documents"))
        if config.output.shuffle_seed is not None:
            size = max(sum(chunk.size for chunk, _ in work), 4 * tokens)
            rows |= Shuffle(config.output.shuffle_seed, self._grouping(size))
        output = config.output.model_copy(update={"path": encoding.folder})
        pad = Pad(config.sequence, vocabulary, config.output.one_hot)
        shards = rows | WriteShards(output, pad, workspace.path("rows"), tuple(config.input.split_names))
        shards | Step(tasks.note_written, workspace, output=Any)

    def _deduplicate(self, batches: beam.PCollection, chunks: list[Chunk], grouping: Grouping) -> beam.PCollection:
        config, workspace = self.config, self.workspace
        compare = partial(tasks.compare, config=config, workspace=workspace, partitions=grouping.partitions)
        return (
            batches
            | Step(list_fingerprints, grouping.partitions)
            | "by_fingerprint" >> GroupRows(grouping, compare)
            | "by_chunk" >> GroupRows(grouping, partial(tasks.write_masks, workspace=workspace), output=Any)
            | Barrier(tasks.list_chunks, chunks)
            | Step(tasks.load_tokens, config, workspace)
            | Step(tasks.note_deduplicated, workspace)
        )

    def _grouping(self, size: int) -> Grouping:
        partitions = min(max(2 * -(-size // (2 * _PARTITION_BYTES)), _FEWEST_PARTITIONS), _MOST_PARTITIONS)
        return Grouping(partitions, self.workspace.path("spill") if self.is_local else None)
