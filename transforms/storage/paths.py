"""Reading, writing, listing and deleting files: local ones directly, and URLs through their object store."""

import contextlib
import fnmatch
import glob
import io
import json
import os
import re
import shutil
import tempfile
import threading
import unicodedata
import uuid
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import IO, Any

import pyarrow as pa

from ..errors import UserError
from .stores import FileInfo, Store, connect

PARTIAL_SUFFIX = ".partial"
_READ_AHEAD = 8 << 20
_URL = re.compile(r"[a-zA-Z][-a-zA-Z0-9+.]+://")
_options: dict[str, Any] = {}
_thread = threading.local()
_connecting = threading.Lock()


def configure(options: Mapping[str, Any]) -> None:
    """Set the pipeline options (endpoint, credentials) with which URLs are opened.

    They hold for this thread, which may share a worker with another job's, and for threads that set none.
    """
    global _options
    _options = _thread.options = dict(options)


def is_remote(path: str) -> bool:
    return bool(_URL.match(path))


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def absolute(path: str, base: str = ".") -> str:
    path = os.path.expanduser(path.removeprefix("file://"))
    if is_remote(path):
        return path
    if is_remote(base) and not os.path.isabs(path):
        return join(base, path)
    return with_slashes(os.path.abspath(os.path.join(base, path)))


def with_slashes(path: str) -> str:
    """A local path with `/` between its folders, which is how all code here takes paths apart, on Windows too."""
    return path.replace(os.sep, "/")


def composed(name: str) -> str:
    """A name with its Hangul and accents as they are typed. A Mac may store them decomposed."""
    return unicodedata.normalize("NFC", name)


def exists(path: str) -> bool:
    """Whether `path` is a file."""
    if not is_remote(path):
        return os.path.isfile(path)
    try:
        return _store(path).size(path) >= 0
    except FileNotFoundError:
        return False


def open_read(path: str, in_order: bool = True) -> IO[bytes]:
    """Open a file. One that is not read `in_order`, as Parquet is not, gets no bytes fetched ahead."""
    if not is_remote(path):
        return open(path, "rb")
    return io.BufferedReader(_store(path).open(path), _READ_AHEAD if in_order else 1)


def read(path: str, start: int = 0, size: int = -1) -> bytes:
    if is_remote(path) and (start, size) == (0, -1):
        return _store(path).read(path)
    with open_read(path, in_order=size < 0) as stream:
        stream.seek(start)
        return stream.read(size)


def read_setting(key: str, path: str) -> str:
    """The text of the small file that a setting names."""
    if not exists(path):
        raise UserError(f"{key}: {path} is no file")
    try:
        return read(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{key}: {path} is not UTF-8; save it again as UTF-8") from None


def read_buffer(path: str) -> pa.Buffer:
    """The whole file; a local one is mapped, so only the parts that are used get read."""
    if is_remote(path):
        return pa.py_buffer(read(path))
    with pa.memory_map(path) as mapped:
        return mapped.read_buffer()


@contextlib.contextmanager
def create(path: str) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all."""
    try:
        with _create_object(path) if is_remote(path) else _create_local(path) as stream:
            yield stream
    except OSError as error:
        if error.errno and not error.filename:  # a full disk does not say which one it is
            error.filename = path
        raise


def write(path: str, data: bytes | pa.Buffer) -> None:
    with create(path) as stream:
        stream.write(data)


def link(path: str, new_path: str) -> None:
    """Give a file a second name, or copy it where that cannot be done."""
    if not is_remote(path):
        os.makedirs(os.path.dirname(new_path), exist_ok=True)
        partial = _partial_path(new_path)
        try:
            with contextlib.suppress(OSError):
                os.link(path, partial)
                return os.replace(partial, new_path)
        finally:
            delete(partial)
    with open_read(path) as content, create(new_path) as stream:
        return shutil.copyfileobj(content, stream)


def match(pattern: str) -> list[FileInfo]:
    """The files that a path or glob names, sorted."""
    if is_remote(pattern):
        name, start = composed(pattern), re.split(r"[*?[]", pattern)[0]
        folder, slash, rest = start.rpartition("/")
        # A store compares bytes, so it is asked for each normal form.
        forms = {unicodedata.normalize(form, start) for form in ("NFC", "NFD")}
        forms |= {start, folder + slash + unicodedata.normalize("NFD", rest)}
        files = sorted({file for prefix in forms for file in _find(prefix)})
        files = _without_folder_markers(files)
        named, regex = [file for file in files if composed(file.path) == name], glob_to_regex(name)
        exact = [file for file in named if file.path == pattern]
        return exact or named or [file for file in files if regex.fullmatch(composed(file.path))]
    return _describe([pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True))


def list_files(folder: str) -> list[FileInfo]:
    """Every file below `folder`, hidden ones too, sorted."""
    if is_remote(folder):
        return _find(join(folder, ""))
    return _describe([os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names])


def escape(path: str) -> str:
    """`path` as the literal part of a glob."""
    return glob.escape(path)


def delete(path: str) -> None:
    if is_remote(path):
        _store(path).delete([path])
    else:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def delete_folder(folder: str) -> None:
    if not is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
    elif paths := [file.path for file in list_files(folder)]:
        _store(folder).delete(paths)


def _describe(paths: list[str]) -> list[FileInfo]:
    files = []
    for path in sorted(map(with_slashes, filter(os.path.isfile, paths))):
        with contextlib.suppress(FileNotFoundError):  # another run may be tidying up
            status = os.stat(path)
            files.append(FileInfo(path, status.st_size, status.st_mtime))
    return files


def _partial_path(path: str) -> str:
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(folder, f".{name}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")


@contextlib.contextmanager
def _create_local(path: str) -> Iterator[IO[bytes]]:
    partial = _partial_path(path)
    os.makedirs(os.path.dirname(partial), exist_ok=True)
    try:
        with open(partial, "wb") as stream:
            yield stream
        os.replace(partial, path)
    finally:
        delete(partial)


@contextlib.contextmanager
def _create_object(path: str) -> Iterator[IO[bytes]]:
    # The clients publish an object even when its writer raises, so the upload starts only once the content is whole.
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "object"), "wb") as stream:
            yield stream
        _store(path).upload(path, stream.name)


def _find(prefix: str) -> list[FileInfo]:
    return sorted(file for file in _store(prefix).find(prefix) if not file.path.endswith("/"))


def _without_folder_markers(files: list[FileInfo]) -> list[FileInfo]:
    """Some tools put an empty object beside each folder, under its name."""
    empty = {file.path for file in files if not file.size}
    folders = {file.path[: slash.start()] for file in files if empty for slash in re.finditer("/", file.path)}
    return [file for file in files if file.size or file.path not in folders]


def glob_to_regex(pattern: str) -> re.Pattern[str]:
    """The rules of local globs: `*` stays within a folder and passes over hidden names, and `**` spans folders."""
    *folders, name = (
        "(?:[^./][^/]*/)*" if part == "**" else _part_to_regex(part)
        for part in re.sub(r"/\*\*$", "/**/*", pattern).split("/")
    )
    return re.compile("".join(folders) + name.removesuffix("/"))


def _part_to_regex(part: str) -> str:
    pieces = ["" if part.startswith(".") else r"(?!\.)"]
    for piece in re.findall(r"\[!?.[^]]*\]|.", part, re.DOTALL):
        one_character = fnmatch.translate(piece)[:-2]  # without its anchor
        pieces.append("[^/]*" if piece == "*" else f"(?!/){one_character}")
    return "".join(pieces) + "/"


def _store(url: str) -> Store:
    options = getattr(_thread, "options", _options)
    with _connecting:
        return _connect(url.partition("://")[0], json.dumps(options, sort_keys=True, default=str), os.getpid())


@lru_cache(maxsize=8)
def _connect(scheme: str, options: str, process: int) -> Store:
    """Connect to a store, once for each process, since connections do not survive a fork."""
    return connect(scheme, json.loads(options))
