"""`clean.drop_matching`: leave out the records in which a regular expression is found."""

import re
from typing import Annotated

import numpy as np
import pyarrow as pa

from ...core.arrays import Array
from ...settings import IsVerbatim, Regex
from ..normalizing import NormalizeSettings
from ..step import RecordFilter


class DropMatchingSettings(NormalizeSettings):
    drop_matching: Annotated[Regex | None, IsVerbatim()] = None


class DropMatching(RecordFilter[DropMatchingSettings]):
    name = "drop_matching"
    settings = DropMatchingSettings

    def unwanted(self, texts: list[pa.StringArray], settings: DropMatchingSettings) -> Array:
        # The text is in lowercase by now, and a pattern written for the original should still match.
        pattern = re.compile(settings.drop_matching or "", re.IGNORECASE if settings.lowercase else 0)
        matches = [[bool(pattern.search(text)) for text in column.to_pylist()] for column in texts]
        return np.asarray(np.array(matches, bool).any(axis=0))
