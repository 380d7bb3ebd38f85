"""Comparing new records with those of the segments that a run does not read, by their stored fingerprints."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.cleaning.matching.fingerprints import FINGERPRINTS
from malmoi.transforms.core import Batch, deserialize, serialize
from malmoi.transforms.core.columns import SPLIT
from malmoi.transforms.errors import UserError
from malmoi.transforms.storage import StoredFile

from ..workspace import Workspace

FINGERPRINTS_SUFFIX = ".fingerprints"


@dataclass(frozen=True)
class StoredChunk:
    """A chunk of an earlier run, of which only the fingerprints are read."""

    order: int
    path: str
    sha256: str
    records: int


def store_fingerprints(batch: Batch, folder: str, name: str) -> StoredFile:
    """Store those of a chunk as it was tokenized. A record that is a duplicate today may be the only copy tomorrow."""
    rows = batch.rows.select([column for column in (*FINGERPRINTS, SPLIT) if column in batch])
    with storage.create_checksummed(folder, f"segments/{name}{FINGERPRINTS_SUFFIX}") as stream:
        stream.write(serialize(rows, "zstd"))
    return stream.describe(len(rows))


def load_fingerprints(chunk: StoredChunk) -> Batch:
    if hashlib.sha256(data := storage.read(chunk.path)).hexdigest() != chunk.sha256:
        raise UserError(f"{chunk.path} is damaged; run with --force, which writes all shards anew")
    return Batch(deserialize(pa.py_buffer(data)), order=chunk.order)


def hash_verdicts(workspace: Workspace, chunks: Mapping[int, range]) -> dict[int, str]:
    """For each segment, given the orders of its chunks: a hash of the verdicts on its records."""
    paths = [file.path for file in storage.list_files(workspace.path("marks")) if file.path[-1].isdecimal()]
    by_chunk = defaultdict(list)
    with ThreadPoolExecutor(16) as pool:
        for path, digest in zip(paths, pool.map(_hash_marks, paths), strict=True):
            *_, way, order = path.split("/")
            by_chunk[int(order)].append((way, digest))
    return {
        number: hashlib.sha256(repr([by_chunk[order] for order in orders]).encode()).hexdigest()[:16]
        for number, orders in chunks.items()
    }


def _hash_marks(path: str) -> str:
    return hashlib.sha256(np.unique(np.frombuffer(storage.read(path), "<i8")).tobytes()).hexdigest()
