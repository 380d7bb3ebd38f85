"""Collecting the records of a user's Beam transform. They are sorted by their hashes, as they come in any order."""

import hashlib
from collections.abc import Iterable, Mapping
from copy import copy
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.beam.context import WorkerContext
from malmoi.transforms.beam.grouping import Grouping, GroupRows
from malmoi.transforms.beam.steps import ArrowRows, Step
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.core.columns import PARTITION
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.fields.values import to_json_record

from ..runners.runner import Runner
from .exchange import TaskResults
from .results import check_equal
from .workspace import Workspace

_PARTITIONS = 1024
"""Fixed, since the files' hashes name the version. One worker sorts a partition in memory."""
_RECORDS_AT_ONCE, _BYTES_AT_ONCE = 20_000, 16 << 20
_COLLECTED = TaskResults("collect", tuple[int, int])  # records written, and records that were announced


def collect(source: beam.PTransform, folder: str, text: str, runner: Runner, libraries: Mapping[str, str]) -> None:
    """Run the transform, and write its records into the folder as JSON Lines. A string is the column `text`."""
    workspace = Workspace(f"{folder}-work", "")
    is_on_disk = runner.is_local and not storage.is_remote(folder)
    grouping = Grouping(_PARTITIONS, workspace.path("groups") if is_on_disk else None)

    def graph(pipeline: beam.Pipeline) -> None:
        (
            pipeline
            | "Data" >> copy(source)  # as Beam binds a transform to its pipeline, and it may be given again
            | beam.WindowInto(beam.window.GlobalWindows())
            | Step(_to_line, text, output=bytes)
            | beam.BatchElements(_BYTES_AT_ONCE, _BYTES_AT_ONCE, element_size_fn=_weight, record_metrics=False)
            | Step(_to_rows, output=ArrowRows)
            | GroupRows(grouping, partial(_write_sorted, folder, workspace), output=Any)
        )

    failure_file = workspace.path("failure")
    context = WorkerContext(runner.worker_options, libraries, failure_file, not runner.is_local, runner.threads)
    with runner.session(libraries):
        runner.run(graph, context, lambda: None)
    written, announced = np.sum([(0, 0), *_COLLECTED.read_all(workspace)], axis=0).tolist()
    check_equal("records of data", announced, written)
    if not written:
        raise UserError("data: the transform gave no records")


def _to_line(element: Any, text: str) -> bytes:
    record = (
        {text: element} if isinstance(element, str) else element._asdict() if hasattr(element, "_asdict") else element
    )
    if not isinstance(record, Mapping):
        raise UserError(f"data: the transform must give dicts, rows or strings, and gave a {type(element).__name__}")
    try:
        return to_json_record(dict(record)).encode(errors="backslashreplace")
    except (TypeError, ValueError) as error:
        raise UserError(f"data: a record cannot be written as JSON: {error}") from None


def _weight(line: bytes) -> int:
    return max(len(line), _BYTES_AT_ONCE // _RECORDS_AT_ONCE)


def _to_rows(lines: list[bytes]) -> pa.RecordBatch:
    """A row for each record, and one without a line that announces their number."""
    hashes = np.frombuffer(b"".join(hashlib.blake2b(line, digest_size=8).digest() for line in lines), "<u8")
    return pa.record_batch(
        {
            PARTITION: np.append(hashes % _PARTITIONS, 0).astype(np.int32),
            "number": np.append(hashes >> 1, np.uint64(len(lines))),
            "line": pa.array([*lines, None], pa.large_binary()),
        }
    )


def _write_sorted(folder: str, workspace: Workspace, partition: int, batches: Iterable[pa.RecordBatch]) -> None:
    if not (parts := [each for each in batches if len(each)]):
        return
    rows = pa.concat_batches(parts)
    records = rows.drop_null().sort_by([("number", "ascending"), ("line", "ascending")])
    if len(records):
        with storage.create(storage.join(folder, f"{partition:04}.jsonl")) as stream:
            stream.writelines(line.as_py() + b"\n" for line in records["line"])
    announced = to_numpy(rows["number"].filter(rows["line"].is_null())).sum()
    _COLLECTED.write(workspace, partition, (len(records), int(announced)))
