"""Flink, Spark and Prism, which take their pipelines through a job server."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from malmoi.transforms.beam import internals
from malmoi.transforms.beam.context import WorkerContext
from malmoi.transforms.errors import MalmoiError, UserError

from .runner import Runner

_START_SECONDS = 300
_LOCATIONS = ("flink_job_server_jar", "spark_job_server_jar", "prism_location")
# Runs the server, and ends its whole process group once the driver's end of the pipe closes: also after `kill -9`.
_WITH_DRIVER = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@"'


class JobServerRunner(Runner):
    """Starts one job server for all pipelines of a run, and always stops it.

    Beam would start one for each pipeline, only from the main thread, and leave them until Python exits.
    """

    def set_up(self, workers: int | None) -> None:
        for name in _LOCATIONS:
            if (path := str(self.options.get(name, "/"))) and "://" not in path and not os.path.exists(path):
                raise UserError(f"{name}: {path} does not exist")

    @contextmanager
    def session(self, libraries: Iterable[str] = ()) -> Iterator[None]:
        options = self.options
        with ExitStack() as stack:
            stack.callback(setattr, self, "options", options)
            if "job_endpoint" not in options:
                with self.explaining(WorkerContext()):
                    self.options = options | self._start_server(stack)
            yield

    def _start_server(self, stack: ExitStack) -> dict[str, Any]:
        """Start the server, until the stack closes. Gives the options that lead to it."""
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="malmoi-", ignore_cleanup_errors=True))
        options = self.parse_options(artifacts_dir=self.options.get("artifacts_dir", folder))
        if not (server := internals.job_server_command(self.name, options)):
            return {}
        command, endpoint = server
        log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        process = stack.enter_context(_running(command, None if os.environ.get("MALMOI_DEBUG") else log))
        host, port = endpoint.rsplit(":", 1)
        deadline = time.monotonic() + _START_SECONDS
        while not _is_listening(host, int(port)):
            if process.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                printed = " ".join(log.read(1000).decode(errors="replace").split())
                raise MalmoiError(f"the job server of {self.name} did not start: {printed or 'it printed nothing'}")
            time.sleep(0.1)
        return {"job_endpoint": endpoint}


@contextmanager
def _running(command: list[str], log: IO[bytes] | None) -> Iterator[subprocess.Popen[bytes]]:
    """A process in a session of its own, so that it outlives Ctrl-C for long enough to cancel the job."""
    arguments = ["sh", "-c", _WITH_DRIVER, "sh", *command]
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=log or 2, stderr=log, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                process.terminate()  # Spark then removes its temporary folders
                process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _is_listening(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), 1):
        return True
    return False
