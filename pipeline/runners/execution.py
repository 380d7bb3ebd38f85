"""Running a pipeline in a thread, so that the caller can show progress and heed Ctrl-C."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from apache_beam.runners.runner import PipelineState

from malmoi.transforms.beam import internals

_log = logging.getLogger(__name__)
_CANCEL_SECONDS = 10
_POLLING_ATTEMPTS, _POLLING_PAUSE_SECONDS = 3, 1


class Execution:
    """A pipeline that starts running at once, in a thread of its own."""

    def __init__(self, submit: Callable[[], Any]) -> None:
        """`submit` starts the pipeline, and gives Beam's result."""
        self._ended = threading.Event()  # Ctrl-C during Thread.join() makes a live thread look ended
        self._result: Any = None
        self._failures: list[BaseException] = []
        threading.Thread(target=self._execute, args=(submit,), daemon=True).start()

    def wait(self, on_tick: Callable[[], None], seconds: float) -> None:
        """Wait for the end, calling `on_tick` every so many seconds. Raises what the pipeline raised."""
        next_tick = took = 0.0
        while not self._ended.is_set() and not self._failures:
            if (started := time.monotonic()) >= next_tick:
                on_tick()
                # Counting a large run's results is slow every time, and so is done less often.
                before, took = took, time.monotonic() - started
                next_tick = started + 10 * min(before, took)
            self._ended.wait(seconds)
        if self._failures:
            raise self._failures[0]

    def join(self, seconds: float) -> None:
        self._ended.wait(seconds)

    def cancel(self) -> None:
        """Cancel the job. One that is still being submitted is waited for, since it would go on without us."""
        deadline = time.monotonic() + _CANCEL_SECONDS
        while self._result is None and not self._ended.is_set() and time.monotonic() < deadline:
            self._ended.wait(0.1)
        if self._failures or self._ended.is_set():
            return
        self._cancel_job()
        self._ended.wait(1)

    def _execute(self, submit: Callable[[], Any]) -> None:
        try:
            self._result = submit()
            if (state := self._wait_for_job()) not in (None, "DONE"):
                raise RuntimeError(f"it ended as {state}")
        except BaseException as error:
            self._failures.append(error)
        finally:
            with suppress(Exception):
                internals.close_result(self._result)
            self._ended.set()

    def _wait_for_job(self) -> Any:
        """Give the job's last state. If asking for it keeps failing, cancel the job, as its work folder will go."""
        failures = 0
        while True:
            try:
                return self._result.wait_until_finish()
            except Exception:
                if self._has_job_ended():
                    raise
                if (failures := failures + 1) == _POLLING_ATTEMPTS:
                    self._cancel_job()
                    raise
                time.sleep(_POLLING_PAUSE_SECONDS)

    def _has_job_ended(self) -> bool:
        with suppress(Exception):
            return bool(PipelineState.is_terminal(self._result.state))
        return False

    def _cancel_job(self) -> None:
        try:
            self._result.cancel()
        except Exception:
            _log.warning("the runner's job could not be cancelled, and may still be running")
