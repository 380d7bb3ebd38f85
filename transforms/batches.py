"""The element of every transform: an Arrow record batch, with a ledger in its schema's metadata.

Columns whose names start with `_` are bookkeeping and reach no shard. A pair's second text has the same columns as
the first, behind the prefix `pair_`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from .arrays import Array, to_numpy

TRAIN = "train"
KEPT = "keep:"
"""Prefix of the user's own columns, which keeps them apart from ours until they are written."""

COLUMNS = (
    *("input_ids", "attention_mask", "token_type_ids", "labels", "overflow_to_sample_mapping", "offset_mapping"),
    *("start_positions", "end_positions", "example_id", "sequence_ids", "document_ids", "tokens", "one_hot"),
    *("source", "line"),
)

_LEDGER = b"malmoi"


class Source(NamedTuple):
    """Where the rows with one value of `_file` come from. Their `_line` counts from `first_line`."""

    path: str
    name: str
    first_line: int


class Reject(NamedTuple):
    file: int
    line: int
    reason: str
    raw: str


class Ledger(BaseModel):
    """What is true of a batch as a whole: its place in the corpus, and the records that it no longer holds."""

    model_config = ConfigDict(defer_build=True)

    order: int = 0
    key: str = ""
    sources: list[Source] = []
    counts: dict[str, Counter[str]] = {}
    histograms: dict[str, dict[str, Counter[str]]] = {}
    rejects: list[Reject] = []
    warnings: list[Reject] = []

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> "Ledger":
        return cls.model_validate_json((batch.schema.metadata or {}).get(_LEDGER, b"{}"))

    def attach(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.replace_schema_metadata({_LEDGER: self.model_dump_json()})

    def add(self, split: str, name: str, amount: int) -> None:
        self.counts.setdefault(split, Counter())[name] += amount

    def add_to_histogram(self, split: str, name: str, amounts: Iterable[tuple[object, int]]) -> None:
        histogram = self.histograms.setdefault(split, {}).setdefault(name, Counter())
        for value, amount in amounts:
            histogram[str(value)] += amount

    def tally_values(self, batch: pa.RecordBatch, name: str, values: Array) -> None:
        """Add each row's value to the histogram `name` of the row's split."""
        for split, rows in rows_by_split(batch):
            distinct, counts = np.unique(values[rows], return_counts=True)
            self.add_to_histogram(split, name, zip(distinct.tolist(), counts.tolist(), strict=True))

    def tally(self, batch: pa.RecordBatch, name: str, amounts: Array | int = 1) -> None:
        """Add each row's amount to the count `name` of the row's split."""
        for split, rows in rows_by_split(batch):
            self.add(split, name, int(np.broadcast_to(amounts, len(rows))[rows].sum()))


def rows_by_split(batch: pa.RecordBatch) -> Iterator[tuple[str, Array]]:
    """Each split of the batch, with the mask of its rows."""
    if "_split" not in batch.schema.names:
        yield TRAIN, np.ones(len(batch), bool)
        return
    for split in sorted(pc.unique(batch["_split"]).to_pylist()):
        yield split, to_numpy(pc.equal(batch["_split"], split))


def select_rows(batch: pa.RecordBatch, mask: Array) -> pa.RecordBatch:
    return batch if mask.all() else batch.filter(pa.array(mask))


def filter_out(batch: pa.RecordBatch, unwanted: Array) -> pa.RecordBatch:
    """Leave records out, and count them as filtered."""
    ledger = Ledger.of(batch)
    ledger.tally(batch, "records_filtered", unwanted)
    return ledger.attach(select_rows(batch, ~unwanted))


def sides(batch: pa.RecordBatch, column: str) -> list[str]:
    """The prefixes under which the batch has `column`: the text's, then the pair's."""
    return [side for side in ("", "pair_") if side + column in batch.schema.names]


def with_columns(batch: pa.RecordBatch, columns: Mapping[str, pa.Array | Array | None]) -> pa.RecordBatch:
    """Add or replace columns; None removes one."""
    merged = {**dict(zip(batch.schema.names, batch.columns, strict=True)), **columns}
    present = {name: column for name, column in merged.items() if column is not None}
    return pa.record_batch(present, metadata=batch.schema.metadata)


def published(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The columns as users get them: ours in a fixed order, then theirs under their own names."""
    names = [name for name in COLUMNS if name in batch.schema.names]
    names += [name for name in batch.schema.names if name not in names and not name.startswith("_")]
    return pa.record_batch({name.removeprefix(KEPT): batch[name] for name in names})


def regroup(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of `size`, of which only the last may be short."""
    held: list[pa.RecordBatch] = []
    room = size
    for batch in batches:
        while len(batch) >= room:
            yield pa.concat_batches([*held, batch[:room]])
            held, batch, room = [], batch[room:], size
        held.append(batch)
        room -= len(batch)
    if room < size:
        yield pa.concat_batches(held)


def serialize(batch: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def deserialize(data: pa.Buffer | bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()
