"""Whole-array work on Arrow strings: bytes, code points, hashes and dictionaries."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Array, bounds_of, mix, run_starts, to_numpy

_WORD_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_HASHED_WORDS = 8


def utf8(strings: pa.Array) -> tuple[Array, Array]:
    """A string or binary array -> its bounds, from 0, and its bytes."""
    _, offsets, data = strings.buffers()
    if not len(strings):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset).astype(np.int64)
    return bounds - bounds[0], np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]


def from_utf8(bounds: Array, data: Array | bytes, kind: pa.DataType | None = None) -> pa.Array:
    buffers = [None, pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind or pa.string(), len(bounds) - 1, buffers)


def code_points(strings: pa.StringArray) -> tuple[Array, Array]:
    """Strings -> their bounds in characters, and their code points."""
    text = str(utf8(strings)[1].data, "utf-8")
    return bounds_of(to_numpy(pc.utf8_length(strings))), np.frombuffer(text.encode("utf-32-le"), np.uint32)


def from_code_points(bounds: Array, codes: Array) -> pa.StringArray:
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
    """A uint64 of each token's length, first 64 bytes and last 8. Equal hashes do not prove equal tokens."""
    bounds, data = utf8(tokens)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    words: Array = np.ndarray(len(data) + 1, "<u8", padded.data, strides=(1,))
    starts, lengths = bounds[:-1], np.diff(bounds)
    hashes = mix((words[starts] & _WORD_MASKS[np.minimum(lengths, 8)]) + lengths.view(np.uint64) * 0x9E3779B97F4A7C15)
    longer = np.flatnonzero(lengths > 8)
    for step in range(1, _HASHED_WORDS + 1):
        last = lengths[longer] - 8
        place = np.minimum(8 * step, last) if step < _HASHED_WORDS else last
        hashes[longer] = mix(hashes[longer] ^ words[starts[longer] + place])
        longer = longer[place < last]
    return hashes


def dictionary_encode(tokens: pa.StringArray) -> tuple[Array, pa.StringArray]:
    """Tokens -> an index for each, and the distinct ones in no particular order.

    Sorting hashes is over twice as fast as Arrow's hash table, which outgrows the processor's cache.
    """
    low_bits = np.uint64((1 << len(tokens).bit_length()) - 1)
    keys = (hash_tokens(tokens) & ~low_bits) | np.arange(len(tokens), dtype=np.uint64)
    keys.sort()
    positions, is_first = (keys & low_bits).view(np.int64), run_starts(keys | low_bits)
    indices = np.empty(len(tokens), np.int32)
    indices[positions] = np.cumsum(is_first, dtype=np.int32) - 1
    distinct = tokens.take(positions[is_first])

    collided = pc.not_equal(distinct.take(indices), tokens)
    if collided.true_count:
        rest = tokens.filter(collided).dictionary_encode()
        indices[to_numpy(collided)] = to_numpy(rest.indices) + len(distinct)
        distinct = pa.concat_arrays([distinct, rest.dictionary])
    return indices, distinct
