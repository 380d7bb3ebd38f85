"""The time, and the memory of the driver and the scheduler, of a deduplicated and shuffled job on Dask.

It starts a scheduler and two workers on loopback. Chunks and partitions are shrunk by one factor, so that a small
corpus makes as many of both as a large one does.
"""

import argparse
import gzip
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from malmoi.pipeline import run
from malmoi.transforms.core import CHUNK_BYTES

PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="+", type=Path, help="gzipped UTF-8 text, a record a line")
    parser.add_argument("--chunks", type=int, default=2000)
    parser.add_argument("--shrink", type=int, default=100, help="the factor (default %(default)s)")
    options = parser.parse_args()
    chunk_bytes = CHUNK_BYTES // options.shrink
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_corpus(options.corpus, folder / "corpus.txt", options.chunks * chunk_bytes)
        shared = ["--scheduler-file", str(folder / "scheduler.json"), *PRIVATE]
        scheduler = start(stack, "distributed.cli.dask_scheduler", *shared, "--port", "0")
        for _ in range(2):
            start(stack, "distributed.cli.dask_worker", *shared, "--nthreads", "1", "--no-nanny")
        time.sleep(10)  # for the workers to join
        stack.enter_context(patch("malmoi.pipeline.job.plan.Plan.chunk_bytes", chunk_bytes))
        stack.enter_context(patch("malmoi.pipeline.job.job._PARTITION_BYTES", 2 * chunk_bytes))
        config = {
            "input": {"paths": str(folder / "corpus.txt")},
            "clean": {"deduplicate": True},
            "output": {"path": str(folder / "out"), "shuffle_seed": 1},
            "runner": {"runner": "DaskRunner", "dask_scheduler_file": str(folder / "scheduler.json")},
        }
        started = time.perf_counter()
        chunks = run(config).chunks
        figures = {
            "chunks": chunks,
            "seconds": round(time.perf_counter() - started, 1),
            "driver_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2),
            "scheduler_gb": round(peak_bytes(scheduler.pid) / 1e9, 2),
        }
    print(json.dumps(figures))


def write_corpus(sources: list[Path], target: Path, size: int) -> None:
    with target.open("wb") as out:
        for source in sources:
            with gzip.open(source) as lines:
                out.writelines(line for line in lines if out.tell() < size)


def start(stack: ExitStack, module: str, *arguments: str) -> "subprocess.Popen[bytes]":
    process = stack.enter_context(
        subprocess.Popen([sys.executable, "-m", module, *arguments], stderr=subprocess.DEVNULL)
    )
    stack.callback(process.kill)
    return process


def peak_bytes(pid: int) -> int:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


if __name__ == "__main__":
    main()
