"""The third stage: turn each chunk's tokens into rows, and write those as shards."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from malmoi.transforms.beam.sequences import Pack, Pad
from malmoi.transforms.beam.steps import Start, Step, WorkItems
from malmoi.transforms.beam.writing import PackAndWrite, ShuffleNumbered, WriteShards
from malmoi.transforms.cleaning.steps import CLEANING_STEPS
from malmoi.transforms.cleaning.steps.duplicates import DEDUPLICATE
from malmoi.transforms.cleaning.steps.quality import QUALITY
from malmoi.transforms.core.columns import TRAIN
from malmoi.transforms.sinks.shards import Shard
from malmoi.transforms.sources.parsed import TOTALS_AND_UNITS
from malmoi.transforms.sources.weights import WEIGHTS
from malmoi.transforms.tasks.registry import columns_of
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...config.model import Config
from ...versions.manifest import VOCABULARY, SplitCounts
from ..checks.rows import refuse_unfit_results, result_warnings
from ..exchange import WorkList, merge_results
from ..fit.stage import Tokenized
from ..fit.tokens import ChunkTokens
from ..job import Job
from ..plan import Plan
from ..results import ARRANGED, WRITTEN, ArrangedChunks, check_equal
from ..workspace import Workspace
from . import decisions
from .mixing import SOURCES, name_sources
from .rows import NumberedChunk, RowFormat, make_rows

_FILTERS = (TOTALS_AND_UNITS, WEIGHTS, *(step.name for step in CLEANING_STEPS))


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
        return {split: self._split_counts(split) for split in self.config.input.split_names}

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
        if self.config.input.weights and split == TRAIN:
            values[SOURCES] = name_sources(self.config.input, self.result.totals.histogram(split, SOURCES))
        if self.row_format.parent_vocabulary_size:
            values["tokens_unknown_to_parent"] = counts["new_tokens"] + counts["oov_tokens"]
        for audit in self.config.chosen_task.audits:
            values[audit.name] = {name: counts[audit.key(name)] for name in audit.counts}
        return SplitCounts.model_validate(values)


def write(job: Job, plan: Plan, tokenized: Tokenized, folder: str) -> Written:
    """Write the shards and the rejects into the version's folder."""
    config, chunks, vocabularies = plan.config, tokenized.chunks, tokenized.vocabularies
    vocabulary = vocabularies[""]
    row_format = RowFormat(
        decisions.sequence_settings(config, vocabulary, tokenized.lengths),
        decisions.label_mapping(config, tokenized.result, plan.parent, tokenized.declared_classes),
        decisions.kept_types(tokenized.result),
        len(plan.parent.vocabulary) if plan.parent and config.vocabulary.extend else None,
        {
            each.name: decisions.feature_padding(
                config, each, vocabularies[config.encoder_of(each.name).folder], tokenized.lengths
            )
            for each in config.chosen_task.features
        },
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
    job.warn(result_warnings(written.splits, result.totals, vocabulary, config))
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
    config, workspace, sequence = plan.config, job.workspace, row_format.sequence
    columns = columns_of(config.chosen_task)

    rows = pipeline | Start(items) | Step(make_rows, ChunkTokens.of(plan, workspace), row_format, folder)
    packs, packs_whole = sequence.overflow == "pack", config.chosen_task.packs_whole
    packs_while_writing = packs and not packs_whole and config.output.shuffle_seed is None
    if packs and not packs_while_writing:
        rows |= Pack(sequence.limit or 1, workspace.path("documents"), packs_whole, columns)
    if config.output.shuffle_seed is not None:
        rows |= ShuffleNumbered(config.output.shuffle_seed, job.grouping(size))
    output = config.output.without(["shuffle_seed", "tokens", "offsets", "special_tokens_mask", "provenance"]).updated(
        path=folder
    )
    pad = Pad(sequence, workspace.path(VOCABULARY), output.one_hot, row_format.features)
    writer = PackAndWrite if packs_while_writing else WriteShards
    shards = rows | writer(output, pad, workspace.path("rows"), tuple(config.input.split_names), columns)
    merge_results(shards | Step(_note_written, workspace, output=Any), [ARRANGED], workspace, len(items))


def _note_written(shard: Shard, workspace: Workspace) -> None:
    WRITTEN.write(workspace, f"{shard.split}-{shard.index:05}", shard)
    Metrics.counter("malmoi", "rows_written").inc(shard.rows)
