"""The time and memory of one command, with all the processes that it starts."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_SECONDS = 0.05
SAMPLES_PER_LISTING = 5  # finding the children reads every process of the machine, so it is done less often
ENVIRONMENT = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}


@dataclass
class Measurement:
    seconds: float
    peak_bytes: int
    """The largest sum of RSS seen, in which pages that processes share count once for each."""
    error: str | None = None


def measure(command: list[str], folder: Path, memory_cap: float) -> Measurement:
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )
        sampler = _Sampler(process.pid, memory_cap)
        sampler.start()
        try:
            status = process.wait()
            seconds = time.perf_counter() - started
        finally:
            sampler.finished.set()
            _kill_group(process.pid)  # a worker left behind would slow the next run
            sampler.join()
        if sampler.peak > memory_cap:
            return Measurement(seconds, sampler.peak, f"killed past the memory cap of {memory_cap / 1e9:g} GB")
        log.seek(0)
        error = f"exit status {status}\n{log.read()[-2000:].decode(errors='replace')}" if status else None
        return Measurement(seconds, sampler.peak, error)


class _Sampler(threading.Thread):
    def __init__(self, pid: int, cap: float) -> None:
        super().__init__()
        self._root, self._cap = psutil.Process(pid), cap
        self.finished = threading.Event()
        self.peak = 0

    def run(self) -> None:
        with suppress(psutil.NoSuchProcess):
            while True:
                tree = [self._root, *self._root.children(recursive=True)]
                for _ in range(SAMPLES_PER_LISTING):
                    self.peak = max(self.peak, sum(map(_resident_bytes, tree)))
                    if self.peak > self._cap:
                        _kill_group(self._root.pid)
                    if self.finished.wait(SAMPLE_SECONDS):
                        return


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for a group that has ended
        os.killpg(leader, signal.SIGKILL)
