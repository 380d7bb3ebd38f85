"""Tokens that stand for bytes, as people can read them: `ĠëĲ` and `ĺ` together are ` 되`."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import pyarrow.compute as pc

from ..core.strings import byte_alphabet
from ..vocabulary.vocabulary import Vocabulary

_BYTES = {character: byte for byte, character in enumerate(byte_alphabet())}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


class Run(NamedTuple):
    """The tokens from `start` to `stop`, which together spell whole characters."""

    text: str
    start: int
    stop: int


def readable_runs(tokens: Iterable[str], vocabulary: Vocabulary) -> Iterator[Run]:
    """Join the tokens that share a character. Bytes that are part of none are shown as escapes, such as `\\xeb`."""
    decoder, is_byte_level = codecs.getincrementaldecoder("utf-8")("backslashreplace"), _is_byte_level(vocabulary)
    text, start, stop = "", 0, 0
    for stop, token in enumerate(tokens, 1):
        text += decoder.decode(_to_bytes(token, is_byte_level))
        if not decoder.getstate()[0]:
            yield Run(text, start, stop)
            text, start = "", stop
    if start < stop:
        yield Run(text + decoder.decode(b"", final=True), start, stop)


def readable(tokens: Iterable[str], vocabulary: Vocabulary) -> list[str]:
    """The texts of those runs."""
    return [run.text for run in readable_runs(tokens, vocabulary)]


def as_text(tokens: Iterable[str], vocabulary: Vocabulary) -> str:
    """Tokens on one line, for a message. Byte-level ones bring their own spaces."""
    return ("" if _is_byte_level(vocabulary) else " ").join(readable(tokens, vocabulary))


def find_token(text: str, vocabulary: Vocabulary) -> int | None:
    """The id of the token that is named so, or that spells this text in bytes."""
    spelt = "".join(byte_alphabet()[byte] for byte in text.encode()) if _is_byte_level(vocabulary) else text
    return vocabulary.ids.get(text, vocabulary.ids.get(spelt))


def _to_bytes(token: str, is_byte_level: bool) -> bytes:
    if is_byte_level and _BYTES.keys() >= set(token):
        return bytes(map(_BYTES.__getitem__, token))
    return bytes.fromhex(byte[1]) if (byte := _BYTE_TOKEN.fullmatch(token)) else token.encode()


@lru_cache(maxsize=2)
def _is_byte_level(vocabulary: Vocabulary) -> bool:
    """Whether it has the space's letter, and all but its added tokens are spelt in the bytes' letters."""
    tokens = vocabulary.tokens
    spelt = pc.match_substring_regex(tokens, "^[!-Ń]+$|^[<[].*[]>]$").true_count
    return bool(pc.equal(tokens, "Ġ").true_count and spelt > 0.9 * len(tokens))
