"""One file of the input."""

import posixpath
from dataclasses import dataclass
from typing import IO

from .. import storage
from ..errors import UserError

_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}


@dataclass(frozen=True)
class InputFile:
    """`name` is the path below the folder that all input shares, so it is the same wherever the corpus lies."""

    path: str
    name: str
    size: int
    modified: float
    split: str
    format: str

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(posixpath.splitext(self.path.lower())[1])

    def open(self, in_order: bool = True) -> IO[bytes]:
        try:
            return storage.open_read(self.path, in_order)
        except (FileNotFoundError, PermissionError) as error:
            raise UserError(f"{self.path} cannot be read: {error.strerror}") from None


def extension_of(path: str) -> str:
    """A file's extension in lowercase, before that of any compression."""
    stem, extension = posixpath.splitext(path.lower())
    return posixpath.splitext(stem)[1] if extension in _COMPRESSIONS else extension
