"""The one place that opens paths: local ones directly, URLs through Beam's file systems."""

import contextlib
import glob
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

import pyarrow as pa

from .errors import UserError

PARTIAL_SUFFIX = ".partial"
_URL = re.compile(r"[a-zA-Z][-a-zA-Z0-9+.]+://")
_options: dict[str, Any] = {}


class FileInfo(NamedTuple):
    path: str
    size: int
    modified: float


def configure(options: Mapping[str, Any]) -> None:
    """Set the pipeline options (endpoint, credentials) with which this process opens URLs."""
    global _options
    _options = dict(options)


def is_remote(path: str) -> bool:
    return bool(_URL.match(path))


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def absolute(path: str, base: str = ".") -> str:
    path = os.path.expanduser(path.removeprefix("file://"))
    if is_remote(path):
        return path
    return (
        join(base, path) if is_remote(base) and not os.path.isabs(path) else os.path.abspath(os.path.join(base, path))
    )


def exists(path: str) -> bool:
    """Whether `path` is a file."""
    return bool(_file_system(path).exists(path)) if is_remote(path) else os.path.isfile(path)


def open_read(path: str) -> IO[bytes]:
    if not is_remote(path):
        return open(path, "rb")
    stream: IO[bytes] = _file_system(path).open(path, compression_type="uncompressed")
    return stream


def read(path: str, start: int = 0, size: int = -1) -> bytes:
    with open_read(path) as stream:
        stream.seek(start)
        return stream.read(size)


def read_buffer(path: str) -> pa.Buffer:
    """The whole file; a local one is mapped, so only the parts that are used get read."""
    if is_remote(path):
        return pa.py_buffer(read(path))
    with pa.memory_map(path) as mapped:
        return mapped.read_buffer()


@contextlib.contextmanager
def create(path: str) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all."""
    with _create_object(path) if is_remote(path) else _create_local(path) as stream:
        yield stream


def write(path: str, data: bytes | pa.Buffer) -> None:
    with create(path) as stream:
        stream.write(data)


def match(pattern: str) -> list[FileInfo]:
    """The files that a path or glob names, sorted."""
    if is_remote(pattern):
        found = _file_system(pattern).match([pattern])[0].metadata_list
        files = [FileInfo(f.path, f.size_in_bytes, f.last_updated_in_seconds) for f in found]
        return sorted(file for file in files if not file.path.endswith("/"))
    return _describe([pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True))


def list_files(folder: str) -> list[FileInfo]:
    """Every file below `folder`, hidden ones too, sorted."""
    if is_remote(folder):
        return match(join(folder, "**"))
    return _describe([os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names])


def escape(path: str) -> str:
    """`path` as the literal part of a glob."""
    return path if is_remote(path) else glob.escape(path)


def delete(path: str) -> None:
    if is_remote(path):
        _file_system(path).delete([path])
    else:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def delete_folder(folder: str) -> None:
    if not is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
    elif paths := [file.path for file in list_files(folder)]:
        _file_system(folder).delete(paths)


def _describe(paths: list[str]) -> list[FileInfo]:
    files = []
    for path in sorted(filter(os.path.isfile, paths)):
        with contextlib.suppress(FileNotFoundError):  # another run may be tidying up
            status = os.stat(path)
            files.append(FileInfo(path, status.st_size, status.st_mtime))
    return files


@contextlib.contextmanager
def _create_local(path: str) -> Iterator[IO[bytes]]:
    folder, name = os.path.split(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    partial = os.path.join(folder, f".{name}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with open(partial, "wb") as stream:
            yield stream
        os.replace(partial, path)
    finally:
        delete(partial)


@contextlib.contextmanager
def _create_object(path: str) -> Iterator[IO[bytes]]:
    # Beam publishes an object even when its writer raises, so the upload starts only once the content is whole.
    with tempfile.TemporaryFile() as stream:
        yield stream
        stream.seek(0)
        with _file_system(path).create(path, compression_type="uncompressed") as upload:
            shutil.copyfileobj(stream, upload)


def _file_system(url: str) -> Any:
    from apache_beam.io.filesystems import FileSystems

    if _options:
        FileSystems.set_options(_options)
    try:
        return FileSystems.get_filesystem(url)
    except ValueError:
        raise UserError(f"{url}: Beam has no file system for this kind of URL; use a path, s3:// or gs://") from None
