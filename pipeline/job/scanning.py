"""The first stage: hash each input file, and cut it into ranges."""

from functools import partial
from typing import Any

import apache_beam as beam

from malmoi.transforms.beam.steps import Start, Step, WorkItems
from malmoi.transforms.sources.files.file_ranges import Scan
from malmoi.transforms.sources.files.input_file import InputFile
from malmoi.transforms.sources.files.scanning import hash_file
from malmoi.transforms.sources.records import scan_part
from malmoi.transforms.sources.source import Source

from .exchange import TaskResults, WorkList
from .job import Job
from .plan import Plan
from .results import HASHED, SCANNED
from .workspace import Workspace

_Bundle = tuple[int, list[InputFile]]


def scan(job: Job, plan: Plan, only_hashes: bool = False) -> list[Scan]:
    """Scan all files. Their hashes alone are enough to name the version, and need nothing unpacked."""
    bundles = plan.config.source.bundle(plan.files, plan.chunk_bytes)
    largest_first = sorted(enumerate(bundles), key=lambda item: -sum(file.size for file in item[1]))
    items = WorkList.write(job.workspace.path("work", "scan"), _Bundle, largest_first)
    results = HASHED if only_hashes else SCANNED
    job.run_pipeline("scan", partial(scan_graph, job, plan, items, results), results, len(bundles))
    return [each for bundle in results.read(job.workspace, range(len(bundles))) for each in bundle]


def scan_graph(
    job: Job, plan: Plan, bundles: WorkItems, results: TaskResults[list[Scan]], pipeline: beam.Pipeline
) -> None:
    (
        pipeline
        | Start(bundles)
        | Step(_scan_files, results, job.workspace, plan.config.source, plan.chunk_bytes, output=Any)
    )


def _scan_files(
    bundle: _Bundle, results: TaskResults[list[Scan]], workspace: Workspace, source: Source, size: int
) -> None:
    number, files = bundle
    spool = workspace.path("spool")
    scans = [hash_file(file) if results == HASHED else scan_part(file, source, spool, size) for file in files]
    results.write(workspace, number, scans)
