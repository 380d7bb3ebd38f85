"""Token files: a chunk's batch as Arrow, followed by its CRC-32."""

import zlib

import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.batches import Ledger, deserialize, serialize


def store(cache: str, batch: pa.RecordBatch) -> None:
    """Without the chunk's place and its files' names, which a later run may see differently."""
    ledger = Ledger.of(batch)
    data = serialize(ledger.model_copy(update={"order": 0, "sources": []}).attach(batch))
    with storage.create(_path(cache, ledger.key)) as stream:
        stream.write(data)
        stream.write(zlib.crc32(data).to_bytes(4))


def load(cache: str, key: str) -> pa.RecordBatch | None:
    """None if the file is missing or damaged."""
    if not storage.exists(_path(cache, key)):
        return None
    data = memoryview(storage.read_buffer(_path(cache, key)))
    if len(data) <= 4 or zlib.crc32(data[:-4]).to_bytes(4) != bytes(data[-4:]):
        return None
    return deserialize(pa.py_buffer(data[:-4]))


def _path(cache: str, key: str) -> str:
    return storage.join(cache, f"{key}.tokens")
