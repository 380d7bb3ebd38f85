"""Substituting a regular expression's matches in a batch's texts, and keeping the way back to the originals."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core import Batch
from ..core.arrays import Array, to_numpy
from ..core.columns import TOKEN_SEPARATOR
from ..core.strings import rewrite
from .alignment import Stretch, retrace

Replacement = str | Callable[[re.Match[str]], str]

_TEMPLATE_PIECE = re.compile(r"\\[0-7]{3}|\\0[0-7]?|\\g<(\w+)>|\\([1-9]\d?)|\\.|[^\\]+", re.DOTALL)


def substitute(
    batch: Batch,
    pattern: re.Pattern[str],
    replacement: Replacement,
    offsets: bool,
    candidates: Callable[[pa.StringArray], Array] | None = None,
) -> Batch:
    """`pattern.sub` on each text, or on each token where those were given.

    `candidates` may tell, more quickly, whether each text could match at all.
    """

    def change(text: str) -> str:
        if TOKEN_SEPARATOR in text:
            return TOKEN_SEPARATOR.join(map(change, text.split(TOKEN_SEPARATOR)))
        return pattern.sub(replacement, text)

    for field in batch.text_fields("text"):
        texts = batch[field.text]
        changed = rewrite(texts, np.flatnonzero(candidates(texts)) if candidates else np.arange(len(texts)), change)
        columns = {field.text: changed}
        if offsets and changed is not texts:
            rows = np.flatnonzero(to_numpy(pc.not_equal(texts, changed)))
            stretches = map(list, map(partial(_stretches, pattern, replacement), texts.take(rows).to_pylist()))
            columns[field.origins] = retrace(texts, batch.get(field.origins), rows, stretches)
        batch = batch.with_columns(columns)
    return batch


def _stretches(pattern: re.Pattern[str], replacement: Replacement, text: str) -> Iterator[Stretch]:
    """The stretches of the old text of which the new one is made."""
    done = base = 0
    for token in text.split(TOKEN_SEPARATOR):
        for match in pattern.finditer(token):
            yield done, base + match.start(), None
            yield from ((base + start, base + end, size) for start, end, size in _replacing(match, replacement))
            done = base + match.end()
        base += len(token) + 1
    yield done, len(text), None


def _replacing(match: re.Match[str], replacement: Replacement) -> Iterator[Stretch]:
    """A group's characters keep their places. New ones stand for what lies between the groups around them."""
    if not isinstance(replacement, str):
        yield *match.span(), len(replacement(match))
        return
    start, size = match.start(), 0
    for group, length in _template(replacement):
        if group is None:
            size += length
        elif match.start(group) >= 0:
            yield min(start, match.start(group)), match.start(group), size
            yield *match.span(group), None
            start, size = match.end(group), 0
    yield min(start, match.end()), match.end(), size


@cache
def _template(replacement: str) -> list[tuple[int | str | None, int]]:
    """Each piece of a replacement: the group that it copies, or else None and its number of characters."""
    pieces: list[tuple[int | str | None, int]] = []
    for piece in _TEMPLATE_PIECE.finditer(replacement):
        if group := piece[1] or piece[2]:
            pieces.append((int(group) if group.isdecimal() else group, 0))
        else:
            pieces.append((None, len(re.sub("", piece[0], ""))))
    return pieces
