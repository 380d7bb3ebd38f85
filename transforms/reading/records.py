"""A chunk -> one batch of records."""

import hashlib
import unicodedata
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .. import storage
from ..arrays import Array, bounds_of, to_numpy
from ..batches import KEPT, TRAIN, Ledger, Reject
from ..errors import MalmoiError
from . import json_lines, labels, parquet, squad, table, text
from .columns import common_type, conform, wanted_columns
from .parsed import Parsed
from .pieces import Chunk, Piece
from .settings import InputSettings

_PARSERS = {"text": text.parse, "table": table.parse, "jsonl": json_lines.parse, "arrow": parquet.parse}


class _Stored(NamedTuple):
    file: int
    piece: Piece
    data: bytes

    @property
    def kind(self) -> object:
        return self.piece.syntax, self.piece.layout

    def is_linewise(self, settings: InputSettings) -> bool:
        """Whether each line stands alone, so that small files can be parsed as one text."""
        if self.piece.syntax == "table":
            return b'"' not in self.data
        return self.piece.syntax == "jsonl" or (self.piece.syntax == "text" and not settings.document_separator)


def read_chunk(chunk: Chunk, settings: InputSettings) -> pa.RecordBatch:
    """Columns: `text`, and as the settings ask `pair_text`, `label` and kept ones; `_split`, `_file` and `_line`."""
    ledger = Ledger(order=chunk.order, key=chunk.key, sources=[piece.source for piece in chunk.pieces])
    stored = [_Stored(file, piece, _read_unchanged(piece)) for file, piece in enumerate(chunk.pieces)]
    runs = groupby(stored, lambda each: each.kind if each.is_linewise(settings) else each.file)
    parts = [_parse(list(run), settings, ledger) for _, run in runs]
    columns = _join(parts, settings)
    columns["_split"] = _assign_splits(chunk.split, columns, settings)
    columns.pop("_split_key", None)
    batch = pa.record_batch(columns)
    ledger.tally(batch, "records_read")
    for name in ("records_read", "records_rejected"):
        ledger.add(chunk.split, name, len(ledger.rejects))
    return ledger.attach(batch)


def _parse(run: list[_Stored], settings: InputSettings, ledger: Ledger) -> Parsed:
    """Parse neighbouring pieces as one, and give each row, reject and warning back its own file and line."""
    first_file, piece, _ = run[0]
    texts = [data if data.endswith(b"\n") else data + b"\n" for _, _, data in run[:-1]]
    starts = bounds_of(np.array([text.count(b"\n") for text in texts], np.int64))
    parsed = _PARSERS[piece.syntax](b"".join([*texts, run[-1].data]), piece, settings)
    labels.check(parsed, settings)

    def locate(lines: Array) -> tuple[Array, Array]:
        files = np.searchsorted(starts, lines, "right") - 1
        return (first_file + files).astype(np.int32), lines - starts[files]

    def placed(notes: list[tuple[int, str, str]]) -> list[Reject]:
        files, lines = locate(np.array([note[0] for note in notes], np.int64))
        return [Reject(int(file), int(line), *note[1:]) for file, line, note in zip(files, lines, notes, strict=True)]

    ledger.rejects += placed(sorted(parsed.rejects))
    ledger.warnings += placed([(line, message, "") for line, message in parsed.warnings])
    parsed.columns["_file"], parsed.columns["_line"] = map(pa.array, locate(to_numpy(parsed.columns["_line"])))
    return parsed


def _read_unchanged(piece: Piece) -> bytes:
    try:
        data = storage.read(piece.path, piece.start, piece.size)
    except FileNotFoundError:
        data = b""
    if hashlib.sha256(data).hexdigest() != piece.sha256:
        raise MalmoiError(f"{piece.source.path} changed during the run; run again once it is complete")
    return data


def _join(parts: list[Parsed], settings: InputSettings) -> dict[str, pa.Array]:
    types = {name: pa.null() if name.startswith(KEPT) else pa.string() for name in wanted_columns(settings)}
    types |= {"_file": pa.int32(), "_line": pa.int64()} | (squad.COLUMNS if settings.format == "squad" else {})
    types |= {name: pa.bool_() for part in parts for name in part.columns if name.endswith("_is_split")}
    sizes = [len(part.columns["_line"]) for part in parts]
    columns = {}
    for name, kind in types.items():
        arrays = [part.columns.get(name) or pa.nulls(size, kind) for part, size in zip(parts, sizes, strict=True)]
        kind = common_type([kind, *(array.type for array in arrays)])
        arrays = [conform(array, kind) for array in arrays] or [pa.nulls(0, kind)]
        columns[name] = pa.concat_arrays(arrays) if len(arrays) > 1 else arrays[0]
    return columns


def _assign_splits(split: str, columns: dict[str, pa.Array], settings: InputSettings) -> pa.StringArray:
    if split != TRAIN or not settings.shares:
        return pa.repeat(split, len(columns["text"]))
    keys = columns["_split_key" if settings.split_by else "pair_text" if settings.format == "squad" else "text"]
    draws = np.frombuffer(b"".join(map(_split_hash, keys.to_pylist())), ">u8") / 2.0**64
    names = sorted(settings.shares)
    edges = np.cumsum([settings.shares[name] for name in names])
    return pa.array([*names, TRAIN]).take(np.searchsorted(edges, draws, "right"))


def _split_hash(key: str | None) -> bytes:
    """Blind to case, spacing and normal form, so such near-duplicates share a split whatever the `clean` settings."""
    canonical = " ".join(unicodedata.normalize("NFKC", key or "").casefold().split())
    return hashlib.blake2b(canonical.encode(), digest_size=8).digest()
