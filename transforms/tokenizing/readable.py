"""Byte-level tokens as people can read them: `ĠëĲĺ` is ` 되`."""

import codecs
from collections.abc import Iterable
from functools import lru_cache

import pyarrow.compute as pc

from ..vocabulary import Vocabulary
from .subwords import byte_alphabet

_BYTES = {character: byte for byte, character in enumerate(byte_alphabet())}


def readable(tokens: Iterable[str], vocabulary: Vocabulary) -> list[str]:
    """A row's tokens for display. A character of several tokens stands at the last, and the others show a dot."""
    if not _is_byte_level(vocabulary):
        return list(tokens)
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    spelt = (bytes(map(_BYTES.__getitem__, each)) if _BYTES.keys() >= set(each) else each.encode() for each in tokens)
    return [decoder.decode(each) or "·" for each in spelt]


@lru_cache(maxsize=2)
def _is_byte_level(vocabulary: Vocabulary) -> bool:
    """Whether it has the space's letter, and all but a few added tokens are spelt in the bytes' letters."""
    tokens = vocabulary.tokens
    has_space = pc.equal(tokens, "Ġ").true_count
    return bool(has_space and pc.match_substring_regex(tokens, "^[!-Ń]+$").true_count > 0.99 * len(tokens))
