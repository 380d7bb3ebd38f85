"""Planning shards from the staged rows' counts, and writing one."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any, Protocol

import pyarrow as pa

from .. import storage
from ..arrays import unnest
from ..batches import published, regroup
from ..plumbing.staging import Slice, Staged, by_split, cut, read_slices
from ..sequences.padding import Padding, pad
from .parquet import ParquetWriter
from .settings import MAX_SHARDS, OutputSettings
from .tfrecord import TFRecordWriter

_SMALL_SHARD, _LARGE_SHARD, _FEW_SHARDS = 1 << 22, 1 << 27, 16
_VALUES_A_GROUP, _MOST_ROWS_A_GROUP = 1 << 20, 1 << 14


class _Writer(Protocol):
    def write(self, batch: pa.RecordBatch) -> None: ...
    def close(self) -> None: ...


_WRITERS: dict[str, Callable[[IO[bytes], pa.Schema], _Writer]] = {"parquet": ParquetWriter, "tfrecord": TFRecordWriter}


@dataclass(frozen=True)
class ShardPlan:
    split: str
    index: int
    of: int
    slices: list[Slice]
    rows_a_group: int


@dataclass(frozen=True)
class StoredFile:
    """`path` is relative to the output's folder."""

    path: str
    bytes: int
    sha256: str
    rows: int | None = None


@dataclass(frozen=True)
class Shard:
    split: str
    index: int
    of: int
    rows: int
    tokens: int
    files: list[StoredFile]
    columns: str
    """The Arrow schema, serialized and in hexadecimal."""


def plan_shards(
    staged: list[Staged], settings: OutputSettings, splits: Iterable[str], padding: Padding | None
) -> Iterator[ShardPlan]:
    """Shards of equal numbers of rows, also for those of `splits` that have none.

    Nothing here depends on how the rows were batched.
    """
    if padding:
        padding.check_size(sum(file.rows for file in staged), sum(file.tokens for file in staged))
    filled = by_split(staged)
    no_rows = [next(iter(filled.values()))[0]._replace(rows=0, tokens=0)]
    for split in dict.fromkeys([*splits, *(file.split for file in sorted(staged) if file.rows)]) or filled:
        files = filled.get(split, no_rows)
        rows, tokens = sum(file.rows for file in files), sum(file.tokens for file in files)
        values = padding.count_values(rows, tokens) if padding else tokens
        count = settings.num_shards or max(1, min(_shards_by_size(values), rows))
        rows_a_group = max(1, min(_VALUES_A_GROUP * rows // (values or 1), _MOST_ROWS_A_GROUP))
        for index, slices in enumerate(cut(files, [-(-rows * edge // count) for edge in range(count + 1)])):
            yield ShardPlan(split, index, count, slices, rows_a_group)


def _shards_by_size(values: int) -> int:
    """A few small shards, by powers of two, keep a laptop's cores busy; past that, shards grow to a fixed size."""
    few = min(1 << (values // _SMALL_SHARD).bit_length(), _FEW_SHARDS)
    return min(max(few, -(-values // _LARGE_SHARD)), MAX_SHARDS)


def write_shard(plan: ShardPlan, folder: str, settings: OutputSettings, padding: Padding | None) -> Shard:
    def finish(rows: pa.RecordBatch) -> pa.RecordBatch:
        return published(pad(rows, padding) if padding else rows)

    slices = read_slices(plan.slices)
    first = next(slices)
    schema = finish(first[:0]).schema
    names = {kind: f"{kind}/{plan.split}-{plan.index:05}-of-{plan.of:05}.{kind}" for kind in settings.formats}
    rows = tokens = 0
    with ExitStack() as stack:
        sinks: dict[Any, Any] = {
            kind: _HashingWriter(stack.enter_context(storage.create(storage.join(folder, name))))
            for kind, name in names.items()
        }
        writers = [stack.enter_context(closing(_WRITERS[kind](sink, schema))) for kind, sink in sinks.items()]
        for group in regroup(chain([first], slices), plan.rows_a_group):
            rows, tokens = rows + len(group), tokens + len(unnest(group["input_ids"])[1])
            finished = finish(group)
            for writer in writers:
                writer.write(finished)
    files = [StoredFile(names[kind], sink.size, sink.digest.hexdigest(), rows) for kind, sink in sinks.items()]
    return Shard(plan.split, plan.index, plan.of, rows, tokens, files, bytes(schema.serialize()).hex())


class _HashingWriter(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.digest, self.size = stream, hashlib.sha256(), 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.digest.update(data)
        self.size += len(data)
        return self._stream.write(data)
