"""Encoding texts with the tokenizers library in bounded memory. It takes over 100 bytes for each byte of text."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from ...core import Tokens
from ...core.arrays import to_row_splits
from ...errors import UserError

FEW_BYTES = 2_000
"""Up to this, the library is quicker than array work."""
MAX_UNCUT_BYTES = 4 << 20
_CHARACTERS_AT_ONCE = 1 << 18
_PASSAGE, _CONTEXT, _CUTS_TRIED = 1 << 16, 500, 8
# Only where the kind of character changes, since within a run the tokens may depend on where it began.
_PLACES_TO_CUT = [re.compile(pattern) for pattern in (r"(?<=\S)(?= \S)", r"(?<=\S) (?=\S)", r"(?<=\w)(?=\W)")]


class _Passage(NamedTuple):
    """A text, or a part of a long one."""

    row: int
    start: int
    text: str


def encode_texts(library: Tokenizer, pieces: pa.StringArray, texts: pa.StringArray, offsets: bool) -> Tokens:
    """Tokenize with the library. `pieces` are its tokens by id, and the dictionary of the result."""
    encode = library.encode_batch if offsets else library.encode_batch_fast
    lengths = np.zeros(len(texts), np.int64)
    ids, spans = [np.empty(0, np.int32)], [np.empty((0, 2), np.int32)]
    for group in _groups(library, texts, offsets):
        encodings = encode([passage.text for passage in group], add_special_tokens=False)
        sizes = list(map(len, encodings))
        np.add.at(lengths, [passage.row for passage in group], sizes)
        ids.append(np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int32))
        if offsets:
            found = np.fromiter(chain.from_iterable(chain(*(each.offsets for each in encodings))), np.int32)
            starts = np.repeat(np.array([passage.start for passage in group], np.int32), sizes)
            spans.append(found.reshape(-1, 2) + starts[:, None])
    return Tokens(to_row_splits(lengths), np.concatenate(ids), pieces, np.concatenate(spans) if offsets else None)


def _groups(library: Tokenizer, texts: pa.StringArray, offsets: bool) -> Iterator[list[_Passage]]:
    """The texts' passages in order, as many at a time as the library may get."""
    group, size = [], 0
    for row, text in enumerate(texts.to_pylist()):
        for start, passage in _passages(library, text, offsets) if len(text) > _CHARACTERS_AT_ONCE else [(0, text)]:
            group.append(_Passage(row, start, passage))
            size += len(passage) + 10  # an empty text takes memory too
            if size >= _CHARACTERS_AT_ONCE:
                yield group
                group, size = [], 0
    if group:
        yield group


def _passages(library: Tokenizer, text: str, offsets: bool) -> Iterator[tuple[int, str]]:
    """Cut a long text at places where that changes no token. Gives each passage with its start."""
    start = 0
    for place in range(_PASSAGE, len(text) + _PASSAGE, _PASSAGE):
        cut = _find_cut(library, text, place, offsets) if place + _PASSAGE < len(text) else None
        end = len(text) if place >= len(text) else cut[0] if cut else place
        if len(text[start:end].encode()) > MAX_UNCUT_BYTES:
            raise UserError(
                f"the record that starts with {text[:30]!r} has over {MAX_UNCUT_BYTES >> 20} MiB of text in which "
                "the tokenizer allows no cut, and that is the limit; cut the record up"
            )
        if cut:
            yield start, text[start:end]
            start = cut[1]
    yield start, text[start:]


def _find_cut(library: Tokenizer, text: str, place: int, offsets: bool) -> tuple[int, int] | None:
    """Where, soon after `place`, one passage may end and the next start. It is tried out on the text around it."""

    def tokens(start: int, end: int) -> list[object]:
        encoding = library.encode(text[start:end], add_special_tokens=False)
        spans = [(start + first, start + last) for first, last in encoding.offsets]
        return list(zip(encoding.ids, spans, strict=True)) if offsets else list(encoding.ids)

    for pattern in _PLACES_TO_CUT:
        for match in islice(pattern.finditer(text, place, place + _PASSAGE // 2), _CUTS_TRIED):
            left, right = match.start() - _CONTEXT, match.end() + _CONTEXT
            if tokens(left, match.start()) + tokens(match.end(), right) == tokens(left, right):
                return match.span()
    return None
