"""The third stage: turn each chunk's tokens into rows, and write those as shards."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from malmoi.transforms import storage
from malmoi.transforms.beam.sequences import Arrange, Pack, Pad
from malmoi.transforms.beam.steps import Step, WorkItems
from malmoi.transforms.beam.vocabulary import Encode
from malmoi.transforms.beam.writing import Shuffle, WriteShards
from malmoi.transforms.cleaning.cleaner import CLEANING_STEPS
from malmoi.transforms.cleaning.steps.duplicates import DEDUPLICATE
from malmoi.transforms.cleaning.steps.quality import QUALITY
from malmoi.transforms.core import schema_from_hex
from malmoi.transforms.core.columns import TEXT
from malmoi.transforms.sinks.shards import Shard
from malmoi.transforms.sinks.sink import OutputSettings
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.sources.parsed import TOTALS_AND_UNITS, WHERE
from malmoi.transforms.sources.weights import WEIGHTS
from malmoi.transforms.storage import StoredFile
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...config.model import Config
from ...versions.manifest import Segment, SplitCounts
from ..appending.joining import Appended
from ..appending.segments import StaleSegmentsError
from ..appending.summaries import Summary
from ..checks.night import judging
from ..checks.rows import refuse_unfit_results, result_warnings, split_warnings
from ..exchange import WorkList, merge_results
from ..fit.stage import Tokenized
from ..fit.tokens import ChunkTokens, ReadChunks
from ..job import Job, labelled
from ..layout import Layout
from ..plan import Plan
from ..results import ARRANGED, WRITTEN, ArrangedChunks, Totals, check_equal
from ..workspace import Workspace
from . import decisions
from .mixing import SOURCE_RECORDS, SOURCES, count_sources, name_sources, repeat_rows, source_names
from .rows import (
    FILTERED_LISTED,
    Destination,
    NumberedChunk,
    RowFormat,
    as_rows,
    count_encoded,
    encode_as_then,
    load_records,
    report_rows,
    split_by_segment,
)

_FILTERS = (TOTALS_AND_UNITS, WHERE, WEIGHTS, *CLEANING_STEPS)


@dataclass(frozen=True)
class Written:
    """What the stage leaves: the files, and the results that account for their rows."""

    config: Config
    row_format: RowFormat
    vocabularies: dict[str, Vocabulary]
    result: ArrangedChunks
    files: list[StoredFile]
    columns: str
    """The shards' Arrow schema, serialized and in hexadecimal."""
    taken_numbers: list[tuple[str, int]]
    segments: list[Segment] = field(default_factory=list)
    summary: Summary | None = None
    """Of all segments."""

    @cached_property
    def splits(self) -> dict[str, SplitCounts]:
        """Each split's counts, as the manifest holds them."""
        return {split: self._split_counts(split) for split in self.config.source.split_names}

    def _split_counts(self, split: str) -> SplitCounts:
        counts, filtered = self.result.totals.counts_of(split), self.result.totals.histogram(split, "filtered")
        shards = f"{self.config.output.formats[0]}/{split}-"
        values: dict[str, Any] = {name: count for name, count in counts.items() if name in SplitCounts.model_fields}
        values |= {
            "rows": sum(file.rows or 0 for file in self.files if file.path.startswith(shards)),
            "filtered": {name: filtered[name] for name in _FILTERS if filtered[name]},
            "duplicates": filtered[DEDUPLICATE],
        }
        values[QUALITY] = dict(
            sorted(self.result.totals.histogram(split, QUALITY).items(), key=lambda each: (-each[1], each[0]))
        )
        for name in (SOURCES, SOURCE_RECORDS):
            values[name] = name_sources(self.config.source, split, self.result.totals.histogram(split, name))
        if self.row_format.parent_vocabulary_size:
            values["tokens_unknown_to_parent"] = counts["new_tokens"] + counts["oov_tokens"]
        for audit in self.config.audits:
            values[audit.name] = {name: counts[audit.key(name)] for name in audit.counts}
        return SplitCounts.model_validate(values)


def write(job: Job, plan: Plan, tokenized: Tokenized) -> Written:
    """Write the shards and the rejects of a version."""
    config, layout, vocabularies = plan.config, tokenized.layout, tokenized.vocabularies
    with judging(layout.night):
        labels = decisions.label_mapping(plan, tokenized.result, tokenized.declared_classes)
    row_format = RowFormat(
        decisions.settled_preprocessor(config, vocabularies, tokenized.result.totals, tokenized.lengths),
        labels,
        decisions.kept_types(tokenized.result),
        len(plan.parent.vocabulary) if plan.parent and config.vocabulary.extend and config.counts_tokens else None,
    )
    if layout.drafts:
        written = _append(job, plan, tokenized, row_format, Appended.decide(plan, layout, job.workspace))
    else:
        destination = Destination(plan.versions.folder(plan.version_id), layout.new_files)
        _write_chunks(job, plan, tokenized, row_format, layout.chunks, destination)
        written = read_written(job, plan, tokenized, row_format)
    judge_rows(job, plan, layout, written)
    return written


def read_written(job: Job, plan: Plan, tokenized: Tokenized, row_format: RowFormat) -> Written:
    """Add up the workers' results, and fail unless they account for every record."""
    config, shards = plan.config, list(WRITTEN.read_all(job.workspace))
    result = ARRANGED.total(job.workspace, len(tokenized.layout.chunks))
    _check_totals(config, result.totals, shards, config.source.split_names)
    files = [*(file for shard in shards for file in shard.files), *result.rejects]
    taken = [pair for shard in shards for pair in shard.taken_numbers]
    return Written(config, row_format, tokenized.vocabularies, result, files, shards[0].columns, taken)


def judge_rows(job: Job, plan: Plan, layout: Layout, written: Written) -> None:
    """Refuse rows that are unfit to train on, and warn of doubtful ones."""
    config, splits, totals = plan.config, written.splits, written.result.totals
    with judging(layout.night):
        refuse_unfit_results(config, plan.gates, splits, totals)
    job.warn(result_warnings(splits, totals, written.vocabularies[TEXT.name], config))
    job.warn(split_warnings(config.source, splits, totals, written.row_format.labels))


def _append(job: Job, plan: Plan, tokenized: Tokenized, row_format: RowFormat, appended: Appended) -> Written:
    """Write the segments that do not stay as they are."""
    config, layout, base = plan.config, tokenized.layout, plan.base
    destination = Destination(appended.folder, layout.new_files, layout.segments, plan.version_id)
    orders = [layout.orders[draft.number] for draft in appended.written]
    chunks = [layout.chunks[order] for own in orders for order in own]
    if chunks:
        _write_chunks(job, plan, tokenized, row_format, chunks, destination)
    shards = list(WRITTEN.read_all(job.workspace))
    for own in filter(None, orders):
        name = destination.segment(own.start)
        of_segment = [replace(each, split=each.split.partition("-")[0]) for each in shards if name in each.split]
        _check_totals(config, ARRANGED.merged(job.workspace, own).totals, of_segment, ())
    columns = shards[0].columns if shards or not base else base.arrow_schema
    if base and appended.kept and schema_from_hex(columns) != base.arrow:  # as with a new class among several labels
        raise StaleSegmentsError((each.number for each in appended.kept), must_rewrite=True)
    for file in (file for shard in shards if not shard.rows for file in shard.files):
        storage.delete(storage.join(appended.folder, file.path))
    summary, files = appended.join(job.workspace, [shard for shard in shards if shard.rows])
    segments = appended.segments({name: len(each) for name, each in tokenized.vocabularies.items()})
    common = config, row_format, tokenized.vocabularies
    return Written(*common, summary.arranged, files, columns, summary.taken_numbers, segments, summary)


def _write_chunks(
    job: Job, plan: Plan, tokenized: Tokenized, row_format: RowFormat, chunks: list[Chunk], destination: Destination
) -> None:
    before = decisions.records_before(tokenized.totals, set(destination.segments.starts))
    numbered = [(chunk, before[chunk.order]) for chunk in sorted(chunks, key=lambda chunk: -chunk.size)]
    items = WorkList.write(job.workspace.path("work", "write"), NumberedChunk, numbered)
    size = max(sum(chunk.size for chunk in chunks), tokenized.result.row_bytes)
    job.run_pipeline(
        "write", partial(write_graph, job, plan, row_format, items, size, destination), ARRANGED, len(chunks)
    )


def _check_totals(config: Config, totals: Totals, all_shards: list[Shard], always_written: Collection[str]) -> None:
    """Fail unless every shard is there, every row is in one, and every record is accounted for."""
    for split in config.source.split_names:
        expected, shards = totals.counts_of(split), [shard for shard in all_shards if shard.split == split]
        check_equal(f"shards of {split}", shards[0].of if shards else split in always_written, len(shards))
        check_equal(f"tokens of {split}", expected["row_tokens"], sum(shard.tokens for shard in shards))
        if config.sequence.overflow != "pack":
            check_equal(f"rows of {split}", expected["rows"], sum(shard.rows for shard in shards))
        accounted = expected["records_kept"] + expected["records_filtered"] + expected["records_rejected"]
        if config.output.filtered:
            check_equal(f"filtered records of {split}", expected["records_filtered"], expected[FILTERED_LISTED])
        check_equal(f"records of {split}", expected["records_read"], accounted)


def write_graph(
    job: Job,
    plan: Plan,
    row_format: RowFormat,
    items: WorkItems,
    size: int,
    destination: Destination,
    pipeline: beam.Pipeline,
) -> None:
    arguments = ChunkTokens.of(plan, job.workspace), row_format, plan.config.output, destination
    records = pipeline | ReadChunks(items, row_format.preprocessor.task, load_records, arguments)
    finished = write_records(records, job, plan, row_format, size, destination)
    if not plan.config.output.append:  # else the driver merges each segment's results
        merge_results(finished, [ARRANGED], job.workspace, len(items))


def write_records(
    flow: beam.PCollection, job: Job, plan: Plan, row_format: RowFormat, size: int, destination: Destination
) -> beam.PCollection:
    """Encode finished records, and write their rows. `size` is about how many bytes those take."""
    config, workspace, preprocessor = plan.config, job.workspace, row_format.preprocessor
    task, sequence, output = preprocessor.task, preprocessor.sequence, config.output
    vocabularies = preprocessor.vocabularies(workspace.vocabulary_path)
    vocabulary = vocabularies[TEXT.name]
    features = {each.name: (preprocessor.sequences[each.name], vocabularies[each.name]) for each in task.features}

    for encoder in preprocessor.vocabulary_encoders if config.tokenizes else ():
        if plan.reproduces and (segments := destination.segments):
            then = {each.number: each.vocabulary_sizes[encoder.name] for each in plan.reproduces.segments}
            sizes = replace(segments, values=tuple(then[number] for number in segments.values))
            flow |= labelled(Step(encode_as_then, workspace, encoder, sizes, output.tokens), encoder)
        else:
            flow |= labelled(Encode(vocabularies[encoder.name], output.tokens, encoder.fields), encoder)
    flow |= Step(count_encoded, workspace, config.gates, row_format.parent_vocabulary_size)
    if source_names(config.source):
        flow |= Step(count_sources)
    flow |= Arrange(sequence, vocabulary, output.special_tokens_mask, features) if config.tokenizes else Step(as_rows)
    flow |= Step(report_rows, workspace, preprocessor, destination)
    if destination.segments:
        flow |= Step(split_by_segment, destination)
    if config.source.is_weighted:
        flow |= Step(repeat_rows)

    packed_length = sequence.limit or 1 if sequence.overflow == "pack" else 0
    if packed_length and (task.is_chat or output.shuffle_seed is not None):
        flow, packed_length = flow | Pack(packed_length, workspace.path("documents")), 0
    if output.shuffle_seed is not None:
        flow |= Shuffle(output.shuffle_seed, job.grouping(size), is_numbered=True)
    files = OutputSettings(path=destination.folder, formats=output.formats, num_shards=output.num_shards)
    pad = Pad(sequence, vocabulary, output.one_hot) if output.writes_ids else None
    splits = () if output.append else tuple(config.source.split_names)
    shards = flow | WriteShards(files, pad, workspace.path("rows"), splits, packed_length)
    return shards | Step(_note_written, workspace, output=Any)


def _note_written(shard: Shard, workspace: Workspace) -> None:
    WRITTEN.write(workspace, f"{shard.split}-{shard.index:05}", shard)
    Metrics.counter("malmoi", "rows_written").inc(shard.rows)
