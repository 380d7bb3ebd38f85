"""Whether two contenders made the same data."""

import hashlib
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from peers.common import Array


def digest(output: Path) -> str:
    """Of malmoi's latest shards and vocabulary."""
    files = [*_shards(output), _latest(output) / "vocabulary.parquet"]
    return hashlib.sha256(b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)).hexdigest()


def row_hashes(output: Path) -> Array:
    """A number for each row's ids and answer positions."""
    if indexes := sorted(output.rglob("*.idx")):  # datatrove's tasks take the files in turn, so the order differs
        return np.sort(np.concatenate([each for index in indexes for each in _document_hashes(index)]))
    hashes = []
    for shard in map(pq.ParquetFile, _shards(output)):
        answers = [name for name in ("start_positions", "end_positions") if name in shard.schema_arrow.names]
        for batch in shard.iter_batches(4096, columns=["input_ids", *answers]):
            ids = batch["input_ids"].flatten().to_numpy().reshape(len(batch), -1)
            values = np.column_stack([ids, *(batch[name].to_numpy() for name in answers)])
            hashes.append(values @ np.random.default_rng(0).integers(1 << 62, size=values.shape[1]))
    return np.concatenate(hashes)


def agreement(ours: Array, theirs: Array) -> str:
    if len(ours) != len(theirs):
        return f"{len(theirs):,} rows against {len(ours):,}"
    differing = int((ours != theirs).sum())
    return f"{differing:,} of {len(ours):,} rows differ" if differing else "same ids"


def _document_hashes(index: Path) -> Iterator[Array]:
    """A number for each document of one of Megatron's `.idx` files."""
    header = index.read_bytes()
    type_code, count = struct.unpack_from("<BQ", header, 17)
    lengths = np.frombuffer(header, np.int32, count, 34)
    with index.with_suffix(".bin").open("rb") as stream:
        for own in np.array_split(lengths, 1 + count // 4096) if count else ():
            ids, starts = np.fromfile(stream, {8: np.uint16, 4: np.int32}[type_code], own.sum()), np.cumsum(own) - own
            places = np.arange(len(ids)) - np.repeat(starts, own)
            yield np.add.reduceat(
                (ids + 1) * np.random.default_rng(0).integers(1 << 62, size=own.max())[places], starts
            )


def _latest(output: Path) -> Path:
    return output / "dataset" / (output / "dataset" / "LATEST").read_text().strip()


def _shards(output: Path) -> list[Path]:
    folder = _latest(output) / "parquet" if (output / "dataset").exists() else output
    return sorted(folder.glob("train-*.parquet"))
