"""Beam's runners, each set up so that it gives right results, and watched while it runs."""

import argparse
import logging
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import EmbeddedPythonGrpcEnvironment

from malmoi.transforms import storage
from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.plumbing.context import WorkerContext, worker_context

_log = logging.getLogger(__name__)

_LOCAL = ("direct", "fnapi", "switchingdirect", "bundlebaseddirect")
_EXTRAS = {
    "dask": ("dask", "distributed"),
    "dataflow": ("gcp", "google.cloud.storage"),
    "s3://": ("aws", "boto3"),
    "gs://": ("gcp", "google.cloud.storage"),
}
_SHOWN_OPTIONS = ("runner", "project", "region", "num_workers", "max_num_workers", "machine_type", "environment_type")
_STOPPED, _STOP_SECONDS = "the run was stopped", 5

Graph = Callable[[beam.Pipeline], None]


def redact(options: Mapping[str, Any]) -> dict[str, Any]:
    """Any option may hold a secret, so only a few known ones keep their values."""
    return {name: value if name in _SHOWN_OPTIONS else "(hidden)" for name, value in options.items()}


class Runner:
    def __init__(self, options: Mapping[str, Any], workers: int | None, paths: Iterable[str]) -> None:
        """`paths` are those that the workers will open."""
        self.options = {name: value for name, value in options.items() if value is not None}
        self.name = str(self.options.pop("runner", "DirectRunner"))
        self.kind = self.name.rpartition(".")[2].lower().removesuffix("runner")
        self.is_local = self.kind in _LOCAL
        self._check_paths(list(paths))
        if self.is_local:
            self._choose_local_workers(workers)
        elif workers:
            raise UserError(f"--workers is for the local runner; give {self.name} its own option, or more workers")
        if self.kind == "dask":
            self.name = "apache_beam.runners.dask.dask_runner.DaskRunner"
            if "dask_npartitions" not in self.options:
                self.options.setdefault("dask_partition_size", 1)  # else one worker gets everything
        self._check_options()

    def build(self, graph: Graph, context: WorkerContext, **more: Any) -> beam.Pipeline:
        pipeline = beam.Pipeline(self._runner(), PipelineOptions(_flags(self.options | more)))
        token = worker_context.set(context)
        try:
            graph(pipeline)
        finally:
            worker_context.reset(token)
        return pipeline

    def rehearse(self, graph: Graph, context: WorkerContext) -> None:
        """Build the graph as the runner would get it, with no connection."""
        with self._explaining(context):
            if self.kind == "dataflow":
                self.build(graph, context, no_auth=True, dry_run="true").run()
            else:
                self.build(graph, context).to_runner_api()

    def run(self, graph: Graph, context: WorkerContext, on_tick: Callable[[], None]) -> None:
        """The pipeline runs in a thread, so that this one can show progress and heed Ctrl-C."""
        results: list[Any] = []
        failures: list[BaseException] = []
        with self._explaining(context), _catching_dead_workers(failures):
            pipeline = self.build(graph, context)
            thread = threading.Thread(target=_execute, args=(pipeline, results, failures), daemon=True)
            thread.start()
            try:
                while thread.is_alive() and not failures:
                    on_tick()
                    thread.join(0.25 if self.is_local else 1)
                if failures:
                    raise failures[0]
            except BaseException:
                self._stop(thread, results, context)
                raise

    def _stop(self, thread: threading.Thread, results: list[Any], context: WorkerContext) -> None:
        if not thread.is_alive():
            return
        context.report(MalmoiError(_STOPPED))
        if results and not self.is_local:
            results[0].cancel()
        thread.join(_STOP_SECONDS)

    @contextmanager
    def _explaining(self, context: WorkerContext) -> Iterator[None]:
        try:
            yield
        except MalmoiError:
            raise
        except Exception as error:
            if (reported := context.reported()) and str(reported) != _STOPPED:
                raise reported from None
            lines = str(error).strip().splitlines() or [type(error).__name__]
            message = self._scrub(lines[-1] if "Traceback" in lines[0] else lines[0])
            if "Pipeline has validations errors" in message:
                raise UserError(f"runner: {self._scrub(' '.join(lines[1:]))}") from None
            raise MalmoiError(f"the pipeline failed: {message}") from error

    def _runner(self) -> Any:
        if not self.is_local:
            return self.name
        # Not by the name DirectRunner, which downloads Prism. And not in Beam's multi_threading mode, whose flush timer
        # races with the writers and loses elements: this is the same environment with that timer out of reach.
        threads = EmbeddedPythonGrpcEnvironment(state_cache_size=100, data_buffer_time_limit_ms=10**9)
        return FnApiRunner(default_environment=threads if self.options["direct_num_workers"] > 1 else None)

    def _choose_local_workers(self, workers: int | None) -> None:
        mode = self.options.pop("direct_running_mode", None)
        if mode == "multi_processing":
            self.options["direct_running_mode"] = mode
        asked = str(workers or self.options.get("direct_num_workers", int(mode == "in_memory")))
        if not asked.isdecimal():
            raise UserError(f"the number of workers must be a whole number, not {asked}")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.options["direct_num_workers"] = int(asked) or cores or 1

    def _check_paths(self, paths: list[str]) -> None:
        for need, (extra, module) in _EXTRAS.items():
            if (need == self.kind or any(path.startswith(need) for path in paths if "://" in need)) and not _has(
                module
            ):
                raise UserError(f"{need} needs the extra `{extra}`; in malmoi's folder, run: pip install '.[{extra}]'")
        if not self.is_local and (local := [path for path in paths if not storage.is_remote(path)]):
            _log.warning("%s is a local path; the workers of %s must all see it under that name", local[0], self.name)

    def _check_options(self) -> None:
        if not self.is_local:
            try:
                beam.runners.create_runner(self.name)
            except (ValueError, ImportError, AttributeError):
                raise UserError(
                    f"unknown runner {self.name}; see docs/runners.md for those that malmoi runs on"
                ) from None
        if set(self.options) == {"direct_num_workers"}:
            return
        parser = argparse.ArgumentParser(allow_abbrev=False, exit_on_error=False, conflict_handler="resolve")
        parser.add_value_provider_argument = parser.add_argument  # type: ignore[attr-defined]
        for group in PipelineOptions.__subclasses__():
            group._add_argparse_args(parser)
        try:
            unknown = parser.parse_known_args(_flags(self.options))[1]
        except argparse.ArgumentError as error:
            raise UserError(f"runner: {self._scrub(str(error))}") from None
        if unknown and (self.is_local or self.kind in ("dask", "dataflow")):  # a job server has options of its own
            raise UserError(f"{unknown[0].partition('=')[0]} is neither an option of malmoi nor of Beam's {self.name}")

    def _scrub(self, message: str) -> str:
        for name, value in self.options.items():
            if re.search("secret|key|token|password|credential", name) and len(str(value)) > 3:
                message = message.replace(str(value), "(hidden)")
        return re.sub(r"(?<=://)[^/@\s]+@", "", message)


def _execute(pipeline: beam.Pipeline, results: list[Any], failures: list[BaseException]) -> None:
    try:
        results.append(pipeline.run())
        if (state := results[0].wait_until_finish()) not in (None, "DONE"):
            raise RuntimeError(f"it ended as {state}")
    except BaseException as error:
        failures.append(error)
    finally:
        if results and hasattr(results[0], "client"):  # Dask's, which Beam leaves open
            results[0].client.close()


@contextmanager
def _catching_dead_workers(failures: list[BaseException]) -> Iterator[None]:
    """When a multi_processing worker dies, only the thread that waited for it hears, and the pipeline hangs."""
    earlier = threading.excepthook

    def hook(arguments: threading.ExceptHookArgs) -> None:
        if "Worker subprocess exited" in str(arguments.exc_value):
            failures.append(MalmoiError(f"a worker died ({arguments.exc_value}); run again to take up its work"))
        else:
            earlier(arguments)

    threading.excepthook = hook
    try:
        yield
    finally:
        threading.excepthook = earlier


def _flags(options: Mapping[str, Any]) -> list[str]:
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not False
    ]


def _has(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False
