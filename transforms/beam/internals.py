"""Every use of Beam beyond its public API. What only tunes Beam does nothing on a release that has changed it."""

import argparse
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from inspect import signature
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from .context import worker_context

_SAMPLING_MILLISECONDS = 5

# The originals are taken once, as runs in several threads may overlap.
_label_by_cell = getattr(beam.pipeline, "alter_label_if_ipython", None)
_sampler_defaults = None
with suppress(ImportError):
    from apache_beam.runners.worker.statesampler import StateSampler

    if list(signature(StateSampler).parameters)[-1] == "sampling_period_ms":
        _sampler_defaults = StateSampler.__init__.__defaults__


@contextmanager
def plain_labels() -> Iterator[None]:
    """In IPython, Beam labels steps by their cell. For that it imports its DataFrame API, which pandas 3 breaks."""
    if not _label_by_cell:
        yield
        return

    def label_unless_ours(transform: beam.PTransform, inputs: Any) -> None:
        if not worker_context.get():  # another thread's pipeline
            _label_by_cell(transform, inputs)

    beam.pipeline.alter_label_if_ipython = label_unless_ours
    try:
        yield
    finally:
        beam.pipeline.alter_label_if_ipython = _label_by_cell


class PlainDoFn(beam.DoFn):
    """A DoFn with no method but `process`.

    Beam searches the signature of every method that `dir` lists for state and timers, many times over for each step.
    """

    def __dir__(self) -> list[str]:
        return ["process"]


def cache_views(options: PipelineOptions) -> None:
    """Keep Beam from parsing the flags again at every step of a graph."""
    object.__setattr__(options, "view_as", cache(options.view_as))


def local_runner() -> FnApiRunner:
    """The runner behind `DirectRunner`, which by that name would download Prism."""
    logging.getLogger(FnApiRunner.__module__).addFilter(_is_not_about_workers)
    return FnApiRunner()


def _is_not_about_workers(record: logging.LogRecord) -> bool:
    """Beam warns that workers in memory do not run side by side, which holds only for steps that keep the GIL."""
    return "If direct_num_workers" not in str(record.msg)


@contextmanager
def quick_stage_ends() -> Iterator[None]:
    """Each stage ends by waiting for the thread that times its steps, which by default sleeps for up to 200 ms."""
    if not _sampler_defaults:
        yield
        return
    StateSampler.__init__.__defaults__ = (*_sampler_defaults[:-1], _SAMPLING_MILLISECONDS)
    try:
        yield
    finally:
        StateSampler.__init__.__defaults__ = _sampler_defaults


def runs_on_dask(pipeline: beam.Pipeline) -> bool:
    return type(pipeline.runner).__name__ == "DaskRunner"


def close_result(result: Any) -> None:
    """Close the Dask client that Beam leaves open."""
    if hasattr(result, "client"):
        result.client.close()


def job_server_command(runner: str, options: PipelineOptions) -> tuple[list[str], str] | None:
    """The command with which Beam would start a runner's job server, and its endpoint. None if it starts no process.

    Beam downloads the server at this point, unless the options say where it is.
    """
    server = getattr(beam.runners.create_runner(runner).default_job_server(options), "_job_server", None)
    if server is None:
        return None
    command, endpoint = server.subprocess_cmd_and_endpoint()
    return list(map(str, command)), endpoint


def options_parser() -> tuple[argparse.ArgumentParser, list[argparse.Action]]:
    """A parser of all options that Beam knows so far, and its actions. Beam's own parser exits on an error."""
    parser = _parser(*PipelineOptions.__subclasses__())  # there are more once a runner is imported
    return parser, parser._actions


@cache
def _parser(*groups: Any) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(allow_abbrev=False, exit_on_error=False, conflict_handler="resolve")
    parser.add_value_provider_argument = parser.add_argument  # type: ignore[attr-defined]
    for group in groups:
        group._add_argparse_args(parser)
    return parser
