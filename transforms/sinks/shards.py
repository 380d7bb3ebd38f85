"""Planning shards from the counts of the spooled rows, and writing one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO, cast

import pyarrow as pa
import pyarrow.compute as pc

from .. import storage
from ..core import for_users, rebatch, schema_to_hex
from ..core.columns import CLEANED, Column
from ..core.rows import USUAL_NUMBERS, ids_of, without_ids
from ..errors import UserError
from ..sequences.packing import to_rows
from ..sequences.padding import Padding, add_one_hot, check_one_hot_size, pad
from .sink import MAX_SHARDS, SINKS, OutputSettings
from .spool import Slice, Spooled, by_split, read_slices, slice_files

_SMALL_SHARD, _LARGE_SHARD, _FEW_SHARDS = 1 << 22, 1 << 27, 16
_VALUES_A_GROUP, _KEPT_BYTES_A_GROUP, _MOST_ROWS_A_GROUP = 1 << 20, 1 << 24, 1 << 14


@dataclass(frozen=True)
class ShardPlan:
    """What goes into shard `index` of the `of` shards of a split."""

    split: str
    index: int
    of: int
    slices: list[Slice]
    rows_a_group: int
    embedding_size: int
    """A number above every id, and the size of any one-hot vectors."""
    packed_length: int = 0
    """If set, the slices are of a stream of tokens, which is to be cut into rows of this length."""


@dataclass(frozen=True)
class Shard:
    """A shard that was written, with its files in each format."""

    split: str
    index: int
    of: int
    rows: int
    tokens: int
    files: list[storage.StoredFile]
    columns: str
    """The Arrow schema, serialized and in hexadecimal."""
    taken_numbers: list[tuple[str, int]]
    """The real values, each with its column, among the numbers that usually stand for a missing one."""


def plan_shards(
    spooled: list[Spooled],
    settings: OutputSettings,
    splits: Iterable[str],
    padding: Padding | None,
    packed_length: int = 0,
    embedding_size: int = 0,
) -> Iterator[ShardPlan]:
    """Divide each split into shards with equal numbers of rows. Those of `splits` get shards even with no rows.

    Nothing here depends on how the rows were batched. With `packed_length`, the files hold a stream of tokens, and
    their `rows` count those. `embedding_size` is 0 if the vocabulary is not known.
    """
    spooled_a_row = packed_length or 1

    def count_rows(files: list[Spooled]) -> int:
        return -(-sum(file.rows for file in files) // spooled_a_row)

    def count_positions(files: list[Spooled]) -> int:
        """Records without ids count by their bytes."""
        padded = count_rows(files) * (padding.width or 0) if padding else 0
        return max(padded, sum(file.tokens for file in files)) or sum(file.kept_bytes for file in files) // 4

    embedding_size = embedding_size or _size_by_ids(spooled, padding)
    one_hot_size = embedding_size if settings.one_hot else 0
    filled = by_split(spooled)
    check_one_hot_size(sum(map(count_positions, filled.values())), one_hot_size)
    no_rows = [next(iter(filled.values()))[0]._replace(rows=0, tokens=0)]
    for split in dict.fromkeys([*splits, *(file.split for file in sorted(spooled) if file.rows)]) or filled:
        files = filled.get(split, no_rows)
        rows, values = count_rows(files), count_positions(files) * (one_hot_size or 1)
        count = settings.num_shards or max(1, min(_shards_by_size(values), rows))
        by_kept = _KEPT_BYTES_A_GROUP * rows // (sum(file.kept_bytes for file in files) or 1)
        rows_a_group = max(1, min(_VALUES_A_GROUP * rows // (values or 1), by_kept, _MOST_ROWS_A_GROUP))
        edges = [-(-rows * edge // count) * spooled_a_row for edge in range(count)] + [sum(file.rows for file in files)]
        for index, slices in enumerate(slice_files(files, [min(edge, edges[-1]) for edge in edges])):
            yield ShardPlan(split, index, count, slices, rows_a_group, embedding_size, packed_length)


def _size_by_ids(spooled: list[Spooled], padding: Padding | None) -> int:
    return max(*(file.embedding_size for file in spooled), padding.value + 1 if padding else 1)


def _shards_by_size(values: int) -> int:
    """The number of shards for so many values. A few small ones keep a laptop's cores busy; then they grow."""
    few = min(1 << (values // _SMALL_SHARD).bit_length(), _FEW_SHARDS)
    return min(max(few, -(-values // _LARGE_SHARD)), MAX_SHARDS)


def write_shard(
    plan: ShardPlan, folder: str, settings: OutputSettings, columns: Sequence[Column], padding: Padding | None
) -> Shard:
    """Write one shard in each format, padding its rows on the way if `padding` is given."""
    slices = read_slices(plan.slices)
    first = next(slices)

    def as_rows(spooled: pa.RecordBatch) -> pa.RecordBatch:
        return to_rows(spooled, plan.packed_length) if plan.packed_length else spooled

    def finish(rows: pa.RecordBatch) -> pa.RecordBatch:
        rows = pad(rows, padding, columns) if padding else rows
        return for_users(add_one_hot(rows, plan.embedding_size) if settings.one_hot else rows, columns)

    def for_sinks(rows: pa.RecordBatch) -> dict[str, pa.RecordBatch]:
        finished = finish(rows) if settings.writes_ids else None
        return {name: without_ids(rows) if sink.takes_records else finished for name, sink in sinks.items()}

    sinks = {name: SINKS[name](embedding_size=plan.embedding_size) for name in settings.formats}
    for name, sink in sinks.items():
        if sink.takes_records and not any(each.startswith(CLEANED) for each in first.schema.names):
            raise UserError(f"{name} needs the cleaned text, which only `malmoi run` keeps")
        if sink.takes_documents and (
            plan.packed_length or pa.types.is_fixed_size_list(finish(first[:0])["input_ids"].type)
        ):
            raise UserError(f"{name} holds whole documents, so its rows must be neither packed nor padded")
    schemas = {name: each.schema for name, each in for_sinks(as_rows(first[:0])).items()}
    main = min(sinks, key=lambda name: sinks[name].takes_records)  # whose columns the manifest lists
    rows, tokens, taken = 0, 0, set[tuple[str, int]]()
    streams: dict[str, list[storage.ChecksumWriter]] = {name: [] for name in settings.formats}
    with ExitStack() as stack:

        def create(sink: str, extension: str) -> IO[bytes]:
            name = f"{sink}/{plan.split}-{plan.index:05}-of-{plan.of:05}.{extension}"
            streams[sink].append(stack.enter_context(storage.create_checksummed(folder, name)))
            return cast(IO[bytes], streams[sink][-1])

        writers = {name: stack.enter_context(sinks[name].open(partial(create, name), schemas[name])) for name in sinks}
        for group in map(as_rows, rebatch(chain([first], slices), plan.rows_a_group * (plan.packed_length or 1))):
            rows, tokens = rows + len(group), tokens + sum(map(len, ids_of(group, columns)))
            batches = for_sinks(group)
            taken.update(_usual_numbers_in(batches[main]))
            for name, write in writers.items():
                write(batches[name])
    # A shard's rows are counted once in each format, with its first file.
    files = [stream.describe(0 if index else rows) for own in streams.values() for index, stream in enumerate(own)]
    return Shard(plan.split, plan.index, plan.of, rows, tokens, files, schema_to_hex(schemas[main]), sorted(taken))


def _usual_numbers_in(rows: pa.RecordBatch) -> Iterator[tuple[str, int]]:
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if pa.types.is_signed_integer(column.type):
            yield from ((name, each) for each in USUAL_NUMBERS if pc.any(pc.equal(column, each)).as_py())
