"""Small operations on Arrow record batches."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import pyarrow as pa

from .arrays import Array, innermost, unnest
from .columns import CLEANED, KEPT, SOURCE_FILE, SOURCE_LINE, Column

CHUNK_BYTES = 4 << 20
"""How much text a batch holds, unless the tokenizer, the task or a cleaning step asks for another size."""
LARGEST_CHUNK_BYTES = 2 * CHUNK_BYTES
USUAL_NUMBERS = (-1, -100)
"""What stands for a missing integer, where a reader has no null."""


def with_columns(batch: pa.RecordBatch, columns: Mapping[str, pa.Array | Array | None]) -> pa.RecordBatch:
    """Add or replace columns; None removes one."""
    merged = {**dict(zip(batch.schema.names, batch.columns, strict=True)), **columns}
    present = {name: column for name, column in merged.items() if column is not None}
    return pa.record_batch(present)


def for_users(batch: pa.RecordBatch, columns: Iterable[Column]) -> pa.RecordBatch:
    """The batch as users get it: `columns` in their order, then users' own under their own names, and no others."""
    names = [column.name for column in columns if column.name in batch.schema.names]
    names += [name for name in batch.schema.names if name not in names and not name.startswith("_")]
    return pa.record_batch({name.removeprefix(KEPT): batch[name] for name in names})


def without_ids(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The rows without their ids: the cleaned texts and the label, the kept columns, and any provenance."""
    cleaned, kept = ([name for name in batch.schema.names if name.startswith(each)] for each in (CLEANED, KEPT))
    places = [each.name for each in (SOURCE_FILE, SOURCE_LINE) if each.name in batch.schema.names]
    return pa.record_batch({name.partition(":")[2] or name: batch[name] for name in (*cleaned, *kept, *places)})


def ids_of(batch: pa.RecordBatch, columns: Iterable[Column]) -> list[pa.Array]:
    """The flat values of each column that has the ids of `text`."""
    found = (batch[each.name] for each in columns if each.holds_text and each.name in batch.schema.names)
    return [unnest(innermost(each))[1] if pa.types.is_nested(each.type) else each for each in found]


def rebatch(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of `size`, of which only the last may be short."""
    held: list[pa.RecordBatch] = []
    space = size
    for batch in batches:
        while len(batch) >= space:
            yield pa.concat_batches([*held, batch[:space]])
            held, batch, space = [], batch[space:], size
        held.append(batch)
        space -= len(batch)
    if space < size:
        yield pa.concat_batches(held)


def serialize(
    batch: pa.RecordBatch, compression: str | None = None, attached: dict[str, bytes] | None = None
) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch, custom_metadata=attached)
    return sink.getvalue()


def deserialize(data: pa.Buffer | bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_next_batch()


def schema_to_hex(schema: pa.Schema) -> str:
    """A schema as text, for JSON files."""
    return bytes(schema.serialize()).hex()


def schema_from_hex(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(text)))


def first_free_number(taken: Collection[int], kind: pa.DataType) -> int:
    """The first of the usual numbers that is no real value of a column; failing these, the least of its type."""
    return next((number for number in USUAL_NUMBERS if number not in taken), -(1 << (int(kind.bit_width) - 1)))
