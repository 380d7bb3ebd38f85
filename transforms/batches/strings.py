"""Whole-array work on Arrow strings: bytes, code points, hashes and dictionaries."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Array, bounds_of, mix, to_numpy

_WORD_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def utf8(strings: pa.Array) -> tuple[Array, Array]:
    """View a string or binary array as its byte bounds, which start at 0, and its bytes."""
    _, offsets, data = strings.buffers()
    if not len(strings):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset).astype(np.int64)
    return bounds - bounds[0], np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]


def from_utf8(bounds: Array, data: Array | bytes, kind: pa.DataType | None = None) -> pa.Array:
    """Build a string array, or an array of the type `kind`, from byte bounds and bytes. The inverse of `utf8`."""
    buffers = [None, pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind or pa.string(), len(bounds) - 1, buffers)


def code_points(strings: pa.StringArray) -> tuple[Array, Array]:
    """Decode strings into their bounds, counted in characters, and their code points."""
    text = str(utf8(strings)[1].data, "utf-8")
    return bounds_of(to_numpy(pc.utf8_length(strings))), np.frombuffer(text.encode("utf-32-le"), np.uint32)


def from_code_points(bounds: Array, codes: Array) -> pa.StringArray:
    """Build a string array from character bounds and code points. The inverse of `code_points`."""
    data = str(codes.astype(np.uint32, copy=False).data, "utf-32-le").encode()
    sizes = 1 + (codes >= 0x80).view(np.uint8) + (codes >= 0x800) + (codes >= 0x10000)
    return from_utf8(bounds_of(sizes)[bounds], data)


def distinct_code_points(codes: Array) -> Array:
    seen = np.zeros(int(codes.max(initial=0)) + 1, bool)
    seen[codes] = True
    return np.flatnonzero(seen)


def rewrite(strings: pa.StringArray, rows: Array, change: Callable[[str], str]) -> pa.StringArray:
    """Apply a Python function to the given rows alone. `rows` are sorted."""
    before = strings.take(rows).to_pylist()
    after = [change(text) for text in before]
    if after == before:
        return strings
    chosen = np.zeros(len(strings), bool)
    chosen[rows] = True
    return pc.replace_with_mask(strings, pa.array(chosen), pa.array(after, pa.string()))


def hash_tokens(tokens: pa.StringArray) -> Array:
    """Hash each token's length, first 8 bytes and last 8 bytes into a uint64.

    Tokens can collide, so the hash serves to spread them evenly, never to tell them apart.
    """
    bounds, data = utf8(tokens)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    words: Array = np.ndarray(len(data) + 1, "<u8", padded.data, strides=(1,))
    lengths = np.diff(bounds)
    width = np.minimum(lengths, 8)
    first, last = words[bounds[:-1]] & _WORD_MASKS[width], words[bounds[1:] - width] & _WORD_MASKS[width]
    return mix(mix(first) + last + lengths.view(np.uint64))


def dictionary_encode(tokens: pa.StringArray) -> tuple[Array, pa.StringArray]:
    """Return each token's index among the distinct tokens, and those distinct tokens."""
    encoded = tokens.dictionary_encode()
    return to_numpy(encoded.indices), encoded.dictionary
