"""Decompressing a file to its very end.

Arrow's readers refuse padding and long windows, and Python's for bzip2 and xz stop silently at a damaged later stream.
"""

import bz2
import gzip
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ...errors import UserError
from .input_file import InputFile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 1 << 20
_LONGEST_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # as `zstd --long=31` writes
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "bz2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    "zstd": partial(zstd.ZstdDecompressor, options=_LONGEST_WINDOW),
}


def decompress(file: InputFile, stored: Any) -> Iterator[bytes]:
    """The content of a file, in blocks, given its stored bytes as a stream."""
    if not file.compression:
        yield from _blocks(stored)
        return
    try:
        if not file.size:
            raise EOFError("it has no bytes")
        if file.compression == "gzip":
            yield from _blocks(gzip.GzipFile(fileobj=stored, mode="rb"))
        else:
            yield from _all_streams(_blocks(stored), _DECOMPRESSORS[file.compression])
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
        if getattr(error, "errno", None):  # the disk or the store failed
            raise
        raise UserError(
            f"{file.path} is cut off, damaged or not {file.compression} data ({error}); fetch or compress it again"
        ) from None


def _blocks(stream: Any) -> Iterator[bytes]:
    return iter(lambda: stream.read(BLOCK_BYTES), b"")


def _all_streams(blocks: Iterator[bytes], new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Decompress one stream after another. Only zeros may stand between them, and behind the last."""
    decompressor = new_decompressor()
    for data in blocks:
        while data:
            if decompressor.eof:
                if not (data := data.lstrip(b"\0")):
                    break
                decompressor = new_decompressor()
            while not decompressor.eof and (data or not decompressor.needs_input):
                if content := decompressor.decompress(data, BLOCK_BYTES):
                    yield content
                data = b""
            data = decompressor.unused_data
    if not decompressor.eof:
        raise EOFError("it ends inside a stream")
