"""A further pass over train's files, which finds where to cut each class so that every split gets its fraction."""

from collections import defaultdict
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np

from malmoi.transforms.beam.steps import Start, Step, WorkItems
from malmoi.transforms.core.columns import TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.sources.records import read_draws
from malmoi.transforms.sources.source import Source
from malmoi.transforms.sources.splits import Cutoffs, find_cutoffs

from ..exchange import TaskResults, WorkList
from ..job import Job
from ..results import check_equal
from ..workspace import Workspace

_DRAWN = TaskResults("stratify", dict[str, list[float]])
_MOST_CLASSES = 10_000


def stratify(job: Job, source: Source, chunks: list[Chunk]) -> Cutoffs:
    """The driver holds 8 bytes for each record."""
    of_train = [chunk for chunk in chunks if chunk.split == TRAIN]
    items = WorkList.write(job.workspace.path("work", "stratify"), Chunk, of_train)
    job.run_pipeline("stratify", partial(_graph, items, source, job.workspace), _DRAWN, len(items))
    by_class, results = defaultdict(list), 0
    for drawn in _DRAWN.read_all(job.workspace):
        results += 1
        for name, draws in drawn.items():
            by_class[name].append(np.array(draws))
        if len(by_class) > _MOST_CLASSES:
            raise UserError(f"{source.stratify!r} has over {_MOST_CLASSES:,} values, too many to stratify by")
    check_equal("chunks to stratify", len(items), results)
    return {name: find_cutoffs(name, np.concatenate(draws), source) for name, draws in by_class.items()}


def _graph(items: WorkItems, source: Source, workspace: Workspace, pipeline: beam.Pipeline) -> None:
    pipeline | Start(items) | Step(_list_draws, source, workspace, output=Any)


def _list_draws(chunk: Chunk, source: Source, workspace: Workspace) -> None:
    _DRAWN.write(workspace, chunk.order, {name: draws.tolist() for name, draws in read_draws(chunk, source).items()})
