"""Tokenizing around the placeholders of `clean.mask`, so that each is one token."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core import Tokens
from ..core.arrays import bounds_of, to_numpy
from ..core.strings import from_utf8, utf8


def split_around(
    texts: pa.StringArray, placeholders: tuple[str, ...], split: Callable[[pa.StringArray], Tokens]
) -> Tokens:
    """Cut the texts at each placeholder, and `split` what lies between."""
    bounds, data = utf8(texts)
    pattern = "|".join(map(re.escape, placeholders)).encode()
    found = np.array([match.span() for match in re.finditer(pattern, data.data)] if placeholders else [], np.int64)
    if not len(found):
        return split(texts)
    edges = np.union1d(bounds, found)
    segments, rows = from_utf8(edges, data), np.searchsorted(edges, bounds)
    is_whole = to_numpy(pc.is_in(segments, pa.array(placeholders)))
    tokens = Tokens.interleave([split(segments.filter(~is_whole)), Tokens.whole(segments.filter(is_whole))], is_whole)
    if tokens.spans is not None:
        before = bounds_of(to_numpy(pc.utf8_length(segments)))
        starts = before[:-1] - np.repeat(before[rows[:-1]], np.diff(rows))
        tokens = replace(tokens, spans=tokens.spans + np.repeat(starts, tokens.lengths)[:, None])
    return replace(tokens, bounds=tokens.bounds[rows])
