"""Parquet. The scan spools the wanted columns as Arrow, and a record's `line` is its row's number."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..arrays import nest, to_numpy, unnest
from ..batches import KEPT, deserialize, serialize
from ..errors import UserError
from .columns import as_text, wanted_columns
from .files import InputFile
from .header import find_columns, missing_column
from .json_array import spool_lines
from .parsed import PRESPLIT_SEPARATOR, Parsed
from .pieces import MAX_RECORD_BYTES, Piece, Scanner, record_too_large
from .settings import InputSettings

_ROWS_READ_AT_ONCE = 1024


def scan(stream: IO[bytes], scanner: Scanner) -> None:
    if scanner.settings.format == "squad":
        rows = (row for batch in read_batches(stream, scanner.scan.file) for row in batch.to_pylist())
        spool_lines((json.dumps(row, ensure_ascii=False, default=str) for row in rows), scanner)
        return
    first = 1
    for batch in _regroup(_read_wanted(stream, scanner), scanner.chunk_bytes):
        scanner.add(bytes(serialize(batch)), "arrow", first)
        first += len(batch)


def read_batches(stream: IO[bytes], file: InputFile) -> Iterator[pa.RecordBatch]:
    with _opened(stream, file) as parquet:
        yield from parquet.iter_batches(_ROWS_READ_AT_ONCE, use_threads=False)


def parse(data: bytes, piece: Piece, settings: InputSettings) -> Parsed:
    batch = deserialize(data)
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    return Parsed(columns | {"_line": pa.array(np.arange(len(batch))), "_raw": batch["text"]})


@contextmanager
def _opened(stream: IO[bytes], file: InputFile) -> Iterator[pq.ParquetFile]:
    try:
        yield pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{file.path} cannot be read as Parquet with these columns: {error}") from None


def _read_wanted(stream: IO[bytes], scanner: Scanner) -> Iterator[pa.RecordBatch]:
    with _opened(stream, scanner.scan.file) as file:
        paths, first = _wanted_fields(file.schema_arrow, scanner), 1
        names = sorted({path[0] for path in paths.values()})
        for batch in file.iter_batches(_ROWS_READ_AT_ONCE, columns=names, use_threads=False):
            columns = {}
            for ours, (top, *inner) in paths.items():
                column = pc.struct_field(batch[top], inner) if inner else batch[top]
                column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
                if ours in scanner.settings.text_columns:
                    columns[f"_{ours}_is_split"] = pa.repeat(pa.types.is_nested(column.type), len(column))
                    column = _text(column)
                    if too_large := np.flatnonzero(to_numpy(pc.binary_length(column)) > MAX_RECORD_BYTES).tolist():
                        raise record_too_large(scanner.scan.file, first + too_large[0])
                elif not ours.startswith(KEPT):
                    column = _spelt(column)
                columns[ours] = column
            first += len(batch)
            yield pa.record_batch(columns)


def _wanted_fields(schema: pa.Schema, scanner: Scanner) -> dict[str, list[str]]:
    paths = {}
    for ours, theirs in wanted_columns(scanner.settings).items():
        if path := _find_field(list(schema), theirs):
            paths[ours] = path
        elif ours == "label":
            scanner.scan.columns_without_label = tuple(schema.names)
        else:
            raise missing_column(scanner.scan.file.path, theirs, schema.names)
    return paths


def _find_field(fields: list[pa.Field], path: str) -> list[str] | None:
    names = [field.name for field in fields]
    if found := find_columns(names, path):
        return [names[found[0]]]
    step, _, rest = path.partition(".")
    for index in find_columns(names, step):
        if pa.types.is_struct(fields[index].type) and (inner := _find_field(list(fields[index].type), rest)):
            return [names[index], *inner]
    return None


def _text(column: pa.Array) -> pa.StringArray:
    if pa.types.is_nested(column.type):
        bounds, tokens = unnest(column.cast(pa.list_(pa.string())).fill_null([]))
        column = pc.binary_join(nest(bounds, tokens.fill_null("")), PRESPLIT_SEPARATOR)
    column = column.cast(pa.string()).fill_null("")
    column.validate(full=True)
    return column


def _spelt(column: pa.Array) -> pa.StringArray:
    """As JSON spells values, so that 1.0 stays a float; NaN is how pandas stores a missing one."""
    if not pa.types.is_floating(column.type):
        return column.cast(pa.string())
    return pa.array([as_text(value) if value == value else None for value in column.to_pylist()], pa.string())


def _regroup(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    for batch in batches:
        step = max(1, len(batch) * size // (4 * batch.nbytes + 1))
        for start in range(0, len(batch), step):
            held.append(batch[start : start + step])
            if sum(part.nbytes for part in held) >= size:
                yield pa.concat_batches(held)
                held = []
    if held:
        yield pa.concat_batches(held)
