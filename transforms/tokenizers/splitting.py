"""Cutting texts at white space, at a separator or into characters, as array work."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..core import Tokens
from ..core.arrays import Array, ordinals, rows_of, to_row_splits
from ..core.strings import code_points, dictionary_encode_slices, distinct_code_points, find_where, from_utf8, utf8

_ASCII_SPACES = np.array([chr(code).isspace() for code in range(33)])
# Every other white space character is one of these lead bytes, and up to two bytes more.
_WIDE_SPACES = [chr(code).encode() for code in range(0x80, 0x3001) if chr(code).isspace()]
_WIDE_TRIPLES = [int.from_bytes(space) for space in _WIDE_SPACES if len(space) == 3]
_WIDE_PAIRS = [int.from_bytes(space) for space in _WIDE_SPACES if len(space) == 2]


def split_words(texts: pa.StringArray, offsets: bool) -> Tokens:
    """Split each text at white space, as `str.split` does."""
    row_splits, data = utf8(texts)
    return _split(row_splits, data, _white_space(data), offsets)


def split_at(texts: pa.StringArray, separator: str, offsets: bool = False) -> Tokens:
    """Split each text at an ASCII separator, and leave out empty tokens."""
    row_splits, data = utf8(texts)
    return _split(row_splits, data, data == ord(separator), offsets)


def split_before(texts: pa.StringArray, cuts: Array, offsets: bool) -> Tokens:
    """Cut each text before these bytes of all the texts, and lose none."""
    row_splits, data = utf8(texts)
    is_edge = np.zeros(len(data) + 1, bool)
    is_edge[cuts] = is_edge[row_splits] = True
    edges = np.flatnonzero(is_edge)
    token_row_splits = np.searchsorted(edges, row_splits)
    spans = _spans(row_splits, data, token_row_splits, edges[:-1], edges[1:]) if offsets else None
    return Tokens.of_strings(token_row_splits, from_utf8(edges, data), spans)


def _white_space(data: Array) -> Array:
    """Mark each byte of UTF-8 text that belongs to a white space character."""
    is_space: Array = data == 32
    rare = find_where(data, lambda byte: (byte < 32) | (byte == 0xC2) | (byte - 0xE1 < 3))
    controls, leads = rare[data[rare] < 32], rare[data[rare] > 32]
    is_space[controls] = _ASCII_SPACES[data[controls]]
    if not len(leads):
        return is_space
    pairs = data[leads].astype(np.int32) << 8 | data[leads + 1]
    triples = pairs << 8 | data.take(leads + 2, mode="clip")
    for starts, size in ((leads[np.isin(pairs, _WIDE_PAIRS)], 2), (leads[np.isin(triples, _WIDE_TRIPLES)], 3)):
        is_space[starts[:, None] + np.arange(size)] = True
    return is_space


def _split(row_splits: Array, data: Array, is_gap: Array, offsets: bool) -> Tokens:
    """Make a token of each run of bytes between gaps. `is_gap` is a mask over `data`."""
    # An edge is where text meets a gap or the end of a row. What lies between two edges is a token or a gap.
    is_edge = np.empty(len(data) + 1, bool)
    np.not_equal(is_gap[1:], is_gap[:-1], out=is_edge[1:-1])
    is_edge[row_splits] = True
    edges = np.flatnonzero(is_edge)
    runs = np.flatnonzero(~is_gap.take(edges[:-1]))
    starts, stops = edges.take(runs), edges[1:].take(runs)
    token_row_splits = np.searchsorted(starts, row_splits)
    spans = _spans(row_splits, data, token_row_splits, starts, stops) if offsets else None
    return Tokens(token_row_splits, *dictionary_encode_slices(data, starts, stops), spans)


def _spans(row_splits: Array, data: Array, token_row_splits: Array, starts: Array, ends: Array) -> Array:
    """Turn the tokens' bytes among all the texts into their characters within each."""
    before = to_row_splits(data & 0xC0 != 0x80)  # characters before each byte
    row_starts = before[row_splits[:-1]][rows_of(np.diff(token_row_splits))]
    return np.stack([before[starts] - row_starts, before[ends] - row_starts], axis=1).astype(np.int32)


@dataclass(frozen=True)
class Spelling:
    """Texts after `respell`, as ragged rows of characters. Each character is an index into `alphabet`.

    `sources`, if asked for, holds the position in the original text that each character came from.
    """

    row_splits: Array
    indices: Array
    alphabet: list[str]
    sources: Array | None

    def tokens(self) -> Tokens:
        """Each character as a token."""
        spans = None if self.sources is None else self.sources[:, None] + np.arange(2, dtype=np.int32)
        return Tokens(self.row_splits, self.indices, pa.array(self.alphabet, pa.string()), spans)


def respell(texts: pa.StringArray, spell: Callable[[str], str], offsets: bool) -> Spelling:
    """Replace each character by the string `spell(character)`, which is called once for each distinct character."""
    row_splits, codes = code_points(texts)
    codes = codes.astype(np.intp)  # once, and not at each use as an index
    distinct = distinct_code_points(codes)
    spelt = list(map(spell, map(chr, distinct.tolist())))
    letters, indices = np.unique(np.frombuffer("".join(spelt).encode("utf-32-le"), np.uint32), return_inverse=True)
    sizes = np.zeros(int(distinct.max(initial=0)) + 1, np.int8)
    sizes[distinct] = list(map(len, spelt))

    # A row of the table for each character, filled up with -1, so that spelling a text is one take and one filter.
    width = 1 << int(sizes.max(initial=1) - 1).bit_length()
    table = np.full((len(sizes), width), -1, np.int16 if len(letters) < 2**15 else np.int32)
    table[np.repeat(distinct, sizes[distinct]), ordinals(sizes[distinct])] = indices
    padded = table.take(codes, axis=0).ravel()
    counts = sizes.take(codes)
    sources = np.repeat(ordinals(np.diff(row_splits)).astype(np.int32), counts) if offsets else None
    return Spelling(
        to_row_splits(counts)[row_splits], padded.compress(padded >= 0), list(map(chr, letters.tolist())), sources
    )
