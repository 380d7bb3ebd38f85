"""`clean.min_chars` and `clean.max_chars`: leave out the records in which a text is too short, or too long."""

from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ...core.arrays import Array, to_numpy
from ...settings import Integer, Settings
from ..step import RecordFilter


class MinCharsSettings(Settings):
    min_chars: Annotated[Integer, Field(ge=0)] | None = None


class MaxCharsSettings(Settings):
    max_chars: Annotated[Integer, Field(ge=1)] | None = None


class MinChars(RecordFilter[MinCharsSettings]):
    name = "min_chars"
    settings = MinCharsSettings

    def unwanted(self, texts: list[pa.StringArray], settings: MinCharsSettings) -> Array:
        return np.asarray(_lengths(texts).min(axis=0) < settings.min_chars)


class MaxChars(RecordFilter[MaxCharsSettings]):
    name = "max_chars"
    settings = MaxCharsSettings

    def unwanted(self, texts: list[pa.StringArray], settings: MaxCharsSettings) -> Array:
        return np.asarray(_lengths(texts).max(axis=0) > settings.max_chars)


def _lengths(texts: list[pa.StringArray]) -> Array:
    return np.stack([to_numpy(pc.utf8_length(column)) for column in texts])
