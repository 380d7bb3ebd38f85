"""The second stage: tokenize each chunk, compare the records, build the vocabulary, and measure the lengths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow.compute as pc
from apache_beam.metrics import Metrics

from malmoi.transforms import storage
from malmoi.transforms.beam.steps import Restart, Step, WorkItems
from malmoi.transforms.beam.text import CleanText, Tokenize
from malmoi.transforms.beam.vocabulary import BuildVocabulary, CountTokens
from malmoi.transforms.core import Batch
from malmoi.transforms.core.columns import BENCHMARK, LABEL, SPLIT, TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.file_ranges import Chunk, Scan
from malmoi.transforms.sources.files.scanning import plan_chunks
from malmoi.transforms.sources.kept import KeptStats
from malmoi.transforms.sources.labels.stats import LabelStats, count_labels
from malmoi.transforms.sources.splits import Cutoffs
from malmoi.transforms.tasks.preprocessor import TextEncoder
from malmoi.transforms.tokenizers.kinds.pretrained.kind import Pretrained
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...config.model import Config
from ...versions.gates import failed_gates
from ...versions.manifest import VOCABULARY, SplitCounts
from ..checks.gates import fail
from ..checks.odd_files import list_odd_ranges, refuse_missing_fields, refuse_odd_files, refuse_unknown_fields
from ..checks.rows import reading_warnings
from ..exchange import WorkList, merge_results
from ..job import Job, labelled
from ..plan import Plan
from ..results import DEDUPLICATED, MEASURED, TOKENIZED, TokenizedChunks, Totals, check_equal
from ..workspace import Workspace
from ..write.decisions import sequence_settings
from .comparing import DropMatches, check_comparing
from .key_matching import empty_benchmark
from .lengths import estimate_row_bytes, lengths_await_vocabulary, measure_lengths
from .stratifying import stratify
from .tokens import ChunkTokens, ReadChunks, token_totals

_PARENT = "parent.parquet"
_MOST_COUNT_PARTITIONS = 256  # one worker ranks the best tokens of them all


@dataclass(frozen=True)
class Tokenized:
    """What the stage leaves."""

    chunks: list[Chunk]
    result: TokenizedChunks
    totals: Totals
    """Without the duplicates."""
    lengths: Totals
    """Empty unless `max_length` is to be measured."""
    declared_classes: list[str]
    """Those that the input's files list themselves."""
    vocabularies: dict[str, Vocabulary]
    """That of `text`, and of each feature."""
    cutoffs: Cutoffs


def tokenize(job: Job, plan: Plan, scans: list[Scan]) -> Tokenized:
    config, workspace = plan.config, job.workspace
    planned = plan_chunks(scans, config.source, plan.chunk_bytes)
    chunks = [chunk for chunk in planned if chunk.split != BENCHMARK]
    benchmarks = planned[len(chunks) :]
    for title, source in config.source.members.items():
        if source.split == BENCHMARK and all(chunk.source != title for chunk in benchmarks):
            raise empty_benchmark(title)
    if not chunks:
        _check_reading(plan, plan.version_id(scans), Totals())
    if plan.parent:
        job.warn(plan.parent.warnings(config, plan.versions, plan.version_id(scans)))
    _hand_files_to_workers(plan, workspace)
    if config.source.stratify:
        plan = replace(plan, cutoffs=stratify(job, config.source, chunks))
    items = WorkList.write(workspace.path("work", "tokenize"), Chunk, sorted(chunks, key=lambda chunk: -chunk.size))

    graph = partial(tokenize_graph, job, plan, items, chunks, benchmarks=benchmarks)
    job.run_pipeline("tokenize", graph, TOKENIZED, len(chunks))

    result = TOKENIZED.total(workspace, len(chunks))
    job.warn(map(config.clean.masked, reading_warnings(scans)))
    totals = DEDUPLICATED.total(workspace, len(chunks)) if config.comparison.is_on else result.totals
    check_comparing(config.comparison, workspace, result.totals, totals)
    for source in config.source.members.values():
        if source.split != BENCHMARK and any(chunk.source == source.title for chunk in chunks):
            refuse_unknown_fields(source, result.totals)
    refuse_missing_fields(chunks, result.odd_ranges)
    refuse_odd_files(config, chunks, result.odd_ranges)
    _check_reading(plan, plan.version_id(scans), totals)
    _check_optional_columns_exist(config, result.totals)
    for encoder in config.preprocessor.vocabulary_encoders:
        _check_vocabulary(encoder, workspace, totals)
    vocabularies = config.preprocessor.vocabularies(workspace.vocabulary)
    lengths = MEASURED.total(workspace, len(chunks)) if config.measures_lengths else Totals()
    by_split = sorted(scans, key=lambda scan: scan.file.split != TRAIN)
    classes = list(dict.fromkeys(config.clean.masked(name) for scan in by_split for name in scan.classes))
    return Tokenized(chunks, result, totals, lengths, classes, vocabularies, plan.cutoffs)


def tokenize_graph(
    job: Job,
    plan: Plan,
    items: WorkItems,
    chunks: list[Chunk],
    pipeline: beam.Pipeline,
    benchmarks: Sequence[Chunk] = (),
) -> None:
    """`items` are the chunks as workers get them. The steps form one line, since Dask runs only a graph's last leaf."""
    config, workspace, tokens = plan.config, job.workspace, ChunkTokens.of(plan, job.workspace)
    preprocessor, cache = tokens.preprocessor, tokens.cache
    measures, measures_later = config.measures_lengths, lengths_await_vocabulary(preprocessor)

    own_steps = {title: each.cleaner for title, each in config.source.members.items()}
    flow = pipeline | ReadChunks(items, preprocessor.task, tokens.read, (job.force,))
    for encoder in preprocessor.encoders[::-1]:  # the text comes last, since a fingerprint needs all texts cleaned
        is_text = encoder is preprocessor.encoder
        wanted = is_text and cache.has_offsets, is_text and cache.has_fingerprints
        flow |= labelled(
            CleanText(encoder.cleaner, *wanted, encoder.fields, compares=False, by_source=own_steps), encoder
        )
    for encoder in preprocessor.encoders[::-1]:
        offsets = encoder is preprocessor.encoder and cache.has_offsets
        flow |= labelled(
            Tokenize(encoder.tokenizer, offsets=offsets, texts=encoder.fields, keep_text=cache.has_texts), encoder
        )
    flow |= Step(_cache_and_report, tokens, config.output.shuffle_seed is not None)
    if tokens.comparison.is_on:
        flow |= "Deduplicate" >> DropMatches(job, tokens, items, chunks, benchmarks)
    if measures and not measures_later:
        flow |= Step(measure_lengths, tokens)

    counting = job.grouping(sum(chunk.size for chunk in chunks) // 2)  # a chunk gives each of its tokens only once
    counting = replace(counting, partitions=min(counting.partitions, _MOST_COUNT_PARTITIONS))
    for index, encoder in enumerate(each for each in preprocessor.vocabulary_encoders if each.counts_tokens):
        if index:
            flow = flow | f"before_{encoder.name}" >> Restart(items) | f"load_{encoder.name}" >> Step(tokens.load)
        parent = workspace.path(encoder.folder + _PARENT) if encoder.vocabulary.extend else None
        special_tokens, spool = config.needs_special_tokens, workspace.path("shortlists")
        build = BuildVocabulary(
            encoder.vocabulary, encoder.tokenizer, special_tokens, parent, spool, encoder.cleaner.placeholders
        )
        flow = (
            flow
            | labelled(CountTokens(encoder.vocabulary.fit_on, counting, encoder.fields), encoder)
            | labelled(build, encoder)
            | f"store_{encoder.name}" >> Step(_store_vocabulary, workspace, encoder.folder, output=Any)
        )
    if measures and measures_later:
        flow = (
            flow
            | "after_vocabulary" >> Restart(items)
            | "load_to_measure" >> Step(tokens.load)
            | Step(measure_lengths, tokens)
        )
    is_written: dict[Any, bool] = {TOKENIZED: True, DEDUPLICATED: config.comparison.is_on, MEASURED: measures}
    merge_results(flow, [kind for kind in is_written if is_written[kind]], workspace, len(chunks))


def _hand_files_to_workers(plan: Plan, workspace: Workspace) -> None:
    """Put the tokenizers' files, and any vocabulary that exists already, into the work folder."""
    config, preprocessor = plan.config, workspace.located(plan.config.preprocessor)
    for name, data in plan.tokenizer_files.items():
        storage.write(workspace.path("tokenizer", name), data)
    for encoder in preprocessor.vocabulary_encoders:
        name = encoder.folder + VOCABULARY
        if plan.parent and encoder.counts_tokens:
            storage.write(workspace.path(encoder.folder + _PARENT), plan.parent.vocabularies[encoder.name].to_parquet())
        elif isinstance(encoder.tokenizer, Pretrained):
            _store_vocabulary(encoder.tokenizer.own_vocabulary(), workspace, encoder.folder)
        elif plan.parent:
            storage.write(workspace.path(name), storage.read(storage.join(plan.parent.folder, name)))
    preprocessor.task.check_tokenizers(
        {field: each.tokenizer for each in preprocessor.encoders for field in each.fields}
    )
    if not config.counts_tokens and not config.sequence.percentile:
        sequence_settings(config, workspace.vocabulary(), Totals())  # refuses a wrong setting before the work


def _check_vocabulary(encoder: TextEncoder, workspace: Workspace, totals: Totals) -> None:
    """Check that an encoder's vocabulary is there, and that every token was counted for it."""
    check_equal("vocabularies", 1, storage.exists(workspace.path(encoder.folder + VOCABULARY)))
    if encoder.counts_tokens:
        counts = [totals.counts_of(split) for split in set(encoder.vocabulary.fit_on)]
        fitted = sum(each[f"counted {field.name}"] for each in counts for field in encoder.fields)
        check_equal("counted tokens", fitted, workspace.vocabulary(encoder.folder).stats.tokens)


def _check_reading(plan: Plan, version: str, totals: Totals) -> None:
    """Stop before the last stage if no records are left, or the input already fails a gate."""
    config = plan.config
    splits = {}
    for split in config.source.split_names:
        counts = totals.counts_of(split)
        read: dict[str, Any] = {name: counts[name] for name in ("records_read", "records_filtered", "records_rejected")}
        splits[split] = SplitCounts(
            **read, records_kept=counts["records"], filtered=totals.histogram(split, "filtered")
        )
    is_empty = not any(counts.records_kept for counts in splits.values())
    # Too few records are left for the last stage to report, with its samples, unless there are none.
    counts_now = is_empty and config.gates.is_given("min_records")
    if failures := [each for each in failed_gates(config, splits) if counts_now or each.gate != "min_records"]:
        fail(plan, version, failures, splits, totals)
    if is_empty:
        paths = ", ".join(path for patterns in config.source.files.values() for path in patterns[:3])
        paths = paths or config.source.name
        steps = sorted({name for split in splits for name in totals.histogram(split, "filtered")})
        hint = f"loosen what left them out: {', '.join(steps)}" if steps else "check that the files hold text"
        if rejected := totals.examples.get("max_rejected_rate"):
            hint = f"the first that was rejected is {rejected[0]}" + f"; or {hint}" * bool(steps)
        raise UserError(f"no records are left of {paths}; {hint}")


def _check_optional_columns_exist(config: Config, totals: Totals) -> None:
    """Any record may lack such a column. But if the config names one that all lack, the name is wrong."""
    for task in (each.task for each in config.source.members.values() if each.split != BENCHMARK):
        for key in task.changed(task.optional_keys):
            if (name := getattr(task, key)) and not totals.total(f"with {key}"):
                raise UserError(f"no record has a value for {name!r}; check input.{key}")


# The steps below run on workers.


def _cache_and_report(batch: Batch, tokens: ChunkTokens, will_shuffle: bool) -> Batch:
    if not batch.is_cached:
        tokens.cache.store(batch)
    task = tokens.preprocessor.task
    of_train, of_others = [
        count_labels(batch[LABEL].filter(compare(batch[SPLIT], TRAIN)), task) if task.label_columns else LabelStats()
        for compare in (pc.equal, pc.not_equal)
    ]
    size, odd = estimate_row_bytes(batch, tokens.preprocessor) if will_shuffle else 0, list(list_odd_ranges(batch))
    result = TokenizedChunks(
        token_totals(batch), int(not batch.is_cached), of_train, of_others, [KeptStats.of(batch)], size, odd
    )
    TOKENIZED.write(tokens.workspace, batch.order, result)
    Metrics.counter("malmoi", "chunks_cached" if batch.is_cached else "chunks_tokenized").inc()
    Metrics.counter("malmoi", "records_tokenized").inc(len(batch))
    return batch


def _store_vocabulary(vocabulary: Vocabulary, workspace: Workspace, folder: str) -> None:
    storage.write(workspace.path(folder + VOCABULARY), vocabulary.to_parquet())
