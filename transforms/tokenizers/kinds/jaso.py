"""`kind: jaso`: Hangul syllables taken apart into their letters, as hgtk does it."""

from collections.abc import Callable
from functools import cache, partial

import hgtk
import pyarrow as pa

from ...core import Tokens
from ...settings import Settings
from ..kind import TokenizerKind
from ..splitting import respell

_END_OF_SYLLABLE = "ᴥ"


class JasoSettings(Settings):
    latin_filter: bool = False


class Jaso(TokenizerKind[JasoSettings]):
    name = "jaso"
    settings = JasoSettings
    ignored = {"clean": ("min_token_length",)}

    def libraries(self, settings: JasoSettings) -> tuple[str, ...]:
        return ("hgtk",)

    def split(self, texts: pa.StringArray, settings: JasoSettings, offsets: bool) -> Tokens:
        return respell(texts, _decomposer(settings.latin_filter), offsets).tokens()

    def join(self, tokens: list[str], settings: JasoSettings) -> str:
        return str(hgtk.text.compose("".join(tokens) + _END_OF_SYLLABLE))


@cache
def _decomposer(latin_filter: bool) -> Callable[[str], str]:
    return cache(partial(hgtk.text.decompose, latin_filter=latin_filter))
