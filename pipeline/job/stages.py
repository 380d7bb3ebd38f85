"""A run, from its config to a published version."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.processes.pool import close_processes
from malmoi.transforms.vocabulary.settings import LATEST

from ..config.loading import load_config
from ..config.model import Config
from ..printable import printable
from ..runners.runner import Runner
from ..versions.manifest import Manifest
from ..versions.publishing import ParentMovedError, building
from .appending.segments import StaleSegmentsError, draft_segments, unread_scans, usable_segments
from .checks.deliveries import check_delivery
from .checks.night import blame_input
from .data import as_input
from .fit.stage import Tokenized, prepare, tokenize
from .job import Job, Progress, notebook_progress, runner_for, start_job
from .layout import lay_out
from .plan import Plan, make_plan
from .publishing import publish, reuse
from .repeating import as_repeat, looks_repeated, repeated_version
from .scanning import scan
from .write.one_pass import fits_one_pass, tokenize_and_write
from .write.stage import Written, write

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
    is_latest: bool = True
    """False for a backfill: a version of an older date than the latest."""

    def __repr__(self) -> str:
        return printable(f"{'Reused' if self.reused else 'Built'} {self.manifest.describe()}\n  in {self.path}")


def run(
    config: Config | Mapping[str, Any] | str | os.PathLike[str],
    *,
    workers: int | None = None,
    force: bool = False,
    accept: bool = False,
    progress: Progress | None = None,
    data: Any = None,
) -> Result:
    """Build the version that the config describes, unless it exists. `force` builds it again, without the cache.

    `accept` publishes in spite of the gates that the config does not set.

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
        return run_plan(partial(make_plan, config, runner.is_local, force, accept), runner, progress)


def run_plan(make: Callable[[], Plan], runner: Runner, progress: Progress | None) -> Result:
    """Run the stages; and again if another run has replaced the version that they built on, or they must read more."""
    plan, stale = make(), dict[int, bool]()
    while True:
        try:
            with runner.session(plan.libraries), start_job(plan, runner, progress) as job:
                return _run_stages(job, plan, stale)
        except StaleSegmentsError as error:
            stale |= error.stale
        except MalmoiError as error:
            vocabulary = plan.requested.vocabulary
            follows_latest = LATEST in (vocabulary.reuse, vocabulary.extend) or plan.config.output.append
            if not (isinstance(error, ParentMovedError) and follows_latest):
                error.args = (plan.config.masked(str(error)),)  # it may quote the input
                if isinstance(error, UserError) and error.code == UserError.code:
                    blame_input(plan, error)
                    error.code = "bad_input"
                raise
            _log.warning("the latest version changed during the run; starting again from the new one")
            plan, stale = make(), {}


def _run_stages(job: Job, plan: Plan, stale: Mapping[int, bool]) -> Result:
    may_reuse = not (plan.force or plan.must_run_functions)
    hashed = scan(job, plan, {}, only_hashes=True) if may_reuse and looks_repeated(plan) else None
    if hashed and (reused := _reuse(job, plan.with_scans(hashed))):
        return reused
    usable = usable_segments(plan, stale)
    unread = unread_scans(plan, usable, stale)
    plan = plan.with_scans(scan(job, plan, unread))
    if not may_reuse:
        check_delivery(plan)
    elif reused := _reuse(job, plan):
        return reused

    plan = as_repeat(plan)
    layout = lay_out(plan, draft_segments(plan, usable, unread) if plan.config.output.append else [])
    plan = prepare(job, plan, layout)
    if fits_one_pass(plan.config):
        with building(plan.versions, plan.version_id, job.workspace.folder):
            return _publish(job, plan, *tokenize_and_write(job, plan, layout))

    tokenized = tokenize(job, plan, layout)
    if plan.config.chosen_task.reads_messages:
        close_processes()  # each holds transformers, and writing is when a job needs the most memory
    if plan.must_run_functions or tokenized.result.totals.files_read != plan.files_read:
        plan = replace(plan, files_read=tokenized.result.totals.files_read, must_run_functions=False)
        if not plan.force and (reused := _reuse(job, plan)):
            return reused
        if not plan.base and (kept := [each.number for each in layout.drafts if each.former]):
            raise StaleSegmentsError(kept, must_rewrite=True)
    with building(plan.versions, plan.version_id, job.workspace.folder):
        return _publish(job, plan, tokenized, write(job, plan, tokenized))


def _publish(job: Job, plan: Plan, tokenized: Tokenized, written: Written) -> Result:
    result = _result(plan, publish(job, plan, tokenized.layout, written), False)
    return replace(result, chunks=len(tokenized.layout.chunks), chunks_tokenized=tokenized.result.fresh)


def _reuse(job: Job, plan: Plan) -> Result | None:
    check_delivery(plan)
    repeated = None if plan.damage else repeated_version(plan)
    manifest = reuse(job, plan, repeated.version if repeated else as_repeat(plan).version_id)
    return _result(plan, manifest, True) if manifest else None


def _result(plan: Plan, manifest: Manifest, reused: bool) -> Result:
    version, versions = manifest.version, plan.versions
    return Result(versions.folder(version), version, reused, manifest, is_latest=versions.latest_if_known() == version)
