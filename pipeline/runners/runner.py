"""Beam's runners, each set up so that it gives right results."""

import logging
import os
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from malmoi.transforms import storage
from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.plumbing import WorkerContext, beam_internals, worker_context

from .execution import Execution
from .options import as_flags, scrub, unknown_options

_log = logging.getLogger(__name__)

_LOCAL = ("direct", "fnapi", "switchingdirect", "bundlebaseddirect")
_MODES = (None, "in_memory", "multi_threading", "multi_processing")
_EXTRAS = {
    "dask": ("dask", "distributed"),
    "dataflow": ("gcp", "google.cloud.storage"),
    "s3://": ("aws", "boto3"),
    "gs://": ("gcp", "google.cloud.storage"),
}
_BUCKET = re.compile(r"gs://[a-z0-9][-_a-z0-9.]+[a-z0-9]/.+")
# Without these, Dataflow's own dry run signs in, downloads packages or builds an image.
_OFFLINE: dict[str, Any] = {
    "dry_run": True,
    "no_auth": True,
    "requirements_cache": "skip",
    "sdk_location": "container",
    "prebuild_sdk_container_engine": None,
}
_STOP_SECONDS = 5

Graph = Callable[[beam.Pipeline], None]


class Runner:
    """A runner with its options, which are checked before any work starts."""

    def __init__(self, options: Mapping[str, Any], workers: int | None, paths: Iterable[str]) -> None:
        """`paths` are those that the workers will open."""
        self.given = dict(options)
        self.options = {name: value for name, value in options.items() if value is not None}
        self.name = str(self.options.pop("runner", "DirectRunner"))
        self.kind = self.name.rpartition(".")[2].lower().removesuffix("runner")
        self.is_local = self.kind in _LOCAL
        paths = list(paths)
        self._check_extras(paths)
        if self.is_local:
            self._set_up_local(workers)
        elif workers:
            raise UserError(f"--workers is for the local runner; give {self.name} its own option, or more workers")
        elif self.kind == "dask":
            self._set_up_dask()
        elif self.kind == "dataflow":
            self._set_up_dataflow()
        self._check_options()
        if not self.is_local and (local := [path for path in paths if not storage.is_remote(path)]):
            _log.warning("%s is a local path; the workers of %s must all see it under that name", local[0], self.name)

    def build(self, graph: Graph, context: WorkerContext, **more: Any) -> beam.Pipeline:
        options = {name: value for name, value in (self.options | more).items() if value is not None}
        parsed = PipelineOptions(as_flags(options))
        if self.is_local:
            beam_internals.cache_views(parsed)
        pipeline = beam.Pipeline(self._runner(), parsed)
        token = worker_context.set(context)
        try:
            graph(pipeline)
        finally:
            worker_context.reset(token)
        return pipeline

    def dry_run(self, graph: Graph, context: WorkerContext) -> None:
        """Build the graph as the runner would get it, with no connection."""
        with self._explaining(context):
            if self.kind == "dataflow":
                self.build(graph, context, **_OFFLINE).run()
                self.options.pop("setup_file", None)  # building the package once is proof enough
            else:
                self.build(graph, context).to_runner_api()

    def run(self, graph: Graph, context: WorkerContext, on_tick: Callable[[], None]) -> None:
        """Build a pipeline and run it to its end, calling `on_tick` now and then."""
        with self._explaining(context):
            execution = Execution(self.build(graph, context))
            try:
                execution.wait(on_tick, 0.25 if self.is_local else 1)
            except BaseException:
                context.stop(_STOP_SECONDS)
                if self.is_local:
                    execution.join(1)
                else:
                    execution.cancel()
                raise

    @contextmanager
    def _explaining(self, context: WorkerContext) -> Iterator[None]:
        """Turn whatever the runner raises into one message, with no secret in it."""
        try:
            yield
        except Exception as error:
            explained = context.reported() or (error if isinstance(error, MalmoiError) else _summarize(error))
            if os.environ.get("MALMOI_DEBUG"):
                _log.warning("%s", scrub("".join(traceback.format_exception(error)), self.options))
            explained.args = (scrub(str(explained), self.options),)
            raise explained from None  # the cause may quote a secret

    def _runner(self) -> Any:
        if self.is_local:
            return beam_internals.local_runner()
        return "apache_beam.runners.dask.dask_runner.DaskRunner" if self.kind == "dask" else self.name

    def _set_up_local(self, workers: int | None) -> None:
        """Run each worker as a thread in memory, whatever `direct_running_mode` says.

        Beam's multi_threading mode has a flush timer that races with the writers and loses elements. Its
        multi_processing mode starts its workers anew for each pipeline, and is slower on every job.
        """
        if (mode := self.options.pop("direct_running_mode", None)) not in _MODES:
            raise UserError(f"direct_running_mode must be in_memory, multi_threading or multi_processing, not {mode}")
        asked = str(workers or self.options.get("direct_num_workers", int(mode == "in_memory")))
        if not asked.isdecimal():
            raise UserError(f"the number of workers must be a whole number, not {asked}")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.options["direct_num_workers"] = int(asked) or cores or 1

    def _set_up_dask(self) -> None:
        if not {"dask_client_address", "dask_scheduler_file"} & set(self.options):
            raise UserError("DaskRunner needs a scheduler: give --dask_client_address=tcp://HOST:8786")
        if "dask_npartitions" not in self.options:
            self.options.setdefault("dask_partition_size", 1)  # else one worker gets everything

    def _set_up_dataflow(self) -> None:
        if missing := [name for name in ("project", "region", "temp_location") if name not in self.options]:
            raise UserError(f"DataflowRunner needs --{missing[0]}; see run_configs/runners/dataflow.yaml")
        self.options.setdefault("staging_location", self.options["temp_location"])
        for name in ("temp_location", "staging_location"):  # else Beam creates a bucket of its own
            if not _BUCKET.fullmatch(str(self.options[name])):
                raise UserError(f"{name} must look like gs://bucket/folder")
        if not {"setup_file", "sdk_container_image", "extra_package", "extra_packages"} & set(self.options):
            _log.warning("Dataflow's workers will lack malmoi; give --setup_file or --sdk_container_image")

    def _check_extras(self, paths: list[str]) -> None:
        needs = {self.kind, *(path.partition("://")[0] + "://" for path in paths if storage.is_remote(path))}
        for need, (extra, module) in _EXTRAS.items():
            if need in needs and not _has(module):
                raise UserError(f"{need} needs the extra `{extra}`; in malmoi's folder, run: pip install '.[{extra}]'")

    def _check_options(self) -> None:
        if not self.is_local:
            try:
                beam.runners.create_runner(self._runner())
            except (ValueError, ImportError, AttributeError):
                raise UserError(f"unknown runner {self.name}; docs/runners.md lists those for malmoi") from None
        if set(self.options) == {"direct_num_workers"}:
            return
        unknown = unknown_options(self.options)
        if unknown and (self.is_local or self.kind in ("dask", "dataflow")):  # a job server has options of its own
            raise UserError(f"{unknown[0]} is neither an option of malmoi nor of Beam's {self.name}")


def _summarize(error: Exception) -> MalmoiError:
    """The one line that matters, of a message that may hold several tracebacks."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    if "Pipeline has validations errors" in lines[0]:
        return UserError(f"runner: {' '.join(lines[1:])}")
    causes = [line for line in lines if re.match(r"[\w.]+(Error|Exception): ", line)]
    return MalmoiError(f"the pipeline failed: {causes[-1] if causes else lines[0]}")


def _has(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False
