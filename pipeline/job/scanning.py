"""The first stage: hash each input file, and cut it into ranges."""

from collections.abc import Mapping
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


def scan(job: Job, plan: Plan, known: Mapping[InputFile, Scan], only_hashes: bool = False) -> list[Scan]:
    """Scan all files that are not `known`. Their hashes alone name the version, and need nothing unpacked."""
    unknown = [file for file in plan.files if file not in known]
    found = iter(_scan(job, plan, unknown, only_hashes) if unknown else ())
    return [known[file] if file in known else next(found) for file in plan.files]


def _scan(job: Job, plan: Plan, files: list[InputFile], only_hashes: bool) -> list[Scan]:
    bundles = plan.config.source.bundle(files, plan.chunk_bytes)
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
