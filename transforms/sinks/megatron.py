"""Writing Megatron's indexed dataset: the ids of all documents in a `.bin`, and where each lies in an `.idx`."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from ..core.arrays import to_numpy, to_row_splits, unnest
from ..core.columns import INPUT_IDS
from ..tasks.task import Task
from .sink import Create, Sink, Write

_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_TYPE_CODES = {"<u2": 8, "<i4": 4}
_FEW_IDS = 65_500  # below which Megatron's own tool writes 16 bits


class Megatron(Sink):
    takes_documents = True

    @classmethod
    def check_task(cls, task: Task) -> None:
        if task.label_columns or task.reads_messages or len(task.text_fields) > 1:
            raise ValueError("it holds only the ids of one text, and no label, second text or chat's mask")

    @contextmanager
    def open(self, create: Create, schema: pa.Schema) -> Iterator[Write]:
        data, index = create("bin"), create("idx")
        kind, parts = "<u2" if self.embedding_size < _FEW_IDS else "<i4", [np.empty(0, "<i4")]

        def write(rows: pa.RecordBatch) -> None:
            row_splits, ids = unnest(rows[INPUT_IDS.name])
            data.write(to_numpy(ids).astype(kind, copy=False).tobytes())
            parts.append(np.diff(row_splits).astype("<i4"))

        yield write
        lengths = np.concatenate(parts)
        starts = to_row_splits(lengths)[:-1] * np.dtype(kind).itemsize
        documents = np.arange(len(lengths) + 1, dtype="<i8")  # each is one sequence
        index.write(_MAGIC + struct.pack("<QBQQ", _VERSION, _TYPE_CODES[kind], len(lengths), len(documents)))
        for values in (lengths, starts.astype("<i8"), documents):
            index.write(values.tobytes())
