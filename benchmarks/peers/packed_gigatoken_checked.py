"""A floor: the bare loop on gigatoken, with those library calls added that no run of malmoi can leave out.

It hashes the input and checks that it is UTF-8, hashes it again as it reads it, caches the ids, hashes the shards, and
loads gigatoken anew as often as malmoi does to bound its memory. It cleans, counts and reports nothing.
"""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gigatoken
import numpy as np
import pyarrow as pa

from . import common
from .common import Array
from .packed_gigatoken import encode, pack, write

BYTES_A_CACHE = 450 << 20


def hash_file(file: str | Path) -> str:
    with open(file, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def scan(file: str) -> str:
    data = Path(file).read_bytes()
    pa.array([data], pa.binary()).cast(pa.string())
    return hashlib.sha256(data).hexdigest()


def encode_all(hashes: list[str]) -> Iterator[Array]:
    seen = 0
    for file, expected in zip(arguments.files, hashes, strict=True):
        if hash_file(file) != expected:
            raise SystemExit(f"{file} has changed")
        if seen > BYTES_A_CACHE:
            loaded.clear()  # so that the two are never held at once
            loaded.append(gigatoken.Tokenizer(arguments.tokenizer))
            seen = 0
        ids = encode(loaded[0], file, end)
        seen += Path(file).stat().st_size + ids.nbytes
        yield ids


def cache_and_write(index: int, ids: Array) -> None:
    ids.astype(np.uint16).tofile(output / f"{index}.tokens")  # as many bytes as malmoi's indices into a chunk's tokens
    write(output, index, ids, end)
    hash_file(common.shard_path(output, index))


if __name__ == "__main__":
    arguments = common.arguments()
    output, loaded = arguments.output, [gigatoken.Tokenizer(arguments.tokenizer)]
    [end] = loaded[0].encode(common.end_token(arguments.tokenizer))
    with ThreadPoolExecutor(common.CORES) as pool:
        files = encode_all(list(pool.map(scan, arguments.files)))
        pack(output, files, lambda index, ids: pool.submit(cache_and_write, index, ids))
