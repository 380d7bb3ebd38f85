"""The files inside zip and tar archives. They are read from the archive, and never written under their own names."""

import errno
import io
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

from ...errors import UserError
from ...storage import composed
from .compression import decompress
from .input_file import InputFile
from .stream import HashingReader

MAX_MEMBERS, MAX_UNPACKED_BYTES = 1_000_000, 256 << 30
MAX_RATIO, _ANY_RATIO_BYTES = 200, 64 << 20
_UTF8_NAMES, _ENCRYPTED = 0x800, 0x1
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    NotImplementedError,
    UnicodeDecodeError,
)

Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Member(InputFile):
    """A file in an archive. Its `path` is the archive's, with its name there after a slash."""

    opener: Opener = field(kw_only=True, compare=False)

    def open(self, in_order: bool = True) -> IO[bytes]:
        return self.opener()


def list_members(archive: InputFile, raw: HashingReader) -> Iterator[tuple[str, int, Opener]]:
    """Each file's name, size and opener. A tar's file opens once, and only until the next is asked for."""
    return _list_zip(archive) if archive.path.lower().endswith(".zip") else _list_tar(archive, raw)


def is_damage(error: Exception) -> bool:
    """Whether an archive is at fault, and not the disk or the store. A wrong offset makes an invalid seek."""
    return isinstance(error, _DAMAGE) or (type(error) is OSError and error.errno == errno.EINVAL)


@contextmanager
def explaining_damage(file: InputFile) -> Iterator[None]:
    """Surrounds all reading of an archive, as damage shows only then."""
    try:
        yield
    except Exception as error:
        if not is_damage(error):
            raise
        raise UserError(
            f"{file.path} is cut off, damaged or packed in an unknown way ({error}); fetch or pack it again"
        ) from None


@contextmanager
def seekable(opener: Opener) -> Iterator[Opener]:
    """An opener of a temporary copy, for a format that is not read in order."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "member")
        with opener() as stream, open(path, "wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield lambda: open(path, "rb")  # noqa: SIM115


def check_size(archive: InputFile, members: int, unpacked: int, most_bytes: int = MAX_UNPACKED_BYTES) -> None:
    """Refuse an archive by the sizes that it states. The libraries read no byte more than is stated."""
    limits = {
        f"holds more than {MAX_MEMBERS:,} files": members > MAX_MEMBERS,
        f"unpacks to more than {most_bytes >> 30} GiB": unpacked > most_bytes,
        f"unpacks to more than {MAX_RATIO} times its size": unpacked > max(MAX_RATIO * archive.size, _ANY_RATIO_BYTES),
    }
    for limit, is_past in limits.items():
        if is_past:
            raise UserError(f"{archive.path} {limit}, which is the limit; if you trust it, unpack it or save it as CSV")


def _list_zip(archive: InputFile) -> Iterator[tuple[str, int, Opener]]:
    with archive.open(in_order=False) as stream, zipfile.ZipFile(io.BufferedReader(stream, 1 << 16)) as packed:  # type: ignore[type-var]
        entries = [entry for entry in packed.infolist() if not entry.filename.endswith(("/", "\\"))]
        check_size(archive, len(entries), sum(entry.file_size for entry in entries))
        for entry in entries:
            if entry.flag_bits & _ENCRYPTED:
                raise UserError(f"{archive.path} has a password; unpack it")
            is_marked = entry.flag_bits & _UTF8_NAMES or entry.filename != entry.orig_filename
            name = entry.filename if is_marked else _decode_name(entry.filename.encode("cp437"))
            yield _tidy(name), entry.file_size, partial(packed.open, entry)


def _list_tar(archive: InputFile, raw: HashingReader) -> Iterator[tuple[str, int, Opener]]:
    stream = _Blocks(decompress(archive, raw), archive)
    reader = io.BufferedReader(stream)
    with tarfile.open(fileobj=reader, mode="r|", encoding="utf-8") as packed:
        for count, entry in enumerate(packed, 1):
            check_size(archive, count, entry.offset_data + entry.size)
            if not entry.isdir():
                yield (
                    _tidy(_decode_name(entry.name.encode(errors="surrogateescape"))),
                    entry.size,
                    partial(_open_tar, archive, packed, entry),
                )
    # tarfile takes a damaged or missing header for the archive's end, and so would drop the other files unseen.
    while reader.read(1 << 16):
        pass
    if not stream.end_of_content <= packed.offset <= stream.size - tarfile.BLOCKSIZE:
        raise tarfile.ReadError(f"no file's header and no end is at byte {packed.offset:,}")


def _open_tar(archive: InputFile, packed: tarfile.TarFile, entry: tarfile.TarInfo) -> IO[bytes]:
    if not entry.isfile() or not (stream := packed.extractfile(entry)):
        raise UserError(
            f"{archive.path} holds {entry.name!r} as a link or a device; pack it with "
            "`tar --dereference --hard-dereference`"
        )
    return stream


class _Blocks(io.RawIOBase):
    """An archive's unpacked blocks as a stream, which refuses to pass the limits."""

    def __init__(self, blocks: Iterator[bytes], archive: InputFile) -> None:
        self._blocks, self._archive, self._held = blocks, archive, memoryview(b"")
        self.size = 0
        self.end_of_content = 0
        """The offset past the last byte that is not zero."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._held:
            block = next(self._blocks, b"")
            if content := len(block.rstrip(b"\0")):
                self.end_of_content = self.size + content
            self._held, self.size = memoryview(block), self.size + len(block)
            check_size(self._archive, 0, self.size)
        data, self._held = self._held[: len(buffer)], self._held[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)


def _decode_name(name: bytes) -> str:
    """A name whose encoding the archive does not state: UTF-8 from macOS and Linux, or CP949 from Korean Windows."""
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name.decode("cp949", "replace")


def _tidy(name: str) -> str:
    """A name with `/` between its folders, none in front, and Hangul composed as it is typed."""
    parts = composed(name).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", "."))
