"""The first stage: hash each input file, and cut it into pieces."""

from functools import partial
from typing import Any

import apache_beam as beam

from malmoi.transforms.plumbing import Start, Step
from malmoi.transforms.reading import InputFile, InputSettings, Scan, bundle_files, scan_file

from .job import Job
from .plan import Plan
from .receipts import SCANNED
from .workspace import Workspace


def scan(job: Job, plan: Plan) -> list[Scan]:
    bundles = bundle_files(plan.files, plan.chunk_bytes)
    job.run_pipeline("scan", partial(scan_graph, job, plan, bundles), SCANNED, len(bundles))
    return [each for bundle in SCANNED.read(job.workspace, len(bundles)) for each in bundle]


def scan_graph(job: Job, plan: Plan, bundles: list[list[InputFile]], pipeline: beam.Pipeline) -> None:
    largest_first = sorted(enumerate(bundles), key=lambda item: -sum(file.size for file in item[1]))
    pipeline | Start(largest_first) | Step(_scan_files, plan.config.input, job.workspace, plan.chunk_bytes, output=Any)


def _scan_files(item: tuple[int, list[InputFile]], settings: InputSettings, workspace: Workspace, size: int) -> None:
    number, files = item
    SCANNED.write(workspace, number, [scan_file(file, settings, workspace.path("spool"), size) for file in files])
