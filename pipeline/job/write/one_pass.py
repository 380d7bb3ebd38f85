"""Tokenizing and writing in one pipeline, where a record's rows do not depend on the other records."""

from collections import Counter
from functools import partial

import apache_beam as beam

from malmoi.transforms.beam.steps import Step, WorkItems
from malmoi.transforms.tasks.task import Task

from ...config.model import Config
from ..exchange import merge_results
from ..fit.stage import Tokenized, list_chunks, read_tokenized, tokenize_chunks
from ..fit.tokens import ChunkTokens
from ..job import Job
from ..layout import Layout
from ..plan import Plan
from ..results import ARRANGED, TOKENIZED, Totals
from .decisions import settled_preprocessor
from .rows import Destination, RowFormat, finish_records
from .stage import Written, judge_rows, read_written, write_records


def fits_one_pass(config: Config) -> bool:
    """Whether nothing about the rows must wait until all chunks are tokenized."""
    task, source = config.chosen_task, config.source
    waits = (
        # What the driver decides from all records: ids, lengths, classes, the types of columns, and a task's own.
        any(encoder.counts_tokens for encoder in config.preprocessor.vocabulary_encoders),
        config.measures_lengths,
        task.label_columns,
        source.keep or source.folds,
        type(task).settled is not Task.settled,
        # What needs the other records' hashes, or each record's number in its split.
        config.comparison.is_on,
        config.sequence.overflow == "window",
        config.output.shuffle_seed is not None,
        # What decides which files are written, or the version's id and so their folder.
        config.output.append,
        config.functions,
    )
    return config.tokenizes and not any(waits)


def tokenize_and_write(job: Job, plan: Plan, layout: Layout) -> tuple[Tokenized, Written]:
    """Do the work of both stages, with the same steps, results and checks."""
    config, items = plan.config, list_chunks(job.workspace, layout.chunks)
    vocabularies = config.preprocessor.vocabularies(job.workspace.vocabulary)
    row_format = RowFormat(settled_preprocessor(config, vocabularies, Totals(), Totals()))
    destination = Destination(plan.versions.folder(plan.version_id), layout.new_files)

    job.run_pipeline("write", partial(one_pass_graph, job, plan, row_format, items, destination), ARRANGED, len(items))

    tokenized = read_tokenized(job, plan, layout)
    written = read_written(job, plan, tokenized, row_format)
    judge_rows(job, plan, layout, written)
    return tokenized, written


def one_pass_graph(
    job: Job, plan: Plan, row_format: RowFormat, items: WorkItems, destination: Destination, pipeline: beam.Pipeline
) -> None:
    config, tokens = plan.config, ChunkTokens.of(plan, job.workspace)
    records = (
        tokenize_chunks(pipeline, plan, tokens, items, stores=bool(config.cache))
        | Step(tokens.without_spare_columns)
        # Records are numbered within their chunk, which is enough to pick the samples.
        | Step(finish_records, Counter[str](), config.source, row_format, config.output)
    )
    finished = write_records(records, job, plan, row_format, 0, destination)
    merge_results(finished, [TOKENIZED, ARRANGED], job.workspace, len(items))
