"""What a run's stages share on the driver: the runner, the work folder, progress and warnings."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam

from malmoi.transforms import storage
from malmoi.transforms.beam.context import WorkerContext
from malmoi.transforms.beam.grouping import Grouping
from malmoi.transforms.errors import UserError
from malmoi.transforms.tasks.preprocessor import TextEncoder

from ..config.model import Config
from ..runners.choosing import choose_runner
from ..runners.runner import Graph, Runner
from ..versions.publishing import clear_after_kill
from .exchange import TaskResults
from .plan import Plan
from .workspace import Workspace, occupy

_log = logging.getLogger(__name__)
_PARTITION_BYTES, _FEWEST_PARTITIONS, _MOST_PARTITIONS = 8 << 20, 4, 4096

Progress = Callable[[str, int, int], None]
"""Is told a stage's name, how many of its work items are finished, and how many it has."""


@dataclass
class Job:
    runner: Runner
    workspace: Workspace
    context: WorkerContext
    progress: Progress | None = None
    started: float = field(default_factory=time.time)
    warnings: list[str] = field(default_factory=list)
    pipelines_run: int = 0
    deleter: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    """Deletes a pipeline's files while the next one runs, since that waits for the disk."""

    def run_pipeline(self, stage: str, graph: Graph, results: TaskResults[Any], items: int) -> None:
        """Run a stage's pipeline. Its progress is how many of these results there are, of one for each item."""

        def tick() -> None:
            if self.progress:  # the last step of the bar stands for the work that follows the results
                self.progress(stage, len(results.paths(self.workspace)), items + 1)

        self.runner.run(graph, self.context, tick)
        if groups := self._groups_folder:  # at once, before the system has written them to the disk
            self.deleter.submit(storage.delete_folder, groups)
        self.pipelines_run += 1
        if self.progress:
            self.progress(stage, items + 1, items + 1)

    def grouping(self, size: int) -> Grouping:
        """How to group about so many bytes of rows."""
        partitions = min(max(2 * -(-size // (2 * _PARTITION_BYTES)), _FEWEST_PARTITIONS), _MOST_PARTITIONS)
        return Grouping(partitions, self._groups_folder)

    @property
    def _groups_folder(self) -> str | None:
        shares_a_disk = self.runner.is_local and not storage.is_remote(self.workspace.folder)
        return self.workspace.path("groups", str(self.pipelines_run)) if shares_a_disk else None

    def warn(self, warnings: Iterable[str]) -> None:
        """Log warnings about the data, and keep them for the manifest."""
        for warning in warnings:
            self.warnings.append(warning)
            _log.warning("%s", warning)


def runner_for(config: Config, workers: int | None) -> Runner:
    """The config's runner. From here on, this thread opens URLs with the runner's options."""
    paths = [config.output.path, *(path for patterns in config.source.files.values() for path in patterns)]
    runner = choose_runner(config.runner, workers, paths + ([config.cache] if isinstance(config.cache, str) else []))
    storage.configure(runner.options)
    return runner


@contextmanager
def start_job(plan: Plan, runner: Runner, progress: Progress | None) -> Iterator[Job]:
    """A job with a work folder of its own, which is removed at the end."""
    config = plan.config
    workspace = Workspace.new(config)
    libraries, failure_file = plan.libraries, workspace.path("failure")
    context = WorkerContext(runner.worker_options, libraries, failure_file, not runner.is_local, runner.threads)
    job = Job(runner, workspace, context, progress)
    with ExitStack() as stack:
        try:
            follows_a_kill = stack.enter_context(occupy(workspace.folder))
        except (PermissionError, FileNotFoundError, NotADirectoryError, FileExistsError) as error:
            raise UserError(f"output.path {config.output.path} cannot be written to: {error.strerror}") from None
        stack.enter_context(job.deleter)
        if follows_a_kill:
            stack.callback(clear_after_kill, plan.versions, workspace.cache, job.started)
        yield job


def labelled(transform: beam.PTransform, encoder: TextEncoder) -> beam.PTransform:
    """A transform that the job applies once for each encoder, with a label such as `Tokenize(target)`."""
    return f"{type(transform).__name__}({encoder.name})" >> transform


@contextmanager
def notebook_progress() -> Iterator[Progress | None]:
    """In a notebook's kernel, a bar that needs no widgets and is gone at the end. Elsewhere None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        yield None
        return
    from IPython.display import display

    def show(stage: str, done: int, total: int) -> None:
        bar = f'<progress value="{done}" max="{total}"></progress> {stage}'
        handle.update({"text/html": bar, "text/plain": f"{stage}: {done / total:.0%}"}, raw=True)

    handle = display({"text/plain": ""}, raw=True, display_id=True)
    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)
