"""The third stage: turn each chunk's tokens into rows, and write those as shards."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from malmoi.transforms.beam.sequences import Arrange, Pack, Pad
from malmoi.transforms.beam.steps import Step, WorkItems
from malmoi.transforms.beam.vocabulary import Encode
from malmoi.transforms.beam.writing import Shuffle, WriteShards
from malmoi.transforms.cleaning.cleaner import CLEANING_STEPS
from malmoi.transforms.cleaning.steps.duplicates import DEDUPLICATE
from malmoi.transforms.cleaning.steps.quality import QUALITY
from malmoi.transforms.core.columns import TEXT
from malmoi.transforms.sinks.shards import Shard
from malmoi.transforms.sinks.sink import OutputSettings
from malmoi.transforms.sources.parsed import TOTALS_AND_UNITS, WHERE
from malmoi.transforms.sources.weights import WEIGHTS
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...config.model import Config
from ...versions.manifest import SplitCounts
from ..checks.rows import refuse_unfit_results, result_warnings, split_warnings
from ..exchange import WorkList, merge_results
from ..fit.stage import Tokenized
from ..fit.tokens import ChunkTokens, ReadChunks
from ..job import Job, labelled
from ..plan import Plan
from ..results import ARRANGED, WRITTEN, ArrangedChunks, check_equal
from ..workspace import Workspace
from . import decisions
from .mixing import SOURCE_RECORDS, SOURCES, count_sources, name_sources, repeat_rows, source_names
from .rows import NumberedChunk, RowFormat, count_encoded, load_records, report_rows

_FILTERS = (TOTALS_AND_UNITS, WHERE, WEIGHTS, *CLEANING_STEPS)


@dataclass(frozen=True)
class Written:
    """What the stage leaves: the shards, and the results that account for their rows."""

    config: Config
    row_format: RowFormat
    vocabularies: dict[str, Vocabulary]
    result: ArrangedChunks
    shards: list[Shard]

    @cached_property
    def splits(self) -> dict[str, SplitCounts]:
        """Each split's counts, as the manifest holds them."""
        return {split: self._split_counts(split) for split in self.config.source.split_names}

    def check_totals(self) -> None:
        """Fail unless every shard is there, every row is in one, and every record is accounted for."""
        for split in self.splits:
            expected = self.result.totals.counts_of(split)
            shards = [shard for shard in self.shards if shard.split == split]
            check_equal(f"shards of {split}", shards[0].of if shards else 1, len(shards))
            check_equal(f"tokens of {split}", expected["row_tokens"], sum(shard.tokens for shard in shards))
            if self.config.sequence.overflow != "pack":
                check_equal(f"rows of {split}", expected["rows"], sum(shard.rows for shard in shards))
            accounted = expected["records_kept"] + expected["records_filtered"] + expected["records_rejected"]
            check_equal(f"records of {split}", expected["records_read"], accounted)

    def _split_counts(self, split: str) -> SplitCounts:
        counts, filtered = self.result.totals.counts_of(split), self.result.totals.histogram(split, "filtered")
        values: dict[str, Any] = {name: count for name, count in counts.items() if name in SplitCounts.model_fields}
        values |= {
            "rows": sum(shard.rows for shard in self.shards if shard.split == split),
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
        for audit in self.config.chosen_task.audits:
            values[audit.name] = {name: counts[audit.key(name)] for name in audit.counts}
        return SplitCounts.model_validate(values)


def write(job: Job, plan: Plan, tokenized: Tokenized, folder: str) -> Written:
    """Write the shards and the rejects into the version's folder."""
    config, chunks, vocabularies = plan.config, tokenized.chunks, tokenized.vocabularies
    row_format = RowFormat(
        decisions.with_lengths(config, vocabularies, tokenized.lengths),
        decisions.label_mapping(config, tokenized.result, plan.parent, tokenized.declared_classes),
        decisions.kept_types(tokenized.result),
        len(plan.parent.vocabulary) if plan.parent and config.vocabulary.extend else None,
    )
    numbered = sorted(
        zip(chunks, decisions.records_before(tokenized.totals), strict=True), key=lambda each: -each[0].size
    )
    items = WorkList.write(job.workspace.path("work", "write"), NumberedChunk, numbered)
    size = max(sum(chunk.size for chunk in chunks), tokenized.result.row_bytes)

    job.run_pipeline("write", partial(write_graph, job, plan, row_format, items, size, folder), ARRANGED, len(chunks))

    result, shards = ARRANGED.total(job.workspace, len(chunks)), list(WRITTEN.read_all(job.workspace))
    written = Written(config, row_format, vocabularies, result, shards)
    written.check_totals()
    refuse_unfit_results(config, written.splits, result.totals)
    job.warn(result_warnings(written.splits, result.totals, vocabularies[TEXT.name], config))
    job.warn(split_warnings(config.source, written.splits, result.totals, row_format.labels))
    return written


def write_graph(
    job: Job,
    plan: Plan,
    row_format: RowFormat,
    items: WorkItems,
    size: int,
    folder: str,
    pipeline: beam.Pipeline,
) -> None:
    """`size` is about how many bytes the rows take."""
    config, workspace, preprocessor = plan.config, job.workspace, row_format.preprocessor
    task, sequence, output = preprocessor.task, preprocessor.sequence, config.output
    vocabularies = preprocessor.vocabularies(workspace.vocabulary_path)
    vocabulary = vocabularies[TEXT.name]
    features = {each.name: (preprocessor.sequences[each.name], vocabularies[each.name]) for each in task.features}

    flow = pipeline | ReadChunks(
        items, task, load_records, (ChunkTokens.of(plan, workspace), row_format, output.provenance)
    )
    for encoder in preprocessor.vocabulary_encoders:
        flow |= labelled(Encode(vocabularies[encoder.name], output.tokens, encoder.fields), encoder)
    flow |= Step(count_encoded, workspace, config.gates, row_format.parent_vocabulary_size)
    if source_names(config.source):
        flow |= Step(count_sources)
    flow |= Arrange(sequence, vocabulary, output.special_tokens_mask, features)
    flow |= Step(report_rows, workspace, preprocessor, folder)
    if config.source.is_weighted:
        flow |= Step(repeat_rows)

    packed_length = sequence.limit or 1 if sequence.overflow == "pack" else 0
    if packed_length and (task.is_chat or output.shuffle_seed is not None):
        flow, packed_length = flow | Pack(packed_length, workspace.path("documents")), 0
    if output.shuffle_seed is not None:
        flow |= Shuffle(output.shuffle_seed, job.grouping(size), is_numbered=True)
    files = OutputSettings(path=folder, formats=output.formats, num_shards=output.num_shards)
    pad, splits = Pad(sequence, vocabulary, output.one_hot), tuple(config.source.split_names)
    shards = flow | WriteShards(files, pad, workspace.path("rows"), splits, packed_length)
    merge_results(shards | Step(_note_written, workspace, output=Any), [ARRANGED], workspace, len(items))


def _note_written(shard: Shard, workspace: Workspace) -> None:
    WRITTEN.write(workspace, f"{shard.split}-{shard.index:05}", shard)
    Metrics.counter("malmoi", "rows_written").inc(shard.rows)
