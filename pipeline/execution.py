"""A pipeline at work in a thread, so that the caller's can show progress, heed Ctrl-C and notice a dead worker."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import apache_beam as beam
import grpc

from malmoi.transforms.errors import MalmoiError

_log = logging.getLogger(__name__)
_CANCEL_SECONDS = 10


class Execution:
    def __init__(self, pipeline: beam.Pipeline) -> None:
        self._thread = threading.Thread(target=self._execute, args=(pipeline,), daemon=True)
        self._ended = threading.Event()  # Ctrl-C during Thread.join() makes a live thread look ended
        self._result: Any = None
        self._failures: list[BaseException] = []

    def __enter__(self) -> "Execution":
        self._earlier_hook, threading.excepthook = threading.excepthook, self._note_dead_worker
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        threading.excepthook = self._earlier_hook

    def wait(self, on_tick: Callable[[], None], seconds: float) -> None:
        next_tick = 0.0
        while not self._ended.is_set() and not self._failures:
            if (started := time.monotonic()) >= next_tick:
                on_tick()
                next_tick = started + 10 * (time.monotonic() - started)  # counting a large run's receipts is slow
            self._ended.wait(seconds)
        if self._failures:
            raise self._failures[0]

    def join(self, seconds: float) -> None:
        self._ended.wait(seconds)

    def cancel(self) -> None:
        """A job that is still being submitted is waited for, since it would go on without us."""
        deadline = time.monotonic() + _CANCEL_SECONDS
        while self._result is None and not self._ended.is_set() and time.monotonic() < deadline:
            self._ended.wait(0.1)
        if self._failures or self._ended.is_set():
            return
        try:
            self._result.cancel()
        except Exception:
            _log.warning("the runner's job could not be cancelled, and may still be running")
        self._ended.wait(1)

    def _execute(self, pipeline: beam.Pipeline) -> None:
        try:
            self._result = pipeline.run()
            if (state := self._result.wait_until_finish()) not in (None, "DONE"):
                raise RuntimeError(f"it ended as {state}")
        except BaseException as error:
            self._failures.append(error)
        finally:
            with suppress(Exception):
                if hasattr(self._result, "client"):  # Dask's, which Beam leaves open
                    self._result.client.close()
            self._ended.set()

    def _note_dead_worker(self, arguments: threading.ExceptHookArgs) -> None:
        """When a worker process dies, only the thread that waited for it hears, and the pipeline hangs."""
        if "Worker subprocess exited" in str(arguments.exc_value):
            self._failures.append(MalmoiError(f"a worker died ({arguments.exc_value}); run again to take up its work"))
        elif not isinstance(arguments.exc_value, grpc.RpcError):  # its broken connections
            self._earlier_hook(arguments)
