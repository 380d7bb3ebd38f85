"""The second stage: tokenize each chunk, compare the records, build the vocabulary, and measure the lengths."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.metrics import Metrics

from malmoi.transforms import BuildVocabulary, CountTokens, storage
from malmoi.transforms.batches import Ledger
from malmoi.transforms.batches.arrays import row_bytes, unnest
from malmoi.transforms.batches.columns import KEPT, LABEL
from malmoi.transforms.errors import UserError
from malmoi.transforms.plumbing import Restart, Start, Step
from malmoi.transforms.reading import NO_FIELD, Chunk, KeptCensus, LabelCensus, Scan, plan_chunks, take_census
from malmoi.transforms.sequences import fit, text_sizes
from malmoi.transforms.tokenizing import encode
from malmoi.transforms.vocabulary import Vocabulary

from ..config import Config
from ..versions import VOCABULARY, SplitCounts
from .decisions import sequence_settings
from .deduplicating import deduplicate, read_deduplicated
from .failing import fail
from .gates import failed_gates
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
        _check_reading(plan, plan.version_id(scans), [], [])
    if plan.parent:
        job.warn(plan.parent.warnings(config, plan.versions))
    _hand_files_to_workers(plan, workspace)

    job.run_pipeline("tokenize", partial(tokenize_graph, job, plan, chunks), TOKENIZED, len(chunks))

    receipts = TOKENIZED.read(workspace, len(chunks))
    tallies, in_train = [receipt.tally for receipt in receipts], Counter[str]()
    job.warn(reading_warnings(scans, tallies))
    if config.compares_records:
        tallies, in_train = read_deduplicated(ChunkTokens.of(plan, workspace), len(chunks))
    _check_reading(plan, plan.version_id(scans), chunks, tallies)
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
    if plan.parent and config.vocabulary.extend:
        storage.write(workspace.path(_PARENT), plan.parent.vocabulary.to_parquet())
    elif plan.parent:
        storage.write(workspace.path(VOCABULARY), storage.read(storage.join(plan.parent.folder, VOCABULARY)))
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


def _check_reading(plan: Plan, version: str, chunks: list[Chunk], tallies: list[Tally]) -> None:
    """Stop before the last stage if the input is not what the config expects, or already fails a gate."""
    config = plan.config
    for split in config.input.files:
        _check_fields_exist(
            split, [tally for chunk, tally in zip(chunks, tallies, strict=True) if chunk.split == split]
        )
    names = ("records_read", "records_filtered", "records_rejected")
    splits = {
        split: SplitCounts.model_validate({name: counts[name] for name in names} | {"records_kept": counts["records"]})
        for split, counts in add_counts(tallies, config.input.split_names).items()
    }
    is_empty = not any(counts.records_kept for counts in splits.values())
    # Too few records are left for the last stage to report, with its samples, unless there are none.
    if failures := [each for each in failed_gates(config, splits) if is_empty or each.gate != "min_records"]:
        fail(plan, version, failures, splits, tallies)
    if is_empty:
        paths = ", ".join(path for patterns in config.input.files.values() for path in patterns[:3])
        raise UserError(f"no records are left of {paths}; check that the files hold text, and the filters under clean")


def _check_fields_exist(split: str, tallies: list[Tally]) -> None:
    """Blame the config rather than the data if no JSON record of a split has a field."""
    lacking = sum(count for tally in tallies for kind, count in tally.reject_kinds.items() if kind.startswith(NO_FIELD))
    if lacking and lacking == sum(
        counts["records_read"] for tally in tallies for counts in tally.ledger.counts.values()
    ):
        example = next(example for tally in tallies for example in tally.examples["max_rejected_rate"])
        raise UserError(
            f"no record of {split} has the named field; set input.text, or input.records if the records are "
            f"an array under a key\n  {example}"
        )


# The steps below run on workers.


def _tokenize_chunk(chunk: Chunk, tokens: ChunkTokens, force: bool) -> pa.RecordBatch:
    cached = None if force else tokens.cache.load(chunk)
    batch = tokens.make(chunk) if cached is None else cached
    settings = tokens.config.input
    labels = take_census(batch[LABEL], settings) if settings.label else LabelCensus()
    size = _estimate_row_bytes(batch, tokens.config)
    receipt = TokenizedChunk(tally_tokens(batch), cached is not None, labels, KeptCensus.of(batch), size)
    TOKENIZED.write(tokens.workspace, chunk.order, receipt)
    Metrics.counter("malmoi", "chunks_tokenized" if cached is None else "chunks_cached").inc()
    Metrics.counter("malmoi", "records_tokenized").inc(len(batch))
    return batch


def _estimate_row_bytes(batch: pa.RecordBatch, config: Config) -> int:
    """About how large the chunk's rows will be, if they are to be shuffled. Windows can make them far larger."""
    if config.output.shuffle_seed is None:
        return 0
    sizes = np.stack([np.diff(unnest(batch[field.tokens])[0]) for field in config.input.text_fields])
    tokens, rows = sizes.sum(axis=0), np.ones(len(batch), np.int64)
    if config.sequence.overflow == "window" and isinstance(length := config.sequence.max_length, int):
        sequence = config.sequence_for(length)
        specials = min(len(sizes) + 1 if config.adds_special_tokens else 0, length - sequence.stride - len(sizes))
        fitted = fit(sizes, sequence, specials)
        tokens, rows = fitted.count_tokens(specials), fitted.row_counts
    kept = sum(row_bytes(batch[name]) for name in batch.schema.names if name.startswith(KEPT))
    numbers_a_token = 1 + config.adds_special_tokens + 3 * (config.output.offsets + config.output.tokens)
    return int((4 * numbers_a_token * tokens + rows * kept).sum())


def _store_vocabulary(vocabulary: Vocabulary, workspace: Workspace) -> None:
    storage.write(workspace.path(VOCABULARY), vocabulary.to_parquet())


def _measure_lengths(chunk: Chunk, tokens: ChunkTokens) -> None:
    """Report the records' lengths, without special tokens."""
    batch, ledger = encode(tokens.load(chunk), tokens.workspace.vocabulary()), Ledger()
    ledger.tally_values(batch, "lengths", text_sizes(batch).sum(axis=0))
    MEASURED.write(tokens.workspace, chunk.order, Tally(ledger))
