"""`clean.strip_punctuation`: each punctuation mark but the ASCII apostrophe becomes one space."""

import re
import string
import unicodedata
from functools import partial

import pyarrow as pa

from ...batches.strings import from_utf8, rewrite, utf8
from ...settings import Settings
from ..normalizing import unusual_rows
from ..step import TextRewrite

_ASCII_PUNCTUATION = string.punctuation.replace("'", "").encode()
_ASCII_TO_SPACE = bytes.maketrans(_ASCII_PUNCTUATION, b" " * len(_ASCII_PUNCTUATION))
_NOT_A_LETTER = re.compile(r"[^\w\x00-\x7f]")


class StripPunctuationSettings(Settings):
    strip_punctuation: bool = False


class StripPunctuation(TextRewrite[StripPunctuationSettings]):
    name = "strip_punctuation"
    settings = StripPunctuationSettings

    def rewrite(self, texts: pa.StringArray, settings: StripPunctuationSettings) -> pa.StringArray:
        bounds, data = utf8(texts)
        texts = from_utf8(bounds, data.tobytes().translate(_ASCII_TO_SPACE))
        return rewrite(texts, unusual_rows(texts), partial(_NOT_A_LETTER.sub, _space_if_punctuation))


def _space_if_punctuation(match: re.Match[str]) -> str:
    return " " if unicodedata.category(match[0]).startswith("P") else match[0]
