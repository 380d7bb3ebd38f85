import json
import subprocess
import sys
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.worker.statesampler import DEFAULT_SAMPLING_PERIOD_MS, StateSampler

from malmoi.transforms.beam.context import WorkerContext
from malmoi.transforms.beam.grouping import Grouping, GroupRows
from malmoi.transforms.beam.internals import quick_stage_ends
from malmoi.transforms.beam.steps import ArrowRows, Barrier, Start, Step
from malmoi.transforms.errors import MalmoiError, UserError


def collect(transform, folder):
    def save(element):
        with open(folder / "elements", "a") as file:
            print(json.dumps(element), file=file)

    with beam.Pipeline(FnApiRunner()) as pipeline:
        pipeline | transform | beam.Map(save)
    return sorted(map(json.loads, (folder / "elements").read_text().splitlines()))


@pytest.mark.parametrize("spools", [False, True])
def test_every_row_reaches_its_partition_once(spools, tmp_path):
    def batch(values):
        return pa.record_batch({"value": np.array(values, int), "_partition": np.array(values, int) % 3 + 1})

    def reduce(partition, batches):
        return partition, sorted(value for each in batches for value in each["value"].to_pylist())

    grouping = Grouping(4, str(tmp_path / "spool") if spools else None)
    rows = Start([[0, 1, 2, 3], [], [4, 3]]) | Step(batch, output=ArrowRows) | GroupRows(grouping, reduce, output=Any)
    assert collect(rows, tmp_path) == [[0, []], [1, [0, 3, 3]], [2, [1, 4]], [3, [2]]]


@pytest.mark.parametrize("partitions", [64, 65, 1000])
@pytest.mark.parametrize("spools", [False, True])
def test_many_partitions_are_reached_in_two_rounds(spools, partitions, tmp_path):
    def batch(values):
        return pa.record_batch({"value": values, "_partition": (values % partitions).astype(np.uint16)})

    def reduce(partition, batches):
        batches = list(batches)
        assert all(each.schema.names == ["value"] for each in batches)
        return partition, len(batches), sorted(value for each in batches for value in each["value"].to_pylist())

    values = np.random.default_rng(0).permutation(20_000).reshape(20, -1)
    grouping = Grouping(partitions, str(tmp_path / "spool") if spools else None)
    found = collect(
        Start(list(values)) | Step(batch, output=ArrowRows) | GroupRows(grouping, reduce, output=Any), tmp_path
    )
    assert [[partition, rows] for partition, _, rows in found] == [
        [partition, list(range(partition, 20_000, partitions))] for partition in range(partitions)
    ]
    assert partitions <= 64 or max(parts for _, parts, _ in found) <= (1 if spools else 16)


def test_a_barrier_plans_once_from_all_elements(tmp_path):
    def plan(elements, more):
        return [sum(elements), more, more]

    assert collect(Start([1, 2, 3]) | Barrier(plan, 10), tmp_path) == [6, 10, 10]


def test_the_first_failure_is_kept_and_stops_the_other_tasks(tmp_path):
    context = WorkerContext(failure_file=str(tmp_path / "failure"))
    assert context.reported() is None
    with pytest.raises(UserError), context.task():
        raise UserError("first")
    with pytest.raises(MalmoiError, match="stopped"), context.task():
        pass
    assert (type(context.reported()), str(context.reported())) == (UserError, "first")


def test_a_passing_error_is_left_to_a_runner_that_retries(tmp_path):
    context = WorkerContext(failure_file=str(tmp_path / "failure"), is_retried=True)
    with pytest.raises(OSError), context.task():
        raise OSError("503")
    with context.task():
        assert (context.reported(), str(context.reported(passing=True))) == (None, "503")


def test_beams_timing_thread_sleeps_briefly_during_a_local_run_only():
    with quick_stage_ends():
        assert StateSampler("stage", None).sampling_period_ms < 10
    assert StateSampler("stage", None).sampling_period_ms == DEFAULT_SAMPLING_PERIOD_MS


def test_a_job_runs_on_a_beam_without_the_internals_that_it_tunes(tmp_path):
    (tmp_path / "in.txt").write_text("가 나\n", "utf-8")
    program = """
import apache_beam as beam
from apache_beam.runners.worker import statesampler

class Renamed(statesampler.StateSampler):
    def __init__(self, prefix, counter_factory, period=100):
        super().__init__(prefix, counter_factory, period)

statesampler.StateSampler, label = Renamed, beam.pipeline.alter_label_if_ipython
del beam.pipeline.alter_label_if_ipython
from malmoi.pipeline import Dataset, run
beam.pipeline.alter_label_if_ipython = label  # which this Beam still calls

result = run({"input": {"paths": "in.txt"}, "sequence": {"max_length": 2}})
assert Renamed.__init__.__defaults__ == (100,)
print(Dataset.open(result.path).table()["input_ids"].to_pylist())
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "[[2, 3]]", done.stderr
