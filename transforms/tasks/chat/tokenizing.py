"""Tokenizing rendered conversations, so that only the template's own special tokens get their ids."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core import Tokens
from ...core.arrays import Array, ordinals, rows_of, to_numpy, to_row_splits
from ...core.strings import dictionary_encode, find_bytes, from_utf8, slices, utf8
from ...tokenizers.kinds.pretrained.tokenizer import LoadedTokenizer
from .rendering import END, LEARNED, SPECIAL, Pieces

_BYTES_AT_ONCE = 1 << 21


def tokenize_pieces(rendered: Iterable[Pieces], tokenizer: LoadedTokenizer) -> tuple[Tokens, Array]:
    """Each conversation's tokens, and for each token whether it touches a piece that is learned."""
    parts, flags = zip(*(_tokenize_group(group, tokenizer) for group in _groups(rendered)), strict=True)
    choices = rows_of(np.array([len(part.lengths) for part in parts]))
    return Tokens.interleave(parts, choices), np.concatenate(flags)


def _groups(rendered: Iterable[Pieces]) -> Iterator[list[Pieces]]:
    """A few conversations at a time, since a template's own text can be many times the input's. At least one group."""
    group, size = [], 0
    for data, flags in rendered:
        group.append((data, flags))
        if (size := size + len(data)) >= _BYTES_AT_ONCE:
            yield group
            group, size = [], 0
    yield group


def _tokenize_group(rendered: Sequence[Pieces], tokenizer: LoadedTokenizer) -> tuple[Tokens, Array]:
    """A segment is a special token, or all the text between two. The tokenizer gets each such text whole."""
    joined = b"".join([data for data, _ in rendered])
    ends = find_bytes(np.frombuffer(joined, np.uint8), [END])
    pieces = slices(joined, np.append(0, ends + 1)[:-1], ends)
    flags = np.frombuffer(b"".join(flags for _, flags in rendered), np.uint8)
    counts = np.array([len(flags) for _, flags in rendered], np.int64)
    is_special, starts_row = flags & SPECIAL > 0, ordinals(counts) == 0
    firsts = np.flatnonzero(is_special | np.roll(is_special, 1) | starts_row)
    edges, data = utf8(pieces)
    segments = from_utf8(np.append(edges[firsts], edges[-1]), data)
    segments, skipped = _strip_beside_specials(segments, is_special[firsts], starts_row[firsts], tokenizer)
    tokens = _tokenize_segments(segments, is_special[firsts], starts_row[firsts], tokenizer)

    assert tokens.spans is not None
    sizes = to_numpy(pc.utf8_length(pieces))
    learned_before = to_row_splits(np.repeat(flags & LEARNED > 0, sizes))
    shifts = np.repeat(to_row_splits(sizes)[firsts] + skipped, tokens.lengths)
    starts, ends = shifts + tokens.spans[:, 0], shifts + tokens.spans[:, 1]
    starts -= (starts == ends) & (tokens.spans[:, 0] > 0)  # a tokenizer may trim a space's span to nothing
    row_splits = tokens.row_splits[np.searchsorted(firsts, to_row_splits(counts))]
    return replace(tokens, row_splits=row_splits, spans=None), learned_before[ends] > learned_before[starts]


def _strip_beside_specials(
    segments: pa.StringArray, is_special: Array, starts_row: Array, tokenizer: LoadedTokenizer
) -> tuple[pa.StringArray, Array]:
    """Some special tokens swallow the white space beside them. Also gives how much each segment lost at its start."""

    def has(flag: str) -> Array:
        names = pa.array([name for name, token in tokenizer.specials.items() if getattr(token, flag)], pa.string())
        return np.asarray(is_special & to_numpy(pc.is_in(segments, names)))

    stripped = pc.if_else(np.roll(has("rstrip"), 1) & ~starts_row, pc.utf8_ltrim_whitespace(segments), segments)
    skipped = to_numpy(pc.utf8_length(segments)) - to_numpy(pc.utf8_length(stripped))
    return pc.if_else(np.roll(has("lstrip") & ~starts_row, -1), pc.utf8_rtrim_whitespace(stripped), stripped), skipped


def _tokenize_segments(
    segments: pa.StringArray, is_special: Array, starts_row: Array, tokenizer: LoadedTokenizer
) -> Tokens:
    """Each distinct segment is worked on once, as most are the template's."""
    choices = np.where(is_special, 0, np.where(starts_row, 1, 2))
    parts = []
    for choice, split in enumerate((None, tokenizer.split, tokenizer.behind_special.split)):
        indices, distinct = dictionary_encode(segments.filter(choices == choice))
        parts.append((split(distinct, True) if split else Tokens.whole(distinct)).take(indices))
    return Tokens.interleave(parts, choices)
