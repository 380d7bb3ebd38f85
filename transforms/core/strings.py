"""Whole-array work on Arrow strings: bytes, code points, hashes and dictionaries."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Array, mix, run_starts, to_numpy, to_row_splits

_WORD_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_KEY_BYTES = 16
_KEY_MASKS = (np.tri(_KEY_BYTES + 1, _KEY_BYTES, -1, np.uint8) * 0xFF).view(np.uint64)
"""For each length, the two words that keep so many bytes of a key."""
_TOKENS_FOR_NUMPY = range(50_000, 2_000_000)
_SAMPLED_TOKENS = 2_000


def utf8(strings: pa.Array) -> tuple[Array, Array]:
    """View a string or binary array as its row splits in bytes, which start at 0, and its bytes."""
    _, offsets, data = strings.buffers()
    if not len(strings):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    row_splits = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset).astype(np.int64)
    return row_splits - row_splits[0], np.frombuffer(data or b"", np.uint8)[row_splits[0] : row_splits[-1]]


def from_utf8(row_splits: Array, data: Array | bytes | memoryview, kind: pa.DataType | None = None) -> pa.Array:
    """Build a string array, or an array of the type `kind`, from row splits and bytes. The inverse of `utf8`."""
    buffers = [None, pa.py_buffer(row_splits.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind or pa.string(), len(row_splits) - 1, buffers)


def code_points(strings: pa.StringArray) -> tuple[Array, Array]:
    """Decode strings into their row splits, counted in characters, and their code points."""
    text = str(utf8(strings)[1].data, "utf-8")
    return to_row_splits(to_numpy(pc.utf8_length(strings))), np.frombuffer(text.encode("utf-32-le"), np.uint32)


def from_code_points(row_splits: Array, codes: Array) -> pa.StringArray:
    """Build a string array from row splits and code points. The inverse of `code_points`."""
    data = str(codes.astype(np.uint32, copy=False).data, "utf-32-le").encode()
    sizes = 1 + (codes >= 0x80).view(np.uint8) + (codes >= 0x800) + (codes >= 0x10000)
    return from_utf8(to_row_splits(sizes)[row_splits], data)


def distinct_code_points(codes: Array) -> Array:
    seen = np.zeros(int(codes.max(initial=0)) + 1, bool)
    seen[codes] = True
    return np.flatnonzero(seen)


def rows_with(strings: pa.StringArray, sequences: Iterable[bytes]) -> Array:
    """The rows that hold any of a few rare sequences of bytes. One that spans two rows counts for the first."""
    row_splits, data = utf8(strings)
    return np.unique(np.searchsorted(row_splits, find_bytes(data, sequences), "right") - 1)


def find_bytes(data: Array, sequences: Iterable[bytes]) -> Array:
    """Where these sequences start. If they are few and rare, it is several times as fast as `find` or a pattern."""
    found = [np.empty(0, np.int64)]
    for sequence in sequences:
        is_start = data[: max(len(data) - len(sequence) + 1, 0)] == sequence[0]
        for distance, byte in enumerate(sequence[1:], 1) if is_start.any() else ():
            is_start &= data[distance:][: len(is_start)] == byte
        found.append(np.flatnonzero(is_start))
    return np.concatenate(found)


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
    row_splits, data = utf8(tokens)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    words: Array = np.ndarray(len(data) + 1, "<u8", padded.data, strides=(1,))
    lengths = np.diff(row_splits)
    width = np.minimum(lengths, 8)
    first, last = words[row_splits[:-1]] & _WORD_MASKS[width], words[row_splits[1:] - width] & _WORD_MASKS[width]
    return mix(mix(first) + last + lengths.view(np.uint64))


def dictionary_encode(strings: pa.StringArray, places: Array | None = None) -> tuple[Array, pa.StringArray]:
    """Return each token's index among the distinct tokens, and those distinct tokens, in the order first seen.

    If only some of the strings are tokens, `places` says which. That spares copying them out.
    """
    count = len(strings if places is None else places)
    if count not in _TOKENS_FOR_NUMPY or not _are_short_and_varied(strings, places):
        encoded = (strings if places is None else strings.take(places)).dictionary_encode()
        return to_numpy(encoded.indices), encoded.dictionary
    places = np.arange(count) if places is None else places
    firsts = _first_equals(strings, places)
    distinct = np.flatnonzero(firsts == np.arange(count, dtype=np.int32))
    indices = np.empty(count, np.int32)
    indices[distinct] = np.arange(len(distinct), dtype=np.int32)
    return indices.take(firsts), strings.take(places.take(distinct))


def _are_short_and_varied(strings: pa.StringArray, places: Array | None) -> bool:
    """Whether the tokens are like Korean words, on which Arrow's hash table outgrows the processor's cache."""
    sampled = np.linspace(0, len(strings if places is None else places) - 1, _SAMPLED_TOKENS, dtype=np.int64)
    sample = strings.take(sampled if places is None else places[sampled])
    is_short = to_numpy(pc.binary_length(sample)) < _KEY_BYTES
    return bool(is_short.mean() > 0.5 and len(pc.unique(sample)) > 0.6 * len(sample))


def _first_equals(strings: pa.StringArray, places: Array) -> Array:
    """For each token, the index among the tokens of the first one that equals it.

    Each slot of a hash table goes to the first token that falls into it. The few tokens that then find another in
    their slot, or are too long for a key, are left to Arrow.
    """
    row_splits, data = utf8(strings)
    starts = row_splits.take(places)
    lengths = np.minimum(row_splits[1:].take(places) - starts, _KEY_BYTES)
    padded = np.concatenate([data, np.zeros(_KEY_BYTES, np.uint8)])
    windows: Array = np.ndarray(len(data) + 1, f"V{_KEY_BYTES}", padded.data, strides=(1,))
    keys = windows[starts].view(np.uint64).reshape(-1, 2)
    keys &= _KEY_MASKS.take(lengths, axis=0)
    keys.view(np.uint8)[:, -1] = lengths  # or a token would equal itself followed by NUL

    bits = len(places).bit_length() + 1
    hashes = keys[:, 0] * 0x9E3779B97F4A7C15
    hashes ^= hashes >> 32
    hashes += keys[:, 1]
    hashes *= 0xBF58476D1CE4E5B9
    slots = (hashes >> (64 - bits)).view(np.int64)
    table = np.empty(1 << bits, np.int32)
    table[slots[::-1].copy()] = np.arange(len(places) - 1, -1, -1, dtype=np.int32)  # the last write stays
    firsts: Array = table.take(slots)

    keys ^= keys.take(firsts, axis=0)
    left = np.flatnonzero(((keys[:, 0] | keys[:, 1]) != 0) | (lengths == _KEY_BYTES))
    indices = to_numpy(strings.take(places.take(left)).dictionary_encode().indices)
    firsts[left] = left[run_starts(np.maximum.accumulate(indices))][indices]
    return firsts


class CharacterTable:
    """A property of characters that is slow to find, and so is remembered for each one that is met."""

    def __init__(self, classify: Callable[[str], int]) -> None:
        """`classify` gives a small number that is not negative."""
        self._classify, self._known = classify, np.full(0x110000, -1, np.int8)

    def look_up(self, codes: Array) -> Array:
        values: Array = self._known.take(codes)
        if (is_new := values < 0).any():
            new = np.unique(codes[is_new])
            self._known[new] = [self._classify(chr(code)) for code in new.tolist()]
            values = self._known.take(codes)
        return values


def byte_alphabet() -> list[str]:
    """The character that stands for each byte in a byte-level vocabulary."""
    others = iter(range(256, 512))
    return [chr(byte if chr(byte).isprintable() and byte != 32 else next(others)) for byte in range(256)]
