"""What all runners have in common: checking the options, building a pipeline, running it, and explaining a failure."""

import logging
import os
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from malmoi.transforms.beam import internals
from malmoi.transforms.beam.context import WorkerContext, worker_context
from malmoi.transforms.errors import MalmoiError, UserError

from .execution import Execution
from .options import as_flags, scrub, unknown_options

_log = logging.getLogger(__name__)
_STOP_SECONDS, _LONGEST_REASON = 5, 1000

Graph = Callable[[beam.Pipeline], None]


class Runner:
    """Any runner of Beam's, with options that are checked before any work starts. Subclasses add what theirs needs."""

    is_local = False
    knows_all_options = False
    """Whether an option that Beam does not know is a mistake. A job server has options of its own."""
    threads = 0
    """How many tasks the workers run at once, if the graph depends on it."""

    def __init__(self, name: str, options: Mapping[str, Any], workers: int | None) -> None:
        self.name, self.given = name, dict(options)
        self.options = {key: value for key, value in options.items() if value is not None and key != "runner"}
        if workers and not self.is_local:
            raise UserError(f"--workers is for the local runner; give {name} its own option, or more workers")
        self.set_up(workers)
        self.check_options()

    def set_up(self, workers: int | None) -> None:
        """Fill in the options' defaults, and refuse wrong ones."""

    def check_options(self) -> None:
        try:
            beam.runners.create_runner(self.beam_runner())  # which also makes its options known
        except (ValueError, ImportError, AttributeError):
            raise UserError(f"unknown runner {self.name}; docs/runners.md lists those for malmoi") from None
        self.refuse_unknown_options()

    def refuse_unknown_options(self) -> None:
        if (unknown := unknown_options(self.options)) and self.knows_all_options:
            raise UserError(f"{unknown[0]} is neither an option of malmoi nor of Beam's {self.name}")

    @property
    def worker_options(self) -> dict[str, Any]:
        """The options with which workers open URLs."""
        return self.options

    def beam_runner(self) -> Any:
        return self.name

    def session(self, libraries: Iterable[str] = ()) -> AbstractContextManager[None]:
        """Surrounds all pipelines of a run, whose workers need these packages."""
        return nullcontext()

    def parse_options(self, **more: Any) -> PipelineOptions:
        options = {name: value for name, value in (self.options | more).items() if value is not None}
        return PipelineOptions(as_flags(options))

    def build(self, graph: Graph, context: WorkerContext, **more: Any) -> beam.Pipeline:
        pipeline = beam.Pipeline(self.beam_runner(), self.parse_options(**more))
        token = worker_context.set(context)
        try:
            with internals.plain_labels():
                graph(pipeline)
        finally:
            worker_context.reset(token)
        return pipeline

    def dry_run(self, graph: Graph, context: WorkerContext) -> None:
        """Build the graph as the runner would get it, with no connection."""
        with self.explaining(context):
            self.build(graph, context).to_runner_api()

    def submit(self, pipeline: beam.Pipeline) -> Any:
        """Start a pipeline, and give Beam's result."""
        return pipeline.run()

    def run(self, graph: Graph, context: WorkerContext, on_tick: Callable[[], None]) -> None:
        """Build a pipeline and run it to its end, calling `on_tick` now and then."""
        with self.explaining(context):
            pipeline = self.build(graph, context)
            execution = Execution(lambda: self.submit(pipeline))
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
    def explaining(self, context: WorkerContext) -> Iterator[None]:
        """Turn whatever the runner raises into one message, with no secret in it."""
        try:
            yield
        except Exception as error:
            explained = context.reported() or (error if isinstance(error, MalmoiError) else _summarize(error, context))
            if os.environ.get("MALMOI_DEBUG"):
                _log.warning("%s", scrub("".join(traceback.format_exception(error)), self.options))
            explained.args = (scrub(str(explained), self.options),)
            raise explained from None  # the cause may quote a secret


def _summarize(error: Exception, context: WorkerContext) -> MalmoiError:
    """The part that matters, of a message that may hold several tracebacks."""
    lines = [line.strip() for line in str(error).strip().splitlines()] or [type(error).__name__]
    if "Pipeline has validations errors" in lines[0]:
        return UserError(f"runner: {' '.join(lines[1:])}")
    causes = [found[1] for line in lines if (found := re.match(r"(?:Caused by: )?([\w.]+(Error|Exception): .*)", line))]
    reason = causes[-1] if causes else " ".join(lines)[:_LONGEST_REASON]
    if passing := context.reported(passing=True):  # a retry may have overcome it, and the pipeline failed otherwise
        return (
            passing if str(passing) in str(error) else MalmoiError(f"the pipeline failed: {reason} (after: {passing})")
        )
    return MalmoiError(f"the pipeline failed: {reason}")
