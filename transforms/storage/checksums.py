"""Writing the files that a manifest lists, each with its size and checksum."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

from .paths import create, join


@dataclass(frozen=True)
class StoredFile:
    """`path` is relative to the output's folder."""

    path: str
    bytes: int
    sha256: str
    rows: int | None = None


class ChecksumWriter(io.RawIOBase):
    """A stream that hashes all that is written to it."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self._name = stream, name
        self._digest, self._size = hashlib.sha256(), 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._digest.update(data)
        self._size += len(data)
        return self._stream.write(data)

    def describe(self, rows: int | None = None) -> StoredFile:
        return StoredFile(self._name, self._size, self._digest.hexdigest(), rows)


@contextmanager
def create_checksummed(folder: str, name: str) -> Iterator[ChecksumWriter]:
    with create(join(folder, name)) as stream:
        yield ChecksumWriter(stream, name)


def write_checksummed(folder: str, name: str, data: bytes) -> StoredFile:
    with create_checksummed(folder, name) as stream:
        stream.write(data)
    return stream.describe()
