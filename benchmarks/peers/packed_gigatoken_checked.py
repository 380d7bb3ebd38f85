"""A floor: the bare loop on gigatoken, with those library calls added that no run of malmoi can leave out.

It hashes the input and checks that it is UTF-8, checks it again as it reads it, caches the ids and counts them, spools
them until all are counted, hashes the shards, and loads gigatoken anew as often as malmoi does to bound its memory. It
cleans nothing, finds no text for the reference library, and accounts for no record.
"""

import hashlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import gigatoken
import google_crc32c
import numpy as np
import pyarrow as pa

from . import common
from .common import Array
from .packed_gigatoken import encode, pack, write

BYTES_A_CACHE = 400 << 20
BLOCK = 1 << 18
Spooled = tuple[Path, np.dtype]


def scan(file: str) -> int:
    data = Path(file).read_bytes()
    pa.array([data], pa.binary()).cast(pa.string())
    for _ in ("the file's, for the manifest", "its ranges', for the cache"):
        hashlib.sha256(data)
    return int(google_crc32c.value(data))


def encode_all(checksums: list[int]) -> Iterator[Array]:
    seen = 0
    for file, expected in zip(arguments.files, checksums, strict=True):
        if google_crc32c.value(Path(file).read_bytes()) != expected:
            raise SystemExit(f"{file} has changed")
        if seen > BYTES_A_CACHE:
            loaded.clear()  # so that the two are never held at once
            loaded.append(gigatoken.Tokenizer(arguments.tokenizer))
            seen = 0
        ids = encode(loaded[0], file, end)
        seen += Path(file).stat().st_size + ids.nbytes
        yield ids


def cache_and_spool(index: int, ids: Array) -> Spooled:
    for start in range(0, len(ids), BLOCK):
        np.bincount(ids[start : start + BLOCK])
    ids.astype(np.uint16).tofile(output / f"{index}.tokens")  # as many bytes as malmoi's indices into a chunk's tokens
    path, kind = output / f"{index}.spool", np.min_scalar_type(ids.max())
    ids.astype(kind).tofile(path)
    return path, kind


def write_spooled(index: int, spooled: Future[Spooled]) -> None:
    write(output, index, np.fromfile(*spooled.result()).astype(np.int32), end)
    with open(common.shard_path(output, index), "rb") as stream:
        hashlib.file_digest(stream, "sha256")


if __name__ == "__main__":
    arguments = common.arguments()
    output, loaded = arguments.output, [gigatoken.Tokenizer(arguments.tokenizer)]
    [end] = loaded[0].encode(common.end_token(arguments.tokenizer))
    with ThreadPoolExecutor(common.CORES) as pool:
        files = encode_all(list(pool.map(scan, arguments.files)))
        spools: list[Future[Spooled]] = []
        pack(output, files, lambda index, ids: spools.append(pool.submit(cache_and_spool, index, ids)))
        list(pool.map(write_spooled, range(len(spools)), spools))
