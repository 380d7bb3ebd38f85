"""Spooling: rows wait in files until all are counted, and then any range of a split can be read."""

import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .. import storage
from ..core import Batch, deserialize, serialize
from ..core.arrays import nest, row_bytes, to_numpy, to_row_splits, unnest
from ..core.columns import CLEANED, DOCUMENT_IDS, INPUT_IDS, KEPT, LABELS, SPLIT, TOKEN_TYPE_IDS, TOKENS, TRAIN, Column
from ..core.rows import ids_of
from ..sequences.packing import to_stream

_NARROW, _COPY_OF_IDS = "_narrow.", "_copy_of_ids."
"""What stands before the name of a column that is stored in fewer bits, or not at all."""
_IDS = (INPUT_IDS.name, TOKEN_TYPE_IDS.name, DOCUMENT_IDS.name)


class Spooled(NamedTuple):
    """One file of waiting rows. These sort in the order of their rows."""

    split: str
    order: int
    part: int
    path: str
    rows: int
    tokens: int
    embedding_size: int
    """A number above every id."""
    kept_bytes: int
    """The size of the columns that have no bound: the kept ones, the texts, and the tokens as text."""


class Slice(NamedTuple):
    """Some rows of a spooled file."""

    path: str
    start: int
    stop: int


def spool_rows(batch: Batch, folder: str, columns: Sequence[Column] = (INPUT_IDS,)) -> Iterator[Spooled]:
    """Write a file for each split of the batch. An empty batch leaves one too, which tells the columns."""
    for split, mask in list(batch.by_split()) or [(TRAIN, np.empty(0, bool))]:
        rows = batch.with_columns({SPLIT: None}).select(mask).rows
        # Batches that a user made all have order 0, and sort by their content so that every run agrees.
        content = 0 if batch.order else zlib.crc32(serialize(rows))
        path = storage.join(folder, f"{content:08x}-{uuid.uuid4().hex}.arrow")  # a retry never touches a named file
        narrow = _narrowed(rows)
        with storage.create(path) as stream, pa.ipc.new_stream(stream, narrow.schema) as writer:
            writer.write_batch(narrow)
        ids = ids_of(rows, columns)
        embedding_size = max((int(to_numpy(each.drop_null()).max(initial=0)) for each in ids), default=0) + 1
        unbounded = [name for name in rows.schema.names if name.startswith((KEPT, CLEANED)) or name == TOKENS.name]
        kept_bytes = sum(int(row_bytes(rows[name]).sum()) for name in unbounded)
        yield Spooled(split, batch.order, batch.part, path, len(rows), sum(map(len, ids)), embedding_size, kept_bytes)


def spool_streams(documents: Batch, folder: str, columns: Sequence[Column]) -> Iterator[Spooled]:
    """Write each split's documents as a stream of tokens."""
    for split, mask in list(documents.by_split()) or [(TRAIN, np.empty(0, bool))]:
        for spooled in spool_rows(documents.with_rows(to_stream(documents.select(mask).rows, columns)), folder):
            yield spooled._replace(split=split)


def by_split(spooled: Iterable[Spooled]) -> dict[str, list[Spooled]]:
    """Each split's files that hold rows, in order. If none does, one empty file remains to tell the columns."""
    files = sorted(spooled)
    splits: dict[str, list[Spooled]] = {}
    for file in [file for file in files if file.rows] or files[:1]:
        splits.setdefault(file.split, []).append(file)
    return splits


def slice_files(files: Sequence[Spooled], edges: Sequence[int]) -> Iterator[list[Slice]]:
    """Cut the files' rows at these row numbers. Gives the slices between each two edges; always at least one."""
    row_splits = to_row_splits(np.array([file.rows for file in files]))
    for start, stop in pairwise(edges):
        touched = range(int(np.searchsorted(row_splits, start, "right")) - 1, int(np.searchsorted(row_splits, stop)))
        yield [
            Slice(files[i].path, int(max(start - row_splits[i], 0)), int(min(stop, row_splits[i + 1]) - row_splits[i]))
            for i in touched
        ] or [Slice(files[0].path, 0, 0)]


def read_slices(slices: Iterable[Slice]) -> Iterator[pa.RecordBatch]:
    for path, start, stop in slices:
        yield _widened(deserialize(storage.read_buffer(path))[start:stop])


def _narrowed(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Ids in 8 or 16 bits where they fit, and only once, since writing the files is a large part of a quick job."""
    columns = {}
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if name == LABELS.name and INPUT_IDS.name in rows.schema.names and column.equals(rows[INPUT_IDS.name]):
            name, column = _COPY_OF_IDS + name, pa.nulls(len(rows))
        elif name in _IDS and str(column.type) in ("int32", "list<item: int32>"):
            values = unnest(column)[1] if pa.types.is_list(column.type) else column
            has_nulls = column.null_count + values.null_count
            if not has_nulls and (most := to_numpy(values).view(np.uint32).max(initial=0)) < 2**16:
                name, column = _NARROW + name, _with_values(column, np.uint8 if most < 2**8 else np.uint16)
        columns[name] = column
    return pa.record_batch(columns)


def _widened(rows: pa.RecordBatch) -> pa.RecordBatch:
    """The inverse of `_narrowed`."""
    columns = {
        name.removeprefix(_NARROW): _with_values(column, np.int32) if name.startswith(_NARROW) else column
        for name, column in zip(rows.schema.names, rows.columns, strict=True)
    }
    return pa.record_batch(
        {
            name.removeprefix(_COPY_OF_IDS): columns[INPUT_IDS.name] if name.startswith(_COPY_OF_IDS) else column
            for name, column in columns.items()
        }
    )


def _with_values(column: pa.Array, kind: type) -> pa.Array:
    """Numbers, or lists of them, as another type."""
    if not pa.types.is_list(column.type):
        return pa.array(to_numpy(column).astype(kind))
    row_splits, values = unnest(column)
    return nest(row_splits, to_numpy(values).astype(kind))
