"""Running a program's function on texts, in a child process for each worker thread.

MeCab and Python code hold the GIL, and a JVM takes over its process's signals and cannot be forked. Apart, they run on
all cores beside Beam's threads, and a crash is an error at once rather than a hang.
"""

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Hashable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from ..errors import MalmoiError, UserError
from . import child

_MOST_IDLE_PROGRAMS = 6


@dataclass(frozen=True)
class Program:
    """A Python file whose `load(*arguments)` gives a function. It should import nothing of malmoi, to start quickly."""

    name: str
    path: str
    arguments: tuple[Hashable, ...]

    def map(self, values: list[Any]) -> list[Any]:
        """The function's result for each value. The process is kept for the next call."""
        if not values:
            return []
        process = _take_idle(self) or _Process(self)
        try:
            results: list[Any] = process.ask(values)
        except BaseException:
            process.close()
            raise
        _put_idle(self, process)
        return results

    def close(self) -> None:
        """End its processes that are not at work."""
        while process := _take_idle(self):
            process.close()

    def call_once(self, value: Any) -> Any:
        """The function's result for one value, from a process that then ends."""
        with closing(_Process(self)) as process:
            return process.ask([value])[0]


class _Process:
    def __init__(self, program: Program) -> None:
        self._name = program.name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self._process = subprocess.Popen(
            [sys.executable, "-P", child.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is the worker's to handle
        )
        if failure := self.ask((program.path, program.arguments, sys.path)):
            self.close()
            raise UserError(f"{program.name} cannot be loaded: {failure}")

    def ask(self, request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - 1000, 0))
            last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise MalmoiError(f"the {self._name} process died (status {self.close()}) {last_words}".strip()) from None

    def close(self) -> int:
        self._process.kill()
        with suppress(OSError, ValueError):
            self._process.communicate()
        self._log.close()
        return self._process.wait()


# By the process that started them, since a fork must not use its parent's, and with the last used at the end.
_idle: dict[int, dict[Program, list[_Process]]] = {}
_lock = threading.Lock()


def _take_idle(program: Program) -> _Process | None:
    with _lock:
        processes = _idle.get(os.getpid(), {}).get(program)
        return processes.pop() if processes else None


def _put_idle(program: Program, process: _Process) -> None:
    with _lock:
        own = _idle.setdefault(os.getpid(), {})
        own[program] = [*own.pop(program, []), process]
        unused = own.pop(next(iter(own))) if len(own) > _MOST_IDLE_PROGRAMS else []
    for each in unused:
        each.close()


@atexit.register
def close_processes() -> None:
    """End the child processes that are not at work."""
    with _lock:
        own = _idle.pop(os.getpid(), {})
    for processes in own.values():
        for process in processes:
            process.close()
