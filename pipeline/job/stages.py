"""A run, from its config to a published version."""

import logging
import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from malmoi.transforms.errors import MalmoiError
from malmoi.transforms.processes.pool import close_processes
from malmoi.transforms.sources.files.file_ranges import Scan
from malmoi.transforms.vocabulary.settings import LATEST

from ..config.loading import load_config
from ..config.model import Config
from ..printable import printable
from ..runners.runner import Runner
from ..versions.manifest import Manifest
from ..versions.publishing import ParentMovedError, building
from .data import as_input
from .fit.stage import tokenize
from .job import Job, Progress, notebook_progress, runner_for, start_job
from .plan import Plan, make_plan
from .publishing import publish, reuse
from .scanning import scan
from .write.stage import write

_log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Result:
    """The version that a run built or reused. `chunks_tokenized` of the `chunks` were not in the cache."""

    path: str
    version: str
    reused: bool
    manifest: Manifest
    chunks: int = 0
    chunks_tokenized: int = 0

    def __repr__(self) -> str:
        return printable(f"{'Reused' if self.reused else 'Built'} {self.manifest.describe()}\n  in {self.path}")


def run(
    config: Config | Mapping[str, Any] | str | os.PathLike[str],
    *,
    workers: int | None = None,
    force: bool = False,
    progress: Progress | None = None,
    data: Any = None,
) -> Result:
    """Build the version that the config describes, unless it exists. `force` builds it again, without the cache.

    `data` takes the place of the config's files: a list of strings, a pandas, Polars or Arrow table, a Beam transform
    that gives dicts, or a mapping of split names to these.
    """
    config = config if isinstance(config, Config) else load_config(config)
    runner = runner_for(config, workers)
    if force:
        close_processes()  # one may hold an old module that a user's function imported
    with (
        nullcontext(config) if data is None else as_input(config, data, runner) as config,
        nullcontext(progress) if progress else notebook_progress() as progress,
    ):
        try:
            return _run_on_latest(config, runner, force, progress)
        except MalmoiError as error:  # it may quote the input
            error.args = (config.clean.masked(str(error)),)
            raise


def _run_on_latest(config: Config, runner: Runner, force: bool, progress: Progress | None) -> Result:
    """Run the stages, and again if they built on a latest version that another run has since replaced."""
    while True:
        plan = make_plan(config, runner.is_local)
        try:
            with runner.session(plan.libraries), start_job(plan, runner, force, progress) as job:
                return _run_stages(job, plan)
        except ParentMovedError:
            if LATEST not in (config.vocabulary.reuse, config.vocabulary.extend):
                raise
            _log.warning("the latest version changed during the run; starting again from the new one")


def _run_stages(job: Job, plan: Plan) -> Result:
    may_reuse = not (job.force or plan.must_run_functions)
    if may_reuse and plan.looks_repeated() and (reused := _reuse(job, plan, scan(job, plan, only_hashes=True))):
        return reused
    scans = scan(job, plan)
    if may_reuse and (reused := _reuse(job, plan, scans)):
        return reused

    plan = plan.for_input(scans)
    tokenized = tokenize(job, plan, scans)
    if plan.must_run_functions or tokenized.result.totals.files_read != plan.files_read:
        plan = replace(plan, files_read=tokenized.result.totals.files_read, must_run_functions=False)
        if not job.force and (reused := _reuse(job, plan, scans)):
            return reused
    version = plan.version_id(scans)
    with building(plan.versions, version, job.workspace.folder) as folder:
        written = write(job, replace(plan, cutoffs=tokenized.cutoffs), tokenized, folder)
        manifest = publish(job, plan, scans, written)
    return Result(folder, version, False, manifest, len(tokenized.chunks), tokenized.result.fresh)


def _reuse(job: Job, plan: Plan, scans: list[Scan]) -> Result | None:
    plan = plan.for_input(scans)
    version = plan.version_id(scans)
    manifest = reuse(job, plan, version)
    return Result(plan.versions.folder(version), version, True, manifest) if manifest else None
