"""The object stores behind URLs."""

import errno
import io
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any, Protocol

from ..errors import UserError

_ONE_REQUEST_BYTES = 64 << 20
_KEYS_A_DELETE = 1000
_ERRNOS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT}


class Store(Protocol):
    def exists(self, url: str) -> bool: ...
    def open(self, url: str) -> IO[bytes]: ...
    def upload(self, url: str, content: IO[bytes]) -> None: ...
    def delete(self, urls: list[str]) -> None: ...
    def find(self, prefix: str) -> Iterator[tuple[str, int, float]]:
        """The URL, size and time of each object whose URL starts so."""


def connect(scheme: str, options: Mapping[str, Any]) -> Store:
    return S3Store(options) if scheme == "s3" else BeamStore(scheme, options)


class BeamStore:
    """Any file system of Beam's."""

    def __init__(self, scheme: str, options: Mapping[str, Any]) -> None:
        from apache_beam.io.filesystems import FileSystems

        try:
            system = FileSystems.get_filesystem(f"{scheme}://")
        except ValueError:
            raise UserError(f"Beam has no file system for {scheme}://; use a path, s3:// or gs://") from None
        self._system = type(system)(dict(options)) if options else system

    def exists(self, url: str) -> bool:
        return bool(self._system.exists(url))

    def open(self, url: str) -> IO[bytes]:
        stream: IO[bytes] = self._system.open(url, compression_type="uncompressed")
        return stream

    def upload(self, url: str, content: IO[bytes]) -> None:
        with self._system.create(url, compression_type="uncompressed") as stream:
            shutil.copyfileobj(content, stream)

    def delete(self, urls: list[str]) -> None:
        self._system.delete(urls)

    def find(self, prefix: str) -> Iterator[tuple[str, int, float]]:
        literal = re.split(r"[*?[]", prefix)[0]  # Beam's patterns have no escape
        for file in self._system.match([f"{literal}**"])[0].metadata_list:
            if file.path.startswith(prefix):
                yield file.path, file.size_in_bytes, file.last_updated_in_seconds


class S3Store:
    """Takes Beam's options, but not its file system: that makes a client for each call and cannot write empty files."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        try:
            import boto3
        except ImportError:
            raise UserError("s3:// needs the extra `aws`; in malmoi's folder, run: pip install '.[aws]'") from None
        try:
            if own := {name: value for name, value in options.items() if name.startswith(("s3_", "aws_"))}:
                from apache_beam.io.aws.clients.s3.boto3_client import Client

                self._client = Client(own).client
            else:
                self._client = boto3.session.Session().client("s3")
        except ValueError:  # its message quotes the option
            raise UserError("an S3 option is malformed; an endpoint looks like https://host:9000") from None

    def exists(self, url: str) -> bool:
        try:
            with _as_os_error(url):
                return bool(_address(url)["Key"] and self._client.head_object(**_address(url)))
        except FileNotFoundError:
            return False

    def open(self, url: str) -> IO[bytes]:
        return io.BufferedReader(_Download(self._client, url))

    def upload(self, url: str, content: IO[bytes]) -> None:
        size = content.seek(0, os.SEEK_END)
        content.seek(0)
        with _as_os_error(url):
            if size <= _ONE_REQUEST_BYTES:
                self._client.put_object(Body=content.read(), **_address(url))
            else:
                self._client.upload_fileobj(content, **_address(url))

    def delete(self, urls: list[str]) -> None:
        keys = ({"Key": _address(url)["Key"]} for url in urls)
        while some := list(islice(keys, _KEYS_A_DELETE)):
            with _as_os_error(urls[0]):
                answer = self._client.delete_objects(Bucket=_address(urls[0])["Bucket"], Delete={"Objects": some})
            if refused := answer.get("Errors"):
                raise OSError(errno.EIO, f"S3 did not delete it ({refused[0].get('Code')})", refused[0].get("Key"))

    def find(self, prefix: str) -> Iterator[tuple[str, int, float]]:
        bucket, key = _address(prefix).values()
        try:
            with _as_os_error(prefix):
                for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key):
                    for each in page.get("Contents", ()):
                        yield f"s3://{bucket}/{each['Key']}", each["Size"], each["LastModified"].timestamp()
        except FileNotFoundError:  # no such bucket
            return


class _Download(io.RawIOBase):
    """One request serves all reads up to the next seek."""

    def __init__(self, client: Any, url: str) -> None:
        self._client, self._url, self._position = client, url, 0
        self._body: Any = None
        with _as_os_error(url):
            self._size: int = client.head_object(**_address(url))["ContentLength"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position != self._position:
            self._hang_up()
            self._position = position
        return position

    def readall(self) -> bytes:
        return self._take(None)

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _take(self, size: int | None) -> bytes:
        if self._position >= self._size:
            return b""
        try:
            return self._receive(size)
        except OSError:  # a server may drop a connection that has been open for long
            self._hang_up()
            return self._receive(size)

    def _receive(self, size: int | None) -> bytes:
        with _as_os_error(self._url):
            if self._body is None:
                self._body = self._client.get_object(Range=f"bytes={self._position}-", **_address(self._url))["Body"]
            data: bytes = self._body.read(size)
        self._position += len(data)
        return data

    def _hang_up(self) -> None:
        if self._body is not None:
            self._body.close()
        self._body = None


def _address(url: str) -> dict[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


@contextmanager
def _as_os_error(url: str) -> Iterator[None]:
    """Only the kind of failure is kept, because boto's messages quote the endpoint with its password."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        number = _ERRNOS.get(error.response["ResponseMetadata"].get("HTTPStatusCode"), errno.EIO)
        raise OSError(number, f"S3 answered {error.response['Error'].get('Code')}", url) from None
    except BotoCoreError as error:
        cause = f"S3 failed with {type(error).__name__}; check the endpoint and the credentials"
        raise OSError(errno.EIO, cause, url) from None
