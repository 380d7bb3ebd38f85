"""Byte-level tokens as people can read them: `ĠëĲĺ` is ` 되`."""

import codecs
from collections.abc import Iterable

import pyarrow.compute as pc

from ..vocabulary import Vocabulary
from .subwords import byte_alphabet

_BYTES = {character: byte for byte, character in enumerate(byte_alphabet())}


def readable(tokens: Iterable[str], vocabulary: Vocabulary) -> list[str]:
    """A row's tokens for display. A character of several tokens stands at the last, and the others show a dot."""
    starts_word = pc.starts_with(vocabulary.tokens, "Ġ").true_count
    if vocabulary.scheme.model != "bpe" and starts_word < 0.1 * len(vocabulary):
        return list(tokens)
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    spelt = (bytes(map(_BYTES.__getitem__, each)) if _BYTES.keys() >= set(each) else each.encode() for each in tokens)
    return [decoder.decode(each) or "·" for each in spelt]
