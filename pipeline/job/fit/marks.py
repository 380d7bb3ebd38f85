"""Verdicts on records, which wait in the work folder in a file for each chunk and each way of matching.

A record's place is its chunk's order << 32 | its row in the cached batch.
"""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.cleaning.steps.duplicates import Comparison
from malmoi.transforms.core import with_columns
from malmoi.transforms.core.arrays import Array, to_numpy
from malmoi.transforms.core.columns import PARTITION

from ..workspace import Workspace

EXACT, REPEATED, SIMILAR, NGRAMS, SHORT_TEXTS = "exact", "repeated", "similar", "ngrams", "short"


def ways_of_matching(comparison: Comparison) -> list[str]:
    ways = [EXACT] * comparison.by_fingerprints + [REPEATED, SIMILAR] * bool(comparison.near_duplicates)
    return ways + [NGRAMS, SHORT_TEXTS] * bool(comparison.decontaminate)


def row_of(places: Array) -> Array:
    return np.asarray(places & 0xFFFFFFFF)


def by_chunk(rows: pa.RecordBatch, place: str, partitions: int) -> pa.RecordBatch:
    """The rows, ready to be grouped by the chunk of the places in this column."""
    return with_columns(rows, {PARTITION: ((to_numpy(rows[place]) >> 32) % partitions).astype(np.uint16)})


def each_chunk(rows: pa.RecordBatch, place: str) -> Iterator[tuple[int, pa.RecordBatch]]:
    chunks = to_numpy(rows[place]) >> 32
    for chunk in np.unique(chunks).tolist():
        yield chunk, rows.filter(pa.array(chunks == chunk))


def mark_places(workspace: Workspace, way: str, judged: pa.RecordBatch) -> None:
    """Note the `verdict` on each `place`. These must be all that this way has for their chunks."""
    for chunk, rows in each_chunk(judged, "place"):
        mark_rows(workspace, way, chunk, row_of(to_numpy(rows["place"])), to_numpy(rows["verdict"]))


def mark_rows(workspace: Workspace, way: str, chunk: int, rows: Array, verdicts: Array | int) -> None:
    if len(rows):
        storage.write(workspace.path("marks", way, str(chunk)), (rows << 8 | verdicts).astype("<i8").tobytes())


def read_marks(workspace: Workspace, way: str, chunk: int) -> tuple[Array, Array]:
    """The rows and their verdicts. A row may have several."""
    path = workspace.path("marks", way, str(chunk))
    marks = np.frombuffer(storage.read(path) if storage.exists(path) else b"", "<i8")
    return marks >> 8, marks.astype(np.uint8)


def count_marks(workspace: Workspace, way: str, chunks: Collection[int]) -> int:
    files = {file.path.rpartition("/")[2]: file.size for file in storage.list_files(workspace.path("marks", way))}
    return sum(files.get(str(chunk), 0) for chunk in chunks) // 8
