"""Whole-array work on Arrow strings: bytes, code points, hashes and dictionaries."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Array, gather, mix, run_starts, to_numpy, to_row_splits

_WORD_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_KEY_BYTES = 16
_KEY_PADDING = np.array(
    [[0] * size + [0xFF] * (_KEY_BYTES - size) for size in range(_KEY_BYTES + 1)] + [[0xFF] + [0] * (_KEY_BYTES - 1)],
    np.uint8,
).view(np.uint64)
"""For each length, where a key has 0xFF, a byte that UTF-8 never has: behind the token, or first if it is too long."""
_TOKENS_FOR_NUMPY = range(50_000, 2_000_000)
_SAMPLED_TOKENS = 2_000
_BYTES_A_BLOCK = 1 << 20


def utf8(strings: pa.Array) -> tuple[Array, Array]:
    """View a string or binary array as its row splits in bytes, which start at 0, and its bytes."""
    _, offsets, data = strings.buffers()
    if not len(strings):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    row_splits = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset).astype(np.int64)
    return row_splits - row_splits[0], np.frombuffer(data or b"", np.uint8)[row_splits[0] : row_splits[-1]]


def from_utf8(row_splits: Array, data: Array | bytes | memoryview, kind: pa.DataType | None = None) -> pa.Array:
    """Build a string array, or an array of the type `kind`, from row splits and bytes. The inverse of `utf8`."""
    buffers = [None, pa.py_buffer(row_splits.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind or pa.string(), len(row_splits) - 1, buffers)


def slices(data: Array | bytes, starts: Array, stops: Array) -> pa.StringArray:
    """Take these ranges of UTF-8, which are in order, as strings."""
    # The ranges alternate with the gaps between them, so that one `take` drops those.
    edges = np.empty(2 * len(starts) + 1, np.int32)
    edges[0], edges[1::2], edges[2::2] = 0, starts, stops
    return pc.take(from_utf8(edges, data), np.arange(1, len(edges), 2), boundscheck=False)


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
    sought = list(sequences)

    def starts_any(*shifted: Array) -> Array:
        found = np.zeros(len(shifted[0]), bool)
        for sequence in sought:
            is_start = shifted[0] == sequence[0]
            for following, byte in zip(shifted[1:], sequence[1:], strict=False) if is_start.any() else ():
                is_start &= following == byte
            found |= is_start
        return found

    return find_where(data, starts_any, max(map(len, sought), default=1))


def find_where(data: Array, test: Callable[..., Array], width: int = 1) -> Array:
    """The positions of the bytes that pass a test, which gets a block at a time so that its passes stay in the cache.

    It is given `width` arrays: the bytes, the bytes that follow them, and so on. Past the end those are 0xFF.
    """
    found = [np.empty(0, np.int64)]
    for start in range(0, len(data), _BYTES_A_BLOCK):
        size = min(len(data) - start, _BYTES_A_BLOCK)
        block = data[start : start + size + width - 1]
        if missing := size + width - 1 - len(block):
            block = np.append(block, np.full(missing, 0xFF, np.uint8))
        found.append(start + np.flatnonzero(test(*(block[shift : shift + size] for shift in range(width)))))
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


def dictionary_encode(strings: pa.StringArray) -> tuple[Array, pa.StringArray]:
    """Return each token's index among the distinct tokens, and those distinct tokens, in the order first seen."""
    if len(strings) not in _TOKENS_FOR_NUMPY:
        return _encode_with_arrow(strings)
    row_splits, data = utf8(strings)
    return _encode_with_numpy(data, row_splits[:-1], row_splits[1:]) or _encode_with_arrow(strings)


def dictionary_encode_slices(data: Array, starts: Array, stops: Array) -> tuple[Array, pa.StringArray]:
    """`dictionary_encode` of these `slices`, which mostly spares copying them out."""
    return _encode_with_numpy(data, starts, stops) or _encode_with_arrow(slices(data, starts, stops))


def _encode_with_arrow(strings: pa.StringArray) -> tuple[Array, pa.StringArray]:
    encoded = strings.dictionary_encode()
    return to_numpy(encoded.indices), encoded.dictionary


def _encode_with_numpy(data: Array, starts: Array, stops: Array) -> tuple[Array, pa.StringArray] | None:
    """None unless the tokens are short and varied, like Korean words. On those Arrow's hash table is slow."""
    if len(starts) not in _TOKENS_FOR_NUMPY:
        return None
    step = len(starts) // _SAMPLED_TOKENS
    sample = slices(data, starts[::step], stops[::step])
    if np.median(to_numpy(pc.binary_length(sample))) > _KEY_BYTES or len(pc.unique(sample)) < 0.6 * len(sample):
        return None
    firsts = _first_equals(data, starts, stops)
    distinct = np.flatnonzero(firsts == np.arange(len(firsts), dtype=np.int32))
    indices = np.empty(len(firsts), np.int32)
    indices[distinct] = np.arange(len(distinct), dtype=np.int32)
    return gather(indices, firsts), slices(data, starts.take(distinct), stops.take(distinct))


def _first_equals(data: Array, starts: Array, stops: Array) -> Array:
    """For each token, the index of the first one that equals it.

    Each slot of a hash table goes to the first token that falls into it. The few tokens that then find another in
    their slot, or are too long for a key, are left to Arrow.
    """
    lengths = stops - starts
    padded = np.concatenate([data, np.zeros(_KEY_BYTES, np.uint8)])
    windows: Array = np.ndarray(len(data) + 1, f"V{_KEY_BYTES}", padded.data, strides=(1,))
    keys = windows[starts].view(np.uint64).reshape(-1, 2)
    keys |= _KEY_PADDING.take(lengths, axis=0, mode="clip")

    bits = len(starts).bit_length() + 1
    hashes = keys[:, 0] * 0x9E3779B97F4A7C15
    hashes ^= hashes >> 32
    hashes += keys[:, 1]
    hashes *= 0xBF58476D1CE4E5B9
    hashes >>= 64 - bits
    slots, table = hashes.view(np.int64), np.empty(1 << bits, np.int32)
    table.put(slots[::-1], np.arange(len(starts) - 1, -1, -1, dtype=np.int32))  # the last write stays
    firsts: Array = table.take(slots)

    differs = keys != keys.take(firsts, axis=0)
    left = np.flatnonzero((differs.view(np.uint16).ravel() != 0) | (lengths > _KEY_BYTES))
    indices = _encode_with_arrow(slices(data, starts.take(left), stops.take(left)))[0]
    firsts[left] = left.compress(run_starts(np.maximum.accumulate(indices))).take(indices)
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
