"""Replacing each character of a text by others, as array work. Syllables, jaso and BERT's normalizer use it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..core import Tokens
from ..core.arrays import Array, bounds_of, ordinals
from ..core.strings import code_points, distinct_code_points


@dataclass(frozen=True)
class Spelling:
    """Texts after `respell`, as ragged rows of characters. Each character is an index into `alphabet`.

    `sources`, if asked for, holds the position in the original text that each character came from.
    """

    bounds: Array
    indices: Array
    alphabet: list[str]
    sources: Array | None

    def tokens(self) -> Tokens:
        """Each character as a token."""
        spans = None if self.sources is None else self.sources[:, None] + np.arange(2, dtype=np.int32)
        return Tokens(self.bounds, self.indices, pa.array(self.alphabet, pa.string()), spans)


def respell(texts: pa.StringArray, spell: Callable[[str], str], offsets: bool) -> Spelling:
    """Replace each character by the string `spell(character)`, which is called once for each distinct character."""
    bounds, codes = code_points(texts)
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
    sources = np.repeat(ordinals(np.diff(bounds)).astype(np.int32), counts) if offsets else None
    return Spelling(bounds_of(counts)[bounds], padded.compress(padded >= 0), list(map(chr, letters.tolist())), sources)
