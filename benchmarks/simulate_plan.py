"""The size of each graph, and the driver's memory, for a corpus far larger than this machine can run.

One real run on a sample gives a chunk's results. Then the driver's stages run on a made-up listing: each graph is
built but not run, and copies of those results stand in for the workers.
"""

import argparse
import hashlib
import json
import shutil
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from malmoi.pipeline import load_config, run
from malmoi.pipeline.job import describing, exchange, results, scanning
from malmoi.pipeline.job.fit import stage as tokenizing
from malmoi.pipeline.job.job import Job, runner_for, start_job
from malmoi.pipeline.job.layout import lay_out
from malmoi.pipeline.job.plan import make_plan
from malmoi.pipeline.job.workspace import Workspace
from malmoi.pipeline.job.write import stage as writing
from malmoi.pipeline.runners.runner import Graph
from malmoi.transforms.core import LARGEST_CHUNK_BYTES, Location
from malmoi.transforms.sources.files.file_ranges import FileRange, Scan
from malmoi.transforms.sources.files.input_file import InputFile

CHUNKS_A_FILE = 240
MERGED: dict[str, list[Any]] = {"tokenize": [results.TOKENIZED, results.DEDUPLICATED], "write": [results.ARRANGED]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path, help="a file of text; its first chunk stands for all")
    parser.add_argument("--chunks", type=int, default=240_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings = {"input": {"paths": str(options.sample.resolve())}, "clean": {"deduplicate": True}}
        config = load_config(
            settings | {"sequence": {"max_length": 128}, "output": {"path": folder, "shuffle_seed": 1}}
        )
        simulation = Simulation(Workspace(f"{folder}/sample", ""), options.chunks)
        simulation.run_sample(config)
        simulation.run_driver(config)
    # getrusage would give the peak of the process that started this one, if that is higher.
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    print(json.dumps({"chunks": simulation.planned, "graph_bytes": simulation.graphs, "driver_bytes": peak}))


class Simulation:
    def __init__(self, sample: Workspace, chunks: int) -> None:
        self.sample, self.planned = sample, 0
        self.graphs: dict[str, int] = {}
        self.files = [
            InputFile(f"gs://a-bucket/corpus/{name}", name, CHUNKS_A_FILE * LARGEST_CHUNK_BYTES, 0, "train", "text")
            for name in (f"part-{number:05}.txt" for number in range(chunks // CHUNKS_A_FILE))
        ]

    def run_sample(self, config: Any) -> None:
        really_run = Job.run_pipeline

        def run_and_keep(job: Job, *arguments: Any) -> None:
            really_run(job, *arguments)
            shutil.copytree(job.workspace.folder, self.sample.folder, dirs_exist_ok=True)

        with patch.object(Job, "run_pipeline", run_and_keep):
            run(config)

    def run_driver(self, config: Any) -> None:
        with (
            patch("malmoi.pipeline.job.plan.list_input", return_value=self.files),
            patch.object(Job, "run_pipeline", lambda job, *arguments: self.stand_in(job, *arguments)),
            patch("malmoi.pipeline.job.fit.comparing.check_equal"),  # copies of results do not add up
            patch("malmoi.pipeline.job.fit.stage.check_equal"),
            patch("malmoi.pipeline.job.write.stage.check_equal"),
            start_job(plan := make_plan(config, True), runner_for(config, None), None) as job,
        ):
            plan = plan.with_scans(scanning.scan(job, plan, {}))
            layout = lay_out(plan, [])
            written = writing.write(job, plan, tokenizing.tokenize(job, plan, layout))
            describing.make_manifest(job, plan, layout, written)
            describing.make_statistics(written, plan.config.tokenizer)
        self.planned = len(layout.chunks)

    def stand_in(self, job: Job, stage: str, graph: Graph, progress: exchange.TaskResults[Any], items: int) -> None:
        self.graphs[stage] = job.runner.build(graph, job.context).to_runner_api().ByteSize()
        if stage == "scan":
            for number, file in enumerate(self.files):
                results.SCANNED.write(job.workspace, number, [scan_of(file)])
            return
        shutil.copytree(self.sample.folder, job.workspace.folder, dirs_exist_ok=True, ignore=lambda *_: ["work"])
        for number in range(items):  # the driver lists these to show progress
            Path(job.workspace.path("results", progress.kind, f"{number}.json")).touch()
        progress.paths(job.workspace)
        for kind in MERGED[stage]:
            [one] = kind.read(self.sample, range(1))
            merged = cache(partial(merge_copies, kind, one))
            for group, start in enumerate(range(0, items, exchange.GROUP)):
                kind.of_groups.write(job.workspace, group, merged(min(exchange.GROUP, items - start)))


def merge_copies(kind: Any, result: Any, copies: int) -> Any:
    return kind.type.merge([result] * copies)


def scan_of(file: InputFile) -> Scan:
    def file_range(number: int) -> FileRange:
        sha256 = hashlib.sha256(f"{file.name}{number}".encode()).hexdigest()
        source = Location(file.path, file.name, 15_000 * number)
        size = LARGEST_CHUNK_BYTES
        return FileRange(source, file.format, "", file.path, number * size, size, sha256, 2**32 - 1, 15_000)

    return Scan(file, file_range(-1).sha256, list(map(file_range, range(CHUNKS_A_FILE))))


if __name__ == "__main__":
    main()
