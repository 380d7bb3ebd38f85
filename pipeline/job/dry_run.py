"""A dry run: check the config, list local input and build each stage's graph, but connect to nothing."""

import os
from functools import partial
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.beam.context import WorkerContext
from malmoi.transforms.core.columns import TEXT, TRAIN
from malmoi.transforms.settings import IsPath
from malmoi.transforms.sources.files.file_ranges import Chunk

from ..config.model import Config
from ..runners.runner import Graph
from ..versions.identity import deciding_libraries
from .fit.stage import tokenize_graph
from .job import Job, runner_for
from .plan import Plan, check_sizes, list_input, make_plan
from .results import SCANNED
from .scanning import scan_graph
from .workspace import Workspace
from .write.rows import RowFormat
from .write.stage import write_graph


def dry_run(config: Config, workers: int | None = None) -> dict[str, Any]:
    """Gives what `--json` prints."""
    runner = runner_for(config, workers)
    has_remote_input = any(storage.is_remote(path) for paths in config.source.files.values() for path in paths)
    files = [] if has_remote_input else list_input(config)
    check_sizes(config, None)
    if not _needs_connection(config):
        make_plan(config, runner.is_local)

    plan = Plan(config.updated(runner={}), config, files, {}, None, None)
    job = Job(runner, Workspace.new(config), WorkerContext(runner.options, deciding_libraries(config)))
    length = config.chosen_task.default_length if config.sequence.percentile else config.sequence.limit
    sequences = config.preprocessor.sequences | {TEXT.name: config.sequence_for(length)}
    chunk, row_format = Chunk(0, TRAIN, ()), RowFormat(config.preprocessor.updated(sequences=sequences))
    graphs: dict[str, Graph] = {
        "scan": partial(scan_graph, job, plan, [(0, files)], SCANNED),
        "tokenize": partial(tokenize_graph, job, plan, [chunk], [chunk]),
        "write": partial(write_graph, job, plan, row_format, [(chunk, {})], 0, job.workspace.folder),
    }
    for graph in graphs.values():
        runner.dry_run(graph, job.context)
    inputs = [{"path": file.path, "bytes": file.size, "split": file.split, "format": file.format} for file in files]
    return {
        "dry_run": True,
        "runner": runner.name,
        "stages": list(graphs),
        "inputs": None if has_remote_input else inputs,
    }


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
