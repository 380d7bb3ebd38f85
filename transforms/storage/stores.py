"""The object stores behind URLs: s3:// and gs:// through fsspec, and any other scheme through Beam."""

import errno
import io
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Protocol

from ..errors import UserError
from ..libraries import require_extra

_EXTRAS = {"s3://": ("aws", "s3fs"), "gs://": ("gcp", "gcsfs")}
_CLOUD_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_DELETED_AT_ONCE = 32
_S3_ATTEMPTS = 10


class FileInfo(NamedTuple):
    path: str
    size: int
    modified: float
    is_transcoded: bool = False
    """Whether the store holds it compressed and serves it unpacked, so that `size` and byte ranges do not apply."""


def check_installed(path: str) -> None:
    """Refuse a URL whose client is not installed."""
    for start, (extra, module) in _EXTRAS.items():
        if path.startswith(start):
            require_extra(start, extra, module)


class Store(Protocol):
    def size(self, url: str) -> int:
        """Raises FileNotFoundError unless the URL names an object."""

    def open(self, url: str) -> io.RawIOBase: ...
    def read(self, url: str, start: int = 0, stop: int | None = None) -> bytes: ...
    def upload(self, url: str, local_path: str) -> None: ...
    def delete(self, urls: list[str]) -> None: ...
    def find(self, prefix: str) -> list[FileInfo]:
        """The objects whose URL starts so."""


def connect(scheme: str, options: Mapping[str, Any]) -> Store:
    return FsspecStore(scheme, options) if scheme in _CLIENTS else BeamStore(scheme, options)


class FsspecStore:
    """Uses only those calls of fsspec that take a name literally. The others read `x[1]` as a glob."""

    def __init__(self, scheme: str, options: Mapping[str, Any]) -> None:
        check_installed(f"{scheme}://")
        self._scheme = scheme
        # Other processes write to the store all the time, so no listing may be remembered.
        self._system = _CLIENTS[scheme](options, use_listings_cache=False, skip_instance_cache=True)

    def size(self, url: str) -> int:
        return int(self._info(url)["size"])

    def open(self, url: str) -> io.RawIOBase:
        if not _is_transcoded(info := self._info(url)):
            return ObjectReader(self, url, int(info["size"]))
        with tempfile.TemporaryDirectory() as folder, _as_os_error(url):
            self._system.get_file(url, path := os.path.join(folder, "object"))
            copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            with open(path, "rb") as content:
                shutil.copyfileobj(content, copy)
        copy.seek(0)
        return copy

    def read(self, url: str, start: int = 0, stop: int | None = None) -> bytes:
        with _as_os_error(url):
            return bytes(self._system.cat_file(url, start=start or None, end=stop))

    def upload(self, url: str, local_path: str) -> None:
        with _as_os_error(url):
            self._system.put_file(local_path, url)

    def delete(self, urls: list[str]) -> None:
        """One request an object, since older MinIO refuses the batches of today's S3 clients."""
        with ThreadPoolExecutor(_DELETED_AT_ONCE) as pool:
            for start in range(0, len(urls), 100 * _DELETED_AT_ONCE):
                list(pool.map(self._delete, urls[start : start + 100 * _DELETED_AT_ONCE]))

    def find(self, prefix: str) -> list[FileInfo]:
        bucket, _, key = prefix.partition("://")[2].partition("/")
        folder, name = posixpath.split(key)
        found: dict[str, Any] = {}
        with suppress(FileNotFoundError), _as_os_error(prefix):  # no such bucket
            found = self._system.find(posixpath.join(bucket, folder), prefix=name, detail=True)
        files = (
            FileInfo(f"{self._scheme}://{path}", info["size"], modified.timestamp(), _is_transcoded(info))
            for path, info in found.items()
            if info["type"] == "file"
            for modified in [info.get("LastModified") or info["mtime"]]
        )
        return [file for file in files if file.path.startswith(prefix)]

    def _info(self, url: str) -> dict[str, Any]:
        with _as_os_error(url):
            info = self._system.info(url)
            if info["type"] != "file":
                raise FileNotFoundError
        return dict(info)

    def _delete(self, url: str) -> None:
        with suppress(FileNotFoundError), _as_os_error(url):
            self._system.rm_file(url)


def _is_transcoded(info: Mapping[str, Any]) -> bool:
    """Only Cloud Storage does this. It ignores a request's range then, and sends the whole content."""
    return info.get("contentEncoding") == "gzip"


class BeamStore:
    """Any other file system of Beam's, such as hdfs:// or azfs://."""

    def __init__(self, scheme: str, options: Mapping[str, Any]) -> None:
        from apache_beam.io.filesystems import FileSystems

        try:
            system = FileSystems.get_filesystem(f"{scheme}://")
        except ValueError:
            raise UserError(f"Beam has no file system for {scheme}://; use a path, s3:// or gs://") from None
        self._system = type(system)(dict(options)) if options else system

    def size(self, url: str) -> int:
        if not self._system.exists(url):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)
        return int(self._system.size(url))

    def open(self, url: str) -> io.RawIOBase:
        return ObjectReader(self, url, self.size(url))

    def read(self, url: str, start: int = 0, stop: int | None = None) -> bytes:
        stop = self.size(url) if stop is None else stop
        with self._system.open(url, compression_type="uncompressed") as stream:
            stream.seek(start)
            return bytes(stream.read(stop - start))

    def upload(self, url: str, local_path: str) -> None:
        with open(local_path, "rb") as content, self._system.create(url, compression_type="uncompressed") as stream:
            shutil.copyfileobj(content, stream)

    def delete(self, urls: list[str]) -> None:
        self._system.delete(urls)

    def find(self, prefix: str) -> list[FileInfo]:
        literal = re.split(r"[*?[]", prefix)[0]  # Beam's patterns have no escape
        return [
            FileInfo(file.path, file.size_in_bytes, file.last_updated_in_seconds)
            for file in self._system.match([f"{literal}**"])[0].metadata_list
            if file.path.startswith(prefix)
        ]


class ObjectReader(io.RawIOBase):
    """An object as a file. Each read is one request for just those bytes."""

    def __init__(self, store: Store, url: str, size: int) -> None:
        self._store, self._url, self._size, self._position = store, url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readall(self) -> bytes:
        return self.read(max(self._size - self._position, 0)) or b""

    def readinto(self, buffer: Any) -> int:
        stop = min(self._position + len(buffer), self._size)
        data = self._store.read(self._url, self._position, stop) if self._position < stop else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@contextmanager
def _as_os_error(url: str) -> Iterator[None]:
    """Turn a client's failure into an OSError. Its message is dropped, as it may quote the endpoint's password."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ or error
        answer = getattr(cause, "code", None) or (getattr(cause, "response", None) or {}).get("Error", {}).get("Code")
        if isinstance(error, FileNotFoundError):
            number, usual = errno.ENOENT, "no such object or bucket"
        elif isinstance(error, PermissionError) or answer == 401 or str(error).startswith("Forbidden"):
            number, usual = errno.EACCES, "the store refused access"
        else:
            number, usual = (
                errno.EIO,
                f"the store failed with {type(error).__name__}; check the endpoint and credentials",
            )
        raise OSError(number, f"the store answered {answer}" if answer else usual, url) from None


def _s3(options: Mapping[str, Any], **settings: Any) -> Any:
    from s3fs import S3FileSystem

    arguments = {}
    if own := {name: value for name, value in options.items() if name.startswith(("s3_", "aws_"))}:
        from apache_beam.io.aws.clients.client_options import get_client_kwargs
        from apache_beam.options.pipeline_options import S3Options

        arguments = get_client_kwargs(own, S3Options) | {"api_version": own.get("s3_api_version")}
    # Many S3-compatible servers know none of the checksums that the client would add unasked.
    config: dict[str, Any] = {"max_pool_connections": 32, "request_checksum_calculation": "when_required"}
    if "AWS_MAX_ATTEMPTS" not in os.environ:  # S3 answers 503 for a while whenever the load on a prefix rises
        config["retries"] = {"mode": "standard", "total_max_attempts": _S3_ATTEMPTS}
    given = {name: value for name, value in arguments.items() if value is not None}
    system = S3FileSystem(client_kwargs=given, config_kwargs=config, max_concurrency=1, **settings)
    try:
        system.connect()
    except ValueError:  # its message quotes the option
        raise UserError("an S3 option is malformed; an endpoint looks like https://host:9000") from None
    return system


def _gcs(options: Mapping[str, Any], **settings: Any) -> Any:
    from gcsfs.core import GCSFileSystem  # the package's default class also opens a gRPC channel to Google

    is_anonymous = os.environ.get("STORAGE_EMULATOR_HOST") or options.get("no_auth")
    return GCSFileSystem(token="anon" if is_anonymous else _impersonated(options), **settings)


def _impersonated(options: Mapping[str, Any]) -> Any:
    """The credentials of `impersonate_service_account`, which may be a chain; None for the default ones."""
    if not (accounts := options.get("impersonate_service_account")):
        return None
    import google.auth.impersonated_credentials

    *delegates, account = accounts.split(",")
    own, _ = google.auth.default([_CLOUD_SCOPE])
    return google.auth.impersonated_credentials.Credentials(own, account, [_CLOUD_SCOPE], delegates)


_CLIENTS: dict[str, Callable[..., Any]] = {"s3": _s3, "gs": _gcs}
