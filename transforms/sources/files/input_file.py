"""One file of the input."""

import posixpath
import re
from dataclasses import dataclass
from typing import IO

from ... import storage
from ...errors import UserError

_COMPRESSIONS = {
    **dict.fromkeys((".gz", ".gzip", ".tgz"), "gzip"),
    **dict.fromkeys((".bz2", ".tbz2"), "bz2"),
    **dict.fromkeys((".xz", ".txz"), "xz"),
    **dict.fromkeys((".zst", ".zstd"), "zstd"),
}
_SHORT_FOR_TAR = (".tgz", ".tbz2", ".txz")


@dataclass(frozen=True)
class InputFile:
    """`name` is the path below the folder that all input shares, so it is the same wherever the corpus lies."""

    path: str
    name: str
    size: int
    modified: float
    split: str
    format: str
    members: tuple[str, ...] = ()
    """For an archive: globs of the files to read in it. With none, all are read."""
    other_members: tuple[str, ...] = ()
    """For an archive of train: globs of the files in it that other splits have."""
    sheets: tuple[str, ...] = ()
    """For a workbook whose sheets are named as splits: those of this split."""
    group: tuple[str, ...] = ()
    """For a format that reads several files as one: the paths of them all. The first one's scan has the records."""
    source: str = ""
    """The title of its source."""
    is_file: bool = True
    """Whether its bytes tell its content. They do not for a table or a query, which a library reads."""
    snapshot: str = ""
    """For a table with a history: the state of it that is read."""
    is_transcoded: bool = False
    """Whether its store unpacks it on the way, and so can only serve it whole."""

    @property
    def compression(self) -> str | None:
        named = _COMPRESSIONS.get(posixpath.splitext(self.path.lower())[1])
        return None if self.is_transcoded and named == "gzip" else named

    def open(self, in_order: bool = True) -> IO[bytes]:
        try:
            return storage.open_read(self.path, in_order)
        except (FileNotFoundError, PermissionError) as error:
            raise UserError(f"{self.path} cannot be read: {error.strerror}") from None


def extension_of(path: str) -> str:
    """A file's extension in lowercase, before that of any compression."""
    stem, extension = posixpath.splitext(path.lower())
    if extension in _SHORT_FOR_TAR:
        return ".tar"
    return posixpath.splitext(stem)[1] if extension in _COMPRESSIONS else extension


def split_suffix(path: str) -> tuple[str, str]:
    """What a file shares with those that are aligned with it, and the rest: `ko` of both a.ko and a.ko.txt."""
    extension = extension_of(path)
    stem = path[: path.lower().rindex(extension)]
    if extension == ".txt" and re.search(r"\.[a-zA-Z]{2}$", stem):
        return stem[:-3], stem[-2:].lower()
    return stem, extension.removeprefix(".")


def is_archive(path: str) -> bool:
    return extension_of(path) == ".tar" or path.lower().endswith(".zip")
