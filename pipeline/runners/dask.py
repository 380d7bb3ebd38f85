"""A Dask cluster."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import apache_beam as beam

from malmoi.transforms.beam.context import WorkerContext
from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.libraries import require_extra

from .runner import Graph, Runner

_log = logging.getLogger(__name__)
_RETRIES = 3
_WAIT_SECONDS = 600


class Dask(Runner):
    knows_all_options = True
    _client: Any = None
    _workerless_since: float | None = None

    def set_up(self, workers: int | None) -> None:
        require_extra("DaskRunner", "dask", "distributed")
        if not {"dask_client_address", "dask_scheduler_file"} & set(self.options):
            raise UserError("DaskRunner needs a scheduler: give --dask_client_address=tcp://HOST:8786")
        if "dask_npartitions" not in self.options:
            self.options.setdefault("dask_partition_size", 1)  # else one worker gets everything

    def beam_runner(self) -> Any:
        return "apache_beam.runners.dask.dask_runner.DaskRunner"

    @contextmanager
    def session(self, libraries: Iterable[str] = ()) -> Iterator[None]:
        from distributed import Client

        address, file = self.options.get("dask_client_address"), self.options.get("dask_scheduler_file")
        with self.explaining(WorkerContext()):
            seconds = self.options.get("dask_connection_timeout", 30)
            self._client = Client(address, scheduler_file=file, timeout=seconds, set_as_default=False)
        with self._client:
            self.threads = sum(self._client.nthreads().values())
            yield

    def submit(self, pipeline: beam.Pipeline) -> Any:
        import dask

        with dask.annotate(retries=_RETRIES):  # by itself, Dask repeats only the tasks of a worker that died
            return pipeline.run()

    def run(self, graph: Graph, context: WorkerContext, on_tick: Callable[[], None]) -> None:
        def tick() -> None:
            self._check_workers()
            on_tick()

        super().run(graph, context, tick)

    def _check_workers(self) -> None:
        """Say when the scheduler has no workers, and give up in the end. Some clusters start them only for work."""
        seconds = self.options.get("dask_connection_timeout", _WAIT_SECONDS)
        if self._client.nthreads():
            self._workerless_since = None
        elif self._workerless_since is None:
            self._workerless_since = time.monotonic()
            _log.warning("the Dask scheduler has no workers; waiting up to %s seconds for one to join", seconds)
        elif time.monotonic() - self._workerless_since > float(seconds):
            raise MalmoiError("the Dask scheduler has no workers; start some with `dask worker`, and run again")
