"""Looking up tokens' ids."""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Array, to_numpy
from .vocabulary import Vocabulary

_FEW = 500


def look_up(tokens: pa.StringArray, vocabulary: Vocabulary, with_special: bool = False) -> tuple[Array, Array]:
    """Return each token's id, and whether it is known. An unknown token gets the unknown id, or its bucket's.

    A token that spells a reserved one is unknown, unless they come `with_special` ones.
    """
    special_tokens = vocabulary.special_tokens
    ids = _find(tokens, vocabulary)
    is_bucket = (ids >= special_tokens.first_bucket) & (ids < special_tokens.first_bucket + special_tokens.buckets)
    reserved = [
        each
        for each in special_tokens.reserved
        if not with_special or special_tokens.separator_id != each == special_tokens.unknown_id
    ]
    is_reserved = np.zeros(len(vocabulary) + 1, bool)
    is_reserved[[*reserved, -1]] = True  # the last stands for no id
    is_known = ~(is_bucket | is_reserved[ids])
    ids = np.where(is_known, ids, special_tokens.unknown_id or 0).astype(np.int32)
    if special_tokens.buckets:
        unknown = tokens.filter(pa.array(~is_known)).cast(pa.binary()).to_pylist()
        ids[~is_known] = (
            special_tokens.first_bucket + np.fromiter(map(zlib.crc32, unknown), np.int64) % special_tokens.buckets
        )
    return ids, is_known


def _find(tokens: pa.StringArray, vocabulary: Vocabulary) -> Array:
    """Return each token's id, or -1.

    Arrow builds a hash table of one argument at every call, so it is given the smaller array where possible.
    """
    if len(tokens) <= _FEW:
        return np.array([vocabulary.ids.get(token, -1) for token in tokens.to_pylist()], np.int64)
    known = vocabulary.tokens
    if len(tokens) < len(known) and len(pc.unique(tokens)) == len(tokens):
        places = to_numpy(pc.index_in(known, tokens).fill_null(-1))
        ids = np.full(len(tokens) + 1, -1)
        ids[places] = np.arange(len(known))
        return ids[:-1]
    return to_numpy(pc.index_in(tokens, known).fill_null(-1))
