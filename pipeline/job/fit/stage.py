"""The second stage: tokenize each chunk, compare the records, build the vocabulary, and measure the lengths."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow.compute as pc
from apache_beam.metrics import Metrics

from malmoi.transforms import storage
from malmoi.transforms.beam.grouping import Grouping
from malmoi.transforms.beam.steps import Restart, Start, Step, WorkItems
from malmoi.transforms.beam.vocabulary import BuildVocabulary, CountTokens
from malmoi.transforms.core import Batch
from malmoi.transforms.core.columns import LABEL, SPLIT, TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.file_ranges import Chunk, Scan
from malmoi.transforms.sources.files.scanning import plan_chunks
from malmoi.transforms.sources.kept import KeptStats
from malmoi.transforms.sources.labels.stats import LabelStats, count_labels
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...config.features import TextEncoder
from ...config.model import Config
from ...versions.gates import failed_gates
from ...versions.manifest import VOCABULARY, SplitCounts
from ..checks.failing import fail
from ..checks.odd_files import list_odd_ranges, refuse_missing_fields, refuse_odd_files
from ..checks.rows import reading_warnings
from ..exchange import WorkList, merge_results
from ..job import Job
from ..plan import Plan
from ..results import DEDUPLICATED, MEASURED, TOKENIZED, TokenizedChunks, Totals, check_equal
from ..workspace import Workspace
from ..write.decisions import sequence_settings
from .comparing import check_comparing, drop_matches
from .lengths import estimate_row_bytes, lengths_await_vocabulary, measure_lengths
from .tokens import ChunkTokens, token_totals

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
    """By their folders in the version."""


def tokenize(job: Job, plan: Plan, scans: list[Scan]) -> Tokenized:
    config, workspace = plan.config, job.workspace
    chunks = plan_chunks(scans, config.input, plan.chunk_bytes)
    if not chunks:
        _check_reading(plan, plan.version_id(scans), Totals())
    if plan.parent:
        job.warn(plan.parent.warnings(config, plan.versions, plan.version_id(scans)))
    _hand_files_to_workers(plan, workspace)
    items = WorkList.write(workspace.path("work", "tokenize"), Chunk, sorted(chunks, key=lambda chunk: -chunk.size))

    job.run_pipeline("tokenize", partial(tokenize_graph, job, plan, items, chunks), TOKENIZED, len(chunks))

    result = TOKENIZED.total(workspace, len(chunks))
    job.warn(map(config.clean.masked, reading_warnings(scans)))
    totals = DEDUPLICATED.total(workspace, len(chunks)) if config.matches_records else result.totals
    check_comparing(config, workspace, result.totals, totals)
    refuse_missing_fields(chunks, result.odd_ranges)
    refuse_odd_files(config, chunks, result.odd_ranges)
    _check_reading(plan, plan.version_id(scans), totals)
    _check_optional_columns_exist(config, result.totals)
    vocabularies = {
        encoder.folder: _read_vocabulary(encoder, workspace, totals) for encoder in config.vocabulary_encoders
    }
    lengths = MEASURED.total(workspace, len(chunks)) if config.measures_lengths else Totals()
    by_split = sorted(scans, key=lambda scan: scan.file.split != TRAIN)
    classes = list(dict.fromkeys(config.clean.masked(name) for scan in by_split for name in scan.classes))
    return Tokenized(chunks, result, totals, lengths, classes, vocabularies)


def tokenize_graph(job: Job, plan: Plan, items: WorkItems, chunks: list[Chunk], pipeline: beam.Pipeline) -> None:
    """`items` are the chunks as workers get them. The steps form one line, since Dask runs only a graph's last leaf."""
    config, workspace, tokens = plan.config, job.workspace, ChunkTokens.of(plan, job.workspace)
    counting = job.grouping(sum(chunk.size for chunk in chunks) // 2)  # a chunk gives each of its tokens only once
    measures, measures_later = config.measures_lengths, lengths_await_vocabulary(config)

    flow = pipeline | Start(items) | Step(_tokenize_chunk, tokens, job.force)
    if config.matches_records:
        flow = drop_matches(flow, job, tokens, items, chunks)
    if measures and not measures_later:
        flow |= Step(measure_lengths, tokens)
    for index, encoder in enumerate(encoder for encoder in config.vocabulary_encoders if encoder.counts_tokens):
        if index:
            flow = flow | f"before_{encoder.name}" >> Restart(items) | f"load_{encoder.name}" >> Step(tokens.load)
        flow |= f"{encoder.folder.rstrip('/')}Vocabulary" >> _MakeVocabulary(config, encoder, workspace, counting)
    if measures and measures_later:
        flow = (
            flow
            | "after_vocabulary" >> Restart(items)
            | "load_to_measure" >> Step(tokens.load)
            | Step(measure_lengths, tokens)
        )
    is_written: dict[Any, bool] = {TOKENIZED: True, DEDUPLICATED: config.matches_records, MEASURED: measures}
    merge_results(flow, [kind for kind in is_written if is_written[kind]], workspace, len(chunks))


@dataclass(eq=False)
class _MakeVocabulary(beam.PTransform):
    """Counts an encoder's tokens, and puts its vocabulary into the work folder."""

    config: Config
    encoder: TextEncoder
    workspace: Workspace
    grouping: Grouping

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        encoder, path = self.encoder, self.workspace.path
        counting = replace(self.grouping, partitions=min(self.grouping.partitions, _MOST_COUNT_PARTITIONS))
        parent = path(encoder.folder + _PARENT) if encoder.vocabulary.extend else None
        if len(self.config.vocabulary_encoders) > 1:
            batches |= Step(_only_fields, encoder)
        return (
            batches
            | CountTokens(encoder.vocabulary.fit_on, counting)
            | BuildVocabulary(
                encoder.vocabulary,
                encoder.tokenizer,
                self.config.needs_special_tokens,
                parent,
                path("shortlists"),
                encoder.clean.placeholders,
            )
            | Step(_store_vocabulary, self.workspace, encoder.folder, output=Any)
        )


def _hand_files_to_workers(plan: Plan, workspace: Workspace) -> None:
    """Put the tokenizers' files, and any vocabulary that exists already, into the work folder."""
    config = plan.config
    for name, data in plan.tokenizer_files.items():
        storage.write(workspace.path("tokenizer", name), data)
    for encoder in config.vocabulary_encoders:
        name = encoder.folder + VOCABULARY
        if plan.parent and encoder.counts_tokens:
            storage.write(
                workspace.path(encoder.folder + _PARENT), plan.parent.vocabularies[encoder.folder].to_parquet()
            )
        elif encoder.tokenizer.entry.is_pretrained:
            _store_vocabulary(
                encoder.tokenizer.entry.own_vocabulary(workspace.tokenizer(encoder)), workspace, encoder.folder
            )
        elif plan.parent:
            storage.write(workspace.path(name), storage.read(storage.join(plan.parent.folder, name)))
    config.chosen_task.check_tokenizers(
        {field: workspace.tokenizer(encoder) for encoder in config.encoders for field in encoder.fields}
    )
    if not config.counts_tokens and not config.sequence.percentile:
        sequence_settings(config, workspace.vocabulary(), Totals())  # refuses a wrong setting before the work


def _read_vocabulary(encoder: TextEncoder, workspace: Workspace, totals: Totals) -> Vocabulary:
    """Read an encoder's vocabulary, and check that every token was counted for it."""
    check_equal("vocabularies", 1, storage.exists(workspace.path(encoder.folder + VOCABULARY)))
    vocabulary = workspace.vocabulary(encoder.folder)
    if encoder.counts_tokens:
        counts = [totals.counts_of(split) for split in set(encoder.vocabulary.fit_on)]
        fitted = sum(each[f"counted {field.name}"] for each in counts for field in encoder.fields)
        check_equal("counted tokens", fitted, vocabulary.stats.tokens)
    return vocabulary


def _check_reading(plan: Plan, version: str, totals: Totals) -> None:
    """Stop before the last stage if no records are left, or the input already fails a gate."""
    config = plan.config
    names = ("records_read", "records_filtered", "records_rejected")
    splits = {
        split: SplitCounts.model_validate(
            {name: counts[name] for name in names}
            | {"records_kept": counts["records"], "filtered": totals.histogram(split, "filtered")}
        )
        for split, counts in zip(config.input.split_names, map(totals.counts_of, config.input.split_names), strict=True)
    }
    is_empty = not any(counts.records_kept for counts in splits.values())
    # Too few records are left for the last stage to report, with its samples, unless there are none.
    counts_now = is_empty and config.gates.is_given("min_records")
    if failures := [each for each in failed_gates(config, splits) if counts_now or each.gate != "min_records"]:
        fail(plan, version, failures, splits, totals)
    if is_empty:
        paths = ", ".join(path for patterns in config.input.files.values() for path in patterns[:3])
        paths = paths or config.input.source.name
        steps = sorted({name for split in splits for name in totals.histogram(split, "filtered")})
        hint = f"loosen what left them out: {', '.join(steps)}" if steps else "check that the files hold text"
        if rejected := totals.examples.get("max_rejected_rate"):
            hint = f"the first that was rejected is {rejected[0]}" + f"; or {hint}" * bool(steps)
        raise UserError(f"no records are left of {paths}; {hint}")


def _check_optional_columns_exist(config: Config, totals: Totals) -> None:
    """Any record may lack such a column. But if the config names one that all lack, the name is wrong."""
    for key in config.input.changed(config.chosen_task.optional_keys):
        if (name := getattr(config.input, key)) and not any(each[f"with {key}"] for each in totals.counts.values()):
            raise UserError(f"no record has a value for {name!r}; check input.{key}")


# The steps below run on workers.


def _tokenize_chunk(chunk: Chunk, tokens: ChunkTokens, force: bool) -> Batch:
    cached = None if force else tokens.cache.load(chunk)
    batch = tokens.make(chunk) if cached is None else cached
    settings = tokens.config.input
    totals, size = token_totals(batch), estimate_row_bytes(batch, tokens.config)
    of_train, of_others = [
        count_labels(batch[LABEL].filter(compare(batch[SPLIT], TRAIN)), settings)
        if settings.label_columns
        else LabelStats()
        for compare in (pc.equal, pc.not_equal)
    ]
    odd, read = list(list_odd_ranges(batch, chunk.split)), batch.stats.files_read
    result = TokenizedChunks(totals, int(cached is None), of_train, of_others, [KeptStats.of(batch)], size, odd, read)
    TOKENIZED.write(tokens.workspace, chunk.order, result)
    Metrics.counter("malmoi", "chunks_tokenized" if cached is None else "chunks_cached").inc()
    Metrics.counter("malmoi", "records_tokenized").inc(len(batch))
    return batch


def _only_fields(batch: Batch, encoder: TextEncoder) -> Batch:
    return replace(batch, fields=encoder.fields)


def _store_vocabulary(vocabulary: Vocabulary, workspace: Workspace, folder: str) -> None:
    storage.write(workspace.path(folder + VOCABULARY), vocabulary.to_parquet())
