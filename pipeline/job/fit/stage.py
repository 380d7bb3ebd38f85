"""The second stage: tokenize each chunk, compare the records, build the vocabulary, and measure the lengths."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.metrics import Metrics

from malmoi.transforms import storage
from malmoi.transforms.beam.steps import Restart, Step, WorkItems
from malmoi.transforms.beam.text import CleanText, Tokenize
from malmoi.transforms.beam.vocabulary import BuildVocabulary, CountTokens
from malmoi.transforms.core import Batch
from malmoi.transforms.core.columns import BENCHMARK, LABEL, SPLIT, TRAIN
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.sources.files.scanning import check_scans
from malmoi.transforms.sources.kept import KeptStats
from malmoi.transforms.sources.labels.stats import LabelStats, count_labels
from malmoi.transforms.tasks.preprocessor import TextEncoder
from malmoi.transforms.tokenizers.kinds.pretrained.kind import Pretrained
from malmoi.transforms.vocabulary.vocabulary import SpecialTokens, Vocabulary

from ...versions.manifest import VOCABULARY
from ..appending.joining import summary_of_unread
from ..checks.night import judging
from ..checks.odd_files import list_odd_ranges
from ..checks.reading import check_input, check_reading
from ..checks.rows import reading_warnings
from ..checks.texts import sample_texts
from ..exchange import WorkList, merge_results
from ..job import Job, labelled
from ..layout import Layout
from ..plan import Plan
from ..results import DEDUPLICATED, MEASURED, TOKENIZED, TokenizedChunks, Totals, check_equal
from ..workspace import Workspace
from ..write.decisions import sequence_settings
from .comparing import DropMatches, check_comparing
from .expanding import learn_expansion
from .key_matching import empty_benchmark
from .lengths import estimate_row_bytes, lengths_await_vocabulary, measure_lengths
from .stratifying import stratify
from .tokens import ChunkTokens, ReadChunks, token_totals

_PARENT = "parent.parquet"
_MOST_COUNT_PARTITIONS = 256  # one worker ranks the best tokens of them all


@dataclass(frozen=True)
class Tokenized:
    """What the stage leaves."""

    layout: Layout
    result: TokenizedChunks
    """With those of any segments that are not read."""
    totals: Totals
    """Of the chunks, without the duplicates."""
    lengths: Totals
    """Empty unless `max_length` is to be measured."""
    declared_classes: list[str]
    """Those that the input's files list themselves."""
    vocabularies: dict[str, Vocabulary]
    """That of `text`, and of each feature."""


def prepare(job: Job, plan: Plan, layout: Layout) -> Plan:
    """Check the scans, and give the workers all that tokenizing needs. The plan gets any cutoffs and new tokens."""
    config, scans, chunks, benchmarks = plan.config, plan.scans, layout.chunks, layout.benchmarks
    if all(each.is_read for each in layout.drafts):  # else an earlier run has shown that the settings fit
        with judging(layout.night):
            check_scans(scans, config.source)
    for title, source in config.source.members.items():
        if source.split == BENCHMARK and all(chunk.source != title for chunk in benchmarks):
            raise empty_benchmark(title)
    if not chunks:
        check_reading(plan, layout, Totals())
    if plan.parent:
        job.warn(plan.parent.warnings(config, plan.versions, plan.version_id))
    if config.source.stratify:
        plan = replace(plan, cutoffs=stratify(job, config.source, chunks))
    if config.vocabulary.expand and not plan.inherits_expansion:
        plan = replace(plan, expansion=learn_expansion(job, plan, chunks))
    _hand_files_to_workers(plan, job.workspace)
    return plan


def tokenize(job: Job, plan: Plan, layout: Layout) -> Tokenized:
    items = list_chunks(job.workspace, layout.chunks)
    job.run_pipeline("tokenize", partial(tokenize_graph, job, plan, items, layout), TOKENIZED, len(items))
    return read_tokenized(job, plan, layout)


def list_chunks(workspace: Workspace, chunks: list[Chunk]) -> WorkItems:
    return WorkList.write(workspace.path("work", "tokenize"), Chunk, sorted(chunks, key=lambda chunk: -chunk.size))


def read_tokenized(job: Job, plan: Plan, layout: Layout) -> Tokenized:
    """Add up the workers' results, and stop if they show that the input is unfit."""
    config, workspace, scans, chunks = plan.config, job.workspace, plan.scans, layout.chunks
    result = TOKENIZED.total(workspace, len(chunks))
    job.warn(map(config.masked, reading_warnings(scans)))
    totals = DEDUPLICATED.total(workspace, len(chunks)) if config.comparison.is_on else result.totals
    check_comparing(config.comparison, workspace, result.totals, totals, layout.stored_chunks)
    by_split = sorted(scans, key=lambda scan: scan.file.split != TRAIN)
    classes, remaining = [config.masked(name) for scan in by_split for name in scan.classes], totals
    if unread := summary_of_unread(plan, layout):
        result, remaining = TokenizedChunks.merge([unread.tokenized, result]), Totals.merge([unread.remaining, totals])
        classes = unread.classes + classes
    check_input(plan, layout, result, remaining)
    for encoder in config.preprocessor.vocabulary_encoders:
        _check_vocabulary(encoder, workspace, totals)
    vocabularies = config.preprocessor.vocabularies(workspace.vocabulary)
    lengths = MEASURED.total(workspace, len(chunks)) if config.measures_lengths else Totals()
    classes = list(dict.fromkeys(classes))
    return Tokenized(layout, result, totals, lengths, classes, vocabularies)


def tokenize_graph(job: Job, plan: Plan, items: WorkItems, layout: Layout, pipeline: beam.Pipeline) -> None:
    """`items` are the chunks as workers get them. The steps form one line, since Dask runs only a graph's last leaf."""
    config, workspace, tokens = plan.config, job.workspace, ChunkTokens.of(plan, job.workspace)
    preprocessor, chunks = tokens.preprocessor, layout.chunks
    measures, measures_later = config.measures_lengths, lengths_await_vocabulary(preprocessor)

    flow = tokenize_chunks(pipeline, plan, tokens, items)
    if tokens.comparison.is_on:
        flow |= "Deduplicate" >> DropMatches(job, tokens, items, layout)
    if measures and not measures_later:
        flow |= Step(measure_lengths, tokens)

    counting = job.grouping(sum(chunk.size for chunk in chunks) // 2)  # a chunk gives each of its tokens only once
    counting = replace(counting, partitions=min(counting.partitions, _MOST_COUNT_PARTITIONS))
    counted = [each for each in preprocessor.vocabulary_encoders if each.counts_tokens and config.tokenizes]
    for index, encoder in enumerate(counted):
        if index:
            flow = flow | f"before_{encoder.name}" >> Restart(items) | f"load_{encoder.name}" >> Step(tokens.load)
        parent = workspace.path(encoder.folder + _PARENT) if encoder.vocabulary.extend else None
        special_tokens, spool = config.needs_special_tokens, workspace.path("shortlists")
        placeholders = encoder.cleaner.for_serving().placeholders
        build = BuildVocabulary(encoder.vocabulary, encoder.tokenizer, special_tokens, parent, spool, placeholders)
        counted_before = None if all(each.is_read for each in layout.drafts) else parent
        flow = (
            flow
            | labelled(CountTokens(encoder.vocabulary.fit_on, counting, encoder.fields), encoder)
            | labelled(build, encoder)
            | f"store_{encoder.name}" >> Step(_store_vocabulary, workspace, encoder.folder, counted_before, output=Any)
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


def tokenize_chunks(
    pipeline: beam.Pipeline, plan: Plan, tokens: ChunkTokens, items: WorkItems, stores: bool = True
) -> beam.PCollection:
    """Each chunk's tokens, from the cache or else from its text. With `stores`, new ones go into the cache."""
    config, preprocessor, cache = plan.config, tokens.preprocessor, tokens.cache
    own_steps = {title: each.cleaner for title, each in config.source.members.items()}
    flow = pipeline | ReadChunks(items, preprocessor.task, tokens.read, (plan.force,))
    for encoder in preprocessor.encoders[::-1]:  # the text comes last, since a fingerprint needs all texts cleaned
        is_text = encoder is preprocessor.encoder
        clean = CleanText(
            encoder.cleaner,
            offsets=is_text and cache.has_offsets,
            fingerprints=is_text and cache.has_fingerprints,
            cleaned_fingerprints=is_text and cache.has_cleaned_fingerprints,
            texts=encoder.fields,
            compares=False,
            by_source=own_steps,
        )
        flow |= labelled(clean, encoder)
    flow |= Step(sample_texts)
    for encoder in preprocessor.encoders[::-1] if config.tokenizes else ():
        offsets = encoder is preprocessor.encoder and cache.has_offsets
        flow |= labelled(
            Tokenize(encoder.tokenizer, offsets=offsets, texts=encoder.fields, keep_text=cache.has_texts), encoder
        )
    return flow | Step(_cache_and_report, tokens, stores, config.output.shuffle_seed is not None)


def _hand_files_to_workers(plan: Plan, workspace: Workspace) -> None:
    """Put the tokenizers' files, and any vocabulary that exists already, into the work folder."""
    config, preprocessor = plan.config, workspace.located(plan.config.preprocessor)
    if not config.tokenizes:
        _store_vocabulary(Vocabulary(pa.array([], pa.string()), np.empty(0, np.int64), SpecialTokens()), workspace, "")
        return
    for name, data in plan.final_tokenizer_files.items():
        storage.write(workspace.path("tokenizer", name), data)
    for encoder in preprocessor.vocabulary_encoders:
        name = encoder.folder + VOCABULARY
        if plan.parent and encoder.counts_tokens:
            storage.write(workspace.path(encoder.folder + _PARENT), plan.parent.vocabularies[encoder.name].to_parquet())
        elif isinstance(encoder.tokenizer, Pretrained):
            own = encoder.tokenizer.own_vocabulary()
            _store_vocabulary(own if encoder.folder else _with_old_ids(own, plan), workspace, encoder.folder)
        elif plan.parent:
            storage.write(workspace.path(name), storage.read(storage.join(plan.parent.folder, name)))
    preprocessor.task.check_tokenizers(
        {field: each.tokenizer for each in preprocessor.encoders for field in each.fields}
    )
    if not config.counts_tokens and not config.sequence.percentile:
        sequence_settings(config, config.chosen_task, workspace.vocabulary(), Totals())  # refuses a wrong one early


def _with_old_ids(vocabulary: Vocabulary, plan: Plan) -> Vocabulary:
    if not plan.expansion:
        return replace(vocabulary, old_ids=plan.parent.vocabulary.old_ids if plan.parent else None)
    own = [None] * (len(vocabulary) - len(plan.expansion.old_ids))
    return replace(vocabulary, old_ids=pa.array([*own, *plan.expansion.old_ids], pa.list_(pa.int32())))


def _check_vocabulary(encoder: TextEncoder, workspace: Workspace, totals: Totals) -> None:
    """Check that an encoder's vocabulary is there, and that every token was counted for it."""
    check_equal("vocabularies", 1, storage.exists(workspace.path(encoder.folder + VOCABULARY)))
    if encoder.counts_tokens:
        counts = [totals.counts_of(split) for split in set(encoder.vocabulary.fit_on)]
        fitted = sum(each[f"counted {field.name}"] for each in counts for field in encoder.fields)
        check_equal("counted tokens", fitted, workspace.vocabulary(encoder.folder).stats.tokens)


# The steps below run on workers.


def _cache_and_report(batch: Batch, tokens: ChunkTokens, stores: bool, will_shuffle: bool) -> Batch:
    if stores and not batch.is_cached:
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


def _store_vocabulary(
    vocabulary: Vocabulary, workspace: Workspace, folder: str, counted_before: str | None = None
) -> None:
    """`counted_before` is the path of a parent whose counts are of files that this run has not read."""
    if counted_before:
        before = Vocabulary.from_parquet(storage.read(counted_before)).counts
        vocabulary = replace(vocabulary, counts=vocabulary.counts + np.pad(before, (0, len(vocabulary) - len(before))))
    storage.write(workspace.path(folder + VOCABULARY), vocabulary.to_parquet())
