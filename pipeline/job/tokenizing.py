"""The second stage: tokenize each chunk, compare the records, build the vocabulary, and measure the lengths."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics

from malmoi.transforms import BuildVocabulary, CountTokens, storage
from malmoi.transforms.batches import Ledger, schema_to_hex
from malmoi.transforms.batches.columns import KEPT, LABEL
from malmoi.transforms.errors import UserError
from malmoi.transforms.plumbing import Restart, Start, Step
from malmoi.transforms.reading import Chunk, LabelCensus, Scan, plan_chunks, take_census
from malmoi.transforms.sequences import text_sizes
from malmoi.transforms.tokenizing import encode
from malmoi.transforms.vocabulary import Vocabulary

from ..config import Config
from ..versions import VOCABULARY
from .decisions import sequence_settings
from .deduplicating import deduplicate, read_deduplicated
from .gates import check_reading
from .job import Job
from .plan import Plan
from .receipts import MEASURED, TOKENIZED, Tally, TokenizedChunk, add_counts, check_equal
from .tokens import ChunkTokens, tally_tokens
from .warnings import reading_warnings
from .workspace import Workspace

_PARENT = "parent.parquet"
_MOST_COUNT_PARTITIONS = 256  # one worker ranks the best tokens of them all


@dataclass(frozen=True)
class Tokenized:
    """What the stage leaves. The lists have an entry for each chunk."""

    chunks: list[Chunk]
    receipts: list[TokenizedChunk]
    tallies: list[Tally]
    """Without the duplicates."""
    lengths: list[Tally]
    """Empty unless `max_length` is to be measured."""
    in_train: Counter[str]
    vocabulary: Vocabulary

    @property
    def fresh_chunks(self) -> int:
        return sum(not receipt.was_cached for receipt in self.receipts)


def tokenize(job: Job, plan: Plan, scans: list[Scan]) -> Tokenized:
    config, workspace = plan.config, job.workspace
    chunks = plan_chunks(scans, config.input, plan.chunk_bytes)
    if not chunks:
        raise _no_records(config)
    if plan.parent:
        job.warn(plan.parent.warnings(config, plan.versions))
    _hand_files_to_workers(plan, workspace)

    job.run_pipeline("tokenize", partial(tokenize_graph, job, plan, chunks), TOKENIZED, len(chunks))

    receipts = TOKENIZED.read(workspace, len(chunks))
    tallies, in_train = [receipt.tally for receipt in receipts], Counter[str]()
    job.warn(reading_warnings(scans, tallies))
    check_reading(config, chunks, tallies)
    if not any(counts["records"] for counts in add_counts(tallies, config.input.split_names).values()):
        raise _no_records(config)
    if config.compares_records:
        tallies, in_train = read_deduplicated(ChunkTokens.of(plan, workspace), len(chunks))
    vocabulary = _read_vocabulary(config, workspace, tallies)
    lengths = MEASURED.read(workspace, len(chunks)) if config.sequence.percentile else []
    return Tokenized(chunks, receipts, tallies, lengths, in_train, vocabulary)


def tokenize_graph(job: Job, plan: Plan, chunks: list[Chunk], pipeline: beam.Pipeline) -> None:
    config, workspace, tokens = plan.config, job.workspace, ChunkTokens.of(plan, job.workspace)
    chunks = sorted(chunks, key=lambda chunk: -chunk.size)
    grouping = job.grouping(sum(chunk.size for chunk in chunks))

    flow = pipeline | Start(chunks) | Step(_tokenize_chunk, tokens, job.force)
    if config.compares_records:
        flow = deduplicate(flow, tokens, chunks, grouping)
    if config.counts_tokens:
        counting = replace(grouping, partitions=min(grouping.partitions, _MOST_COUNT_PARTITIONS))
        parent, staging = workspace.path(_PARENT) if config.vocabulary.extend else None, workspace.path("shortlists")
        flow = (
            flow
            | CountTokens(config.vocabulary.fit_on, counting)
            | BuildVocabulary(config.vocabulary, config.tokenizer, config.needs_special_tokens, parent, staging)
            | Step(_store_vocabulary, workspace, output=Any)
        )
    if config.sequence.percentile:
        flow | "after_vocabulary" >> Restart(chunks) | Step(_measure_lengths, tokens, output=Any)


def _hand_files_to_workers(plan: Plan, workspace: Workspace) -> None:
    """Put the tokenizer's files, and any vocabulary that exists already, into the work folder."""
    config = plan.config
    for name, data in plan.tokenizer_files.items():
        storage.write(workspace.path("tokenizer", name), data)
    if plan.parent:
        stored = storage.read(storage.join(plan.parent.folder, VOCABULARY))
        storage.write(workspace.path(_PARENT if config.vocabulary.extend else VOCABULARY), stored)
    elif not config.counts_tokens:
        _store_vocabulary(config.tokenizer.entry.own_vocabulary(workspace.tokenizer(config.tokenizer)), workspace)
    if not config.counts_tokens and not config.sequence.percentile:
        sequence_settings(config, workspace.vocabulary(), [])  # refuses a wrong setting before the work


def _read_vocabulary(config: Config, workspace: Workspace, tallies: list[Tally]) -> Vocabulary:
    """Read the vocabulary, and check that every token was counted for it."""
    check_equal("vocabularies", 1, storage.exists(workspace.path(VOCABULARY)))
    vocabulary = workspace.vocabulary()
    if config.counts_tokens:
        counts = add_counts(tallies, config.input.split_names)
        fitted = sum(counts[split]["counted"] for split in set(config.vocabulary.fit_on))
        check_equal("counted tokens", fitted, vocabulary.census.tokens)
    return vocabulary


def _no_records(config: Config) -> UserError:
    paths = ", ".join(path for patterns in config.input.files.values() for path in patterns[:3])
    return UserError(f"no records are left of {paths}; check that the files hold text, and the filters under clean")


# The steps below run on workers.


def _tokenize_chunk(chunk: Chunk, tokens: ChunkTokens, force: bool) -> pa.RecordBatch:
    cached = None if force else tokens.cache.load(chunk)
    batch = tokens.make(chunk) if cached is None else cached
    settings = tokens.config.input
    labels = take_census(batch[LABEL], settings) if settings.label else LabelCensus()
    kept = schema_to_hex(pa.schema(field for field in batch.schema if field.name.startswith(KEPT)))
    TOKENIZED.write(
        tokens.workspace, chunk.order, TokenizedChunk(tally_tokens(batch), cached is not None, labels, kept)
    )
    Metrics.counter("malmoi", "chunks_tokenized" if cached is None else "chunks_cached").inc()
    Metrics.counter("malmoi", "records_tokenized").inc(len(batch))
    return batch


def _store_vocabulary(vocabulary: Vocabulary, workspace: Workspace) -> None:
    storage.write(workspace.path(VOCABULARY), vocabulary.to_parquet())


def _measure_lengths(chunk: Chunk, tokens: ChunkTokens) -> None:
    """Report the records' lengths, without special tokens."""
    batch, ledger = encode(tokens.load(chunk), tokens.workspace.vocabulary()), Ledger()
    ledger.tally_values(batch, "lengths", text_sizes(batch).sum(axis=0))
    MEASURED.write(tokens.workspace, chunk.order, Tally(ledger, [], Counter(), {}))
