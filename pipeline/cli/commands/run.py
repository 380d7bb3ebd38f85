"""`malmoi run`."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from malmoi.transforms.processes.pool import close_processes

from ...config.loading import load_config
from ...versions.manifest import SplitCounts
from ..console import print_json, print_table, say
from ..startup import hide_cloud_libraries, quick_imports
from .summary import print_summary

if TYPE_CHECKING:
    from ...job.job import Progress
    from ...job.stages import Result

_SECONDS_BETWEEN_LINES = 10


def run_command(arguments: Namespace) -> None:
    started = time.monotonic()
    config = load_config(*arguments.configs, overrides=arguments.set, date=arguments.date)
    config = config.updated(runner=config.runner | arguments.runner_options)
    if not config.runner and "://" not in config.model_dump_json():
        hide_cloud_libraries()
    with quick_imports():
        from ...job.dry_run import dry_run
        from ...job.stages import run
    if arguments.dry_run:
        plan = dry_run(config, arguments.workers)
        if plan["inputs"]:
            print_table(list(plan["inputs"][0]), [list(file.values()) for file in plan["inputs"][:20]], sys.stderr)
        files = "Remote input was not listed" if plan["inputs"] is None else f"Input files: {len(plan['inputs']):,}"
        say(f"{files}. Built the graphs of {', '.join(plan['stages'])} for {plan['runner']}; nothing ran.", sys.stderr)
        if arguments.json:
            print_json(plan)
        return

    with _progress() as progress:
        result = run(
            config, workers=arguments.workers, force=arguments.force, accept=arguments.accept, progress=progress
        )
    _print_result(result, started, arguments)


def reproduce_command(arguments: Namespace) -> None:
    started = time.monotonic()
    with quick_imports():
        from ...job.reproducing import reproduce
    with _progress() as progress:
        result = reproduce(
            arguments.dataset, arguments.to, arguments.set, arguments.workers, arguments.trust_code, progress
        )
    say(f"The rows are the same as those of {arguments.dataset}.", sys.stderr)
    _print_result(result, started, arguments)


def _print_result(result: "Result", started: float, arguments: Namespace) -> None:
    manifest, seconds = result.manifest, time.monotonic() - started
    print_summary(manifest, sys.stderr)
    how = "reused, as nothing changed," if result.reused else "built"
    cached = result.chunks - result.chunks_tokenized
    from_cache = f", {cached} of {result.chunks} chunks from the cache" if cached else ""
    if not result.is_latest:
        say(f"LATEST stays, as its date is later than {manifest.date}.", sys.stderr)
    say(f"version {result.version} {how} in {seconds:.1f} s{from_cache}:", sys.stderr)
    if not arguments.json:
        say(result.path)
        return
    print_json(
        {
            **{name: value for name, value in vars(result).items() if name != "manifest"},
            **SplitCounts.total(manifest.splits.values()).model_dump(
                exclude={"answers", "quality", "sources", "source_records"}
            ),
            **manifest.model_dump(
                include={"date", "splits", "vocabulary_size", "embedding_size", "max_length", "warnings"}
            ),
            "seconds": round(seconds, 2),
        }
    )


@contextmanager
def _progress() -> Iterator["Progress"]:
    """Surrounds a run, and ends its child processes afterwards."""
    try:
        with _bars() if sys.stderr.isatty() else _lines() as progress:
            yield progress
    finally:
        close_processes()


@contextmanager
def _bars() -> Iterator["Progress"]:
    from rich import progress
    from rich.console import Console

    columns: list[str | progress.ProgressColumn] = [
        "{task.description:8}",
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    ]
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield show


@contextmanager
def _lines() -> Iterator["Progress"]:
    last: dict[str, float] = {}

    def show(stage: str, done: int, total: int) -> None:
        if done == total or stage not in last or time.monotonic() - last[stage] > _SECONDS_BETWEEN_LINES:
            last[stage] = time.monotonic()
            say(f"{stage}: {done / total:.0%}", sys.stderr)

    yield show
