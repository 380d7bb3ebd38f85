"""`clean.min_hangul_rate`: leave out the records in which too few of the letters are Hangul."""

import unicodedata
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from ...core.arrays import Array, bounds_of
from ...core.strings import CharacterTable, code_points
from ...settings import Settings
from ..step import RecordFilter

_NO_LETTER, _LETTER, _HANGUL = range(3)
_KINDS = CharacterTable(lambda each: each.isalpha() + (each.isalpha() and "HANGUL" in unicodedata.name(each, "")))


class MinHangulRateSettings(Settings):
    min_hangul_rate: Annotated[float, Field(ge=0, le=1)] | None = None


class MinHangulRate(RecordFilter[MinHangulRateSettings]):
    name = "min_hangul_rate"
    settings = MinHangulRateSettings

    def unwanted(self, texts: list[pa.StringArray], settings: MinHangulRateSettings) -> Array:
        """A record without letters has a rate of 0."""
        letters, hangul = np.zeros((2, len(texts[0])), np.int64)
        for bounds, codes in map(code_points, texts):
            kinds = _KINDS.look_up(codes)
            letters += np.diff(bounds_of(kinds != _NO_LETTER)[bounds])
            hangul += np.diff(bounds_of(kinds == _HANGUL)[bounds])
        return np.asarray(hangul / np.maximum(letters, 1) < (settings.min_hangul_rate or 0))
