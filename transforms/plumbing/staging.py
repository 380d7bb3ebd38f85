"""Rows that wait in files until all are counted, so that any range of a split can then be read as slices."""

import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .. import storage
from ..arrays import bounds_of, unnest
from ..batches import TRAIN, Ledger, deserialize, rows_by_split, select_rows, serialize, with_columns


class Staged(NamedTuple):
    split: str
    order: int
    path: str
    rows: int
    tokens: int


class Slice(NamedTuple):
    path: str
    start: int
    stop: int


def stage(batch: pa.RecordBatch, folder: str) -> Iterator[Staged]:
    """A file for each split of the batch. An empty batch leaves one too, which tells the columns."""
    order, bare = Ledger.of(batch).order, with_columns(batch, {"_split": None}).replace_schema_metadata()
    for split, mask in list(rows_by_split(batch)) or [(TRAIN, np.empty(0, bool))]:
        rows = select_rows(bare, mask)
        # Batches that a user made all have order 0, and sort by their content so that every run agrees.
        content = 0 if order else zlib.crc32(serialize(rows))
        path = storage.join(folder, f"{content:08x}-{uuid.uuid4().hex}.arrow")  # a retry never touches a named file
        with storage.create(path) as stream, pa.ipc.new_stream(stream, rows.schema) as writer:
            writer.write_batch(rows)
        is_nested = pa.types.is_nested(rows["input_ids"].type)
        yield Staged(split, order, path, len(rows), len(unnest(rows["input_ids"])[1]) if is_nested else len(rows))


def by_split(staged: Iterable[Staged]) -> dict[str, list[Staged]]:
    """The files that hold rows, in order. If none does, one empty file remains to tell the columns."""
    files = sorted(staged)
    splits: dict[str, list[Staged]] = {}
    for file in [file for file in files if file.rows] or files[:1]:
        splits.setdefault(file.split, []).append(file)
    return splits


def cut(files: Sequence[Staged], edges: Sequence[int]) -> Iterator[list[Slice]]:
    """For each pair of neighbouring edges, the slices that hold those rows of the files; always at least one."""
    bounds = bounds_of(np.array([file.rows for file in files]))
    for start, stop in pairwise(edges):
        touched = range(int(np.searchsorted(bounds, start, "right")) - 1, int(np.searchsorted(bounds, stop)))
        yield [
            Slice(files[i].path, int(max(start - bounds[i], 0)), int(min(stop, bounds[i + 1]) - bounds[i]))
            for i in touched
        ] or [Slice(files[0].path, 0, 0)]


def read_slices(slices: Iterable[Slice]) -> Iterator[pa.RecordBatch]:
    for path, start, stop in slices:
        yield deserialize(storage.read_buffer(path))[start:stop]
