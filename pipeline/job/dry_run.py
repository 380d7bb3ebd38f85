"""A dry run: check the config, read the top of each source and build each stage's graph. It asks no object store."""

import os
from functools import partial
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.beam.context import WorkerContext
from malmoi.transforms.core.columns import TEXT, TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.settings import IsPath
from malmoi.transforms.sources.columns import for_file
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.sources.files.input_file import InputFile
from malmoi.transforms.sources.records import first_batches

from ..config.model import Config
from ..runners.runner import Graph
from ..versions.folder import Versions
from ..versions.log import Log
from ..versions.publishing import Heads
from .checks.odd_files import refuse_unknown_fields
from .fit.expanding import expand_graph
from .fit.stage import tokenize_graph
from .job import Job, runner_for
from .layout import Layout
from .plan import Plan, check_sizes, list_input, make_plan
from .results import SCANNED
from .scanning import scan_graph
from .workspace import Workspace
from .write.one_pass import fits_one_pass, one_pass_graph
from .write.rows import Destination, RowFormat
from .write.stage import write_graph


def dry_run(config: Config, workers: int | None = None) -> dict[str, Any]:
    """Gives what `--json` prints."""
    runner = runner_for(config, workers)
    patterns = [each for source in config.source.members.values() for each in source.files.values()]
    has_remote_input = any(storage.is_remote(path) for paths in patterns for path in paths)
    files = [] if has_remote_input else list_input(config)
    for file in {(file.source, file.split, file.format): file for file in files[::-1]}.values():
        _check_top(file, config)
    check_sizes(config, None)
    if not _needs_connection(config):
        make_plan(config, runner.is_local)

    plan = Plan(
        config.updated(runner={}), config, files, {}, None, Log(Versions(config.root), None, {}), Heads(None, None)
    )
    job = Job(runner, Workspace.new(config), WorkerContext(runner.worker_options, plan.libraries))
    length = config.chosen_task.default_length if config.sequence.percentile else config.sequence.limit
    sequences = config.preprocessor.sequences | {TEXT.name: config.sequence_for(length)}
    chunk, row_format = Chunk(0, TRAIN, ()), RowFormat(config.preprocessor.updated(sequences=sequences))
    graphs: dict[str, Graph] = {
        "scan": partial(scan_graph, job, plan, [(0, files)], SCANNED),
        **({"expand": partial(expand_graph, job, plan, [chunk], 0)} if config.vocabulary.expand else {}),
    }
    destination = Destination(job.workspace.folder)
    if fits_one_pass(config):
        graphs["write"] = partial(one_pass_graph, job, plan, row_format, [chunk], destination)
    else:
        graphs["tokenize"] = partial(tokenize_graph, job, plan, [chunk], Layout([chunk]))
        graphs["write"] = partial(write_graph, job, plan, row_format, [(chunk, {})], 0, destination)
    for graph in graphs.values():
        runner.dry_run(graph, job.context)
    inputs = [{"path": file.path, "bytes": file.size, "split": file.split, "format": file.format} for file in files]
    return {
        "dry_run": True,
        "runner": runner.name,
        "stages": list(graphs),
        "inputs": None if has_remote_input else inputs,
    }


def _check_top(file: InputFile, config: Config) -> None:
    """Refuse settings that fit none of a file's first records."""
    source = config.source.members[file.source]
    try:
        for batch in first_batches(config.source, [file], records=0):
            if not len(batch):
                refuse_unknown_fields(for_file(source, file.split, file.path), batch.stats)
            if len(batch.rejects) == batch.stats.counts[file.split]["records_read"] > 0:
                raise UserError(
                    f"{file.path}: all of the first records are rejected. The first: {batch.rejects['reason'][0]}"
                )
            if (
                batch.stats.unlabelled_locations
                and file.split == TRAIN
                and config.gates.max_unlabelled_rate not in (None, 1)
            ):
                labels = ", ".join(map(repr, source.task.label_columns or config.chosen_task.label_columns))
                raise UserError(f"{file.path}: none of the first records has the label {labels}")
    except UserError as error:  # it may quote the input
        raise UserError(config.masked(str(error))) from None


def _needs_connection(config: Config) -> bool:
    """Whether the config names a URL, or a tokenizer on the hub."""
    sources = [
        getattr(encoder.tokenizer, key)
        for encoder in config.preprocessor.encoders
        for key in encoder.tokenizer.marked(IsPath)
    ]
    return "://" in config.model_dump_json(exclude={"runner"}) or any(
        not os.path.isabs(each) for each in sources if each and isinstance(each, str)
    )
