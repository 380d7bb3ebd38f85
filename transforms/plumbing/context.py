"""What a job tells its workers beside the work: storage options, library versions, and where to report failure."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any
from unicodedata import unidata_version

from .. import storage
from ..errors import MalmoiError, UserError

_stopped: set[str] = set()


@dataclass(frozen=True)
class WorkerContext:
    """Travels inside every step, because pipeline options do not reach the workers of every runner."""

    storage_options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    libraries: Mapping[str, str] = field(default_factory=dict)
    failure_file: str | None = None

    @contextmanager
    def task(self) -> Iterator[None]:
        """Surrounds the work on one element."""
        if self.storage_options:
            storage.configure(self.storage_options)
        if self.failure_file and (self.failure_file in _stopped or os.path.exists(self.failure_file)):
            raise MalmoiError("the run was stopped")  # spares local workers the rest of their bundle
        try:
            self._check_libraries()
            yield
        except (MalmoiError, OSError) as error:
            self.report(error)
            raise

    def report(self, error: Exception) -> None:
        """Leave the message for the driver, which each runner would otherwise wrap or drop in its own way."""
        if self.failure_file:
            with suppress(OSError):
                if not storage.exists(self.failure_file):
                    storage.write(self.failure_file, json.dumps([isinstance(error, UserError), str(error)]).encode())

    def reported(self) -> MalmoiError | None:
        if self.failure_file:
            with suppress(OSError):
                is_users, message = json.loads(storage.read(self.failure_file))
                return UserError(message) if is_users else MalmoiError(message)
        return None

    def stop(self) -> None:
        """Make this process's workers give up at their next step."""
        if self.failure_file:
            _stopped.add(self.failure_file)

    def _check_libraries(self) -> None:
        for name, here in library_versions(self.libraries).items():
            if here != self.libraries[name]:
                raise MalmoiError(
                    f"a worker has {name} {here} and the driver has {self.libraries[name]}, which could change the "
                    "results; install the same versions on both"
                )


def library_versions(names: Iterable[str]) -> dict[str, str]:
    return {name: _version(name) for name in names}


@cache
def _version(name: str) -> str:
    try:
        return unidata_version if name == "unicode" else version(name)
    except PackageNotFoundError:
        return "(not installed)"


worker_context: ContextVar[WorkerContext | None] = ContextVar("worker_context", default=None)
"""Set by the job while it builds a pipeline."""
