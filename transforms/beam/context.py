"""What a job tells its workers beside the work: storage options, library versions, and where to report failure."""

import json
import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .. import storage
from ..errors import MalmoiError, UserError
from ..libraries import library_versions

_PASSING = ".passing"

# Runs, known by their failure file: those that were stopped, and one entry for each step now at work.
_stopped: set[str] = set()
_running: list[str | None] = []


def _is_not_ours(record: logging.LogRecord) -> bool:
    """Beam would log a run's errors with a traceback, before the driver has masked what they quote."""
    return not (record.exc_info and isinstance(record.exc_info[1], MalmoiError))


@dataclass(frozen=True)
class WorkerContext:
    """Travels inside every step, because pipeline options do not reach the workers of every runner."""

    storage_options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    libraries: Mapping[str, str] = field(default_factory=dict)
    failure_file: str | None = None
    is_retried: bool = False
    """Whether the runner tries a failed task again."""
    threads: int = 0
    """How many tasks the workers run at once, where that is known and matters."""

    @contextmanager
    def task(self) -> Iterator[None]:
        """Surrounds the work on one element."""
        if self.failure_file:
            logging.getLogger("apache_beam.runners.common").addFilter(_is_not_ours)
        if self.storage_options:
            storage.configure(self.storage_options)
        _running.append(self.failure_file)
        try:
            if self.failure_file and (self.failure_file in _stopped or os.path.exists(self.failure_file)):
                raise MalmoiError("the run was stopped")  # spares local workers the rest of their bundle
            self._check_libraries()
            yield
        except (MalmoiError, OSError) as error:
            if self.failure_file not in _stopped:
                self.report(error)
            raise
        finally:
            _running.remove(self.failure_file)

    def report(self, error: Exception) -> None:
        """Leave the message for the driver, which each runner would otherwise wrap or drop in its own way.

        An error that may pass, and that the runner will retry, goes to a file of its own and stops no other task.
        """
        if not self.failure_file:
            return
        is_users = isinstance(error, UserError)
        report = json.dumps([is_users, str(error), getattr(error, "code", MalmoiError.code)]).encode()
        with suppress(OSError):
            if storage.exists(self.failure_file):
                return
            storage.write(self.failure_file + (_PASSING if self.is_retried and not is_users else ""), report)

    def reported(self, passing: bool = False) -> MalmoiError | None:
        """The error that ended the run; or with `passing`, the last of those that were left to the runner's retries."""
        if self.failure_file:
            with suppress(OSError):
                is_users, message, code = json.loads(storage.read(self.failure_file + (_PASSING if passing else "")))
                error = UserError(message) if is_users else MalmoiError(message)
                error.code = code
                return error
        return None

    def stop(self, seconds: float) -> None:
        """Make this process's workers give up, and wait for the steps at work, which may still write files."""
        if self.failure_file:
            _stopped.add(self.failure_file)
            deadline = time.monotonic() + seconds
            while self.failure_file in _running and time.monotonic() < deadline:
                time.sleep(0.02)

    def _check_libraries(self) -> None:
        for name, here in library_versions(self.libraries).items():
            if here != self.libraries[name]:
                raise MalmoiError(
                    f"a worker has {name} {here} and the driver has {self.libraries[name]}, which could change the "
                    "results; install the same versions on both"
                )


worker_context: ContextVar[WorkerContext | None] = ContextVar("worker_context", default=None)
"""Set by the job while it builds a pipeline."""
