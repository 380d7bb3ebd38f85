"""Whether two contenders made the same data."""

import hashlib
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


def _latest(output: Path) -> Path:
    return output / "dataset" / (output / "dataset" / "LATEST").read_text().strip()


def _shards(output: Path) -> list[Path]:
    folder = _latest(output) / "parquet" if (output / "dataset").exists() else output
    return sorted(folder.glob("train-*.parquet"))
