"""`kind: jaso`: Hangul syllables taken apart into their letters, as hgtk does it."""

from collections.abc import Callable
from functools import cache, partial

import hgtk
import pyarrow as pa

from ...core import Tokens
from ..splitting import respell
from ..tokenizer import Tokenizer

_END_OF_SYLLABLE = "ᴥ"


class Jaso(Tokenizer):
    latin_filter: bool = False

    ignored = {"clean": ("min_token_length",)}

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("hgtk",)

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        return respell(texts, _decomposer(self.latin_filter), offsets).tokens()

    def join(self, tokens: list[str]) -> str:
        return str(hgtk.text.compose("".join(tokens) + _END_OF_SYLLABLE))


@cache
def _decomposer(latin_filter: bool) -> Callable[[str], str]:
    return cache(partial(hgtk.text.decompose, latin_filter=latin_filter))
