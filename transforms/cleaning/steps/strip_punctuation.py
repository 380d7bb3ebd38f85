"""`clean.strip_punctuation`: each punctuation mark but the ASCII apostrophe becomes one space."""

import re
import string
import unicodedata
from functools import partial

import numpy as np
import pyarrow as pa

from ...core import Batch
from ...core.arrays import to_numpy
from ...core.columns import TOKEN_SEPARATOR
from ...core.strings import from_utf8, rewrite, utf8
from ..normalizing import unusual_rows
from ..oniguruma import escape, replacing
from ..step import Normalizer, TextRewrite
from .mask import Masking

_ASCII_PUNCTUATION = string.punctuation.replace("'", "").encode()
_ASCII_TO_SPACE = bytes.maketrans(_ASCII_PUNCTUATION, b" " * len(_ASCII_PUNCTUATION))
_MARKS_END = 0x20000  # Unicode has none beyond
_NOT_A_LETTER = re.compile(r"[^\w\x00-\x7f]")
_SIGN_WITH_SPACES = re.compile(r"(?:(?<! ) ++)?([^\w\s']|_) *")


class StripPunctuation(Masking, TextRewrite):
    strip_punctuation: bool = False

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        for field in batch.text_fields("text"):
            if (is_split := batch.get(field.is_split)) is not None and is_split.true_count:
                rows = np.flatnonzero(to_numpy(is_split.fill_null(False)))
                batch = batch.with_columns({field.text: rewrite(batch[field.text], rows, _cut_given_tokens)})
        return super().apply(batch, offsets)

    def rewrite(self, texts: pa.StringArray) -> pa.StringArray:
        row_splits, data = utf8(texts)
        stripped = np.frombuffer(bytearray(data.tobytes().translate(_ASCII_TO_SPACE)), np.uint8)
        for match in re.finditer("|".join(map(re.escape, self.placeholders)).encode(), data.data) if self.mask else ():
            stripped[slice(*match.span())] = data[slice(*match.span())]
        texts = from_utf8(row_splits, stripped)
        return rewrite(texts, unusual_rows(texts), partial(_NOT_A_LETTER.sub, _space_if_punctuation))

    def as_normalizers(self) -> list[Normalizer]:
        marks = "".join(each for each in map(chr, range(_MARKS_END)) if each != "'" and _is_mark(each))
        is_apart = "".join(f"(?!{escape(each)})(?!(?<={escape(each[:-1])})\\])" for each in self.placeholders)
        return [replacing(f"{is_apart}[{escape(marks)}]", " ")]


def _cut_given_tokens(text: str) -> str:
    """In a list of tokens a space would stay inside its token, so a mark and the spaces beside it end the token."""
    return _SIGN_WITH_SPACES.sub(
        lambda match: TOKEN_SEPARATOR * len(match[0]) if _is_mark(match[1]) else match[0], text
    )


def _is_mark(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character).startswith("P")


def _space_if_punctuation(match: re.Match[str]) -> str:
    return " " if _is_mark(match[0]) else match[0]
