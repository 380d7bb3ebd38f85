"""The steps that leave records out by a pattern, by their length, or by their script."""

import re
import unicodedata
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ...core import Batch, filter_out
from ...core.arrays import Array, to_numpy, to_row_splits, unnest
from ...core.strings import CharacterTable, code_points
from ...settings import Integer, IsVerbatim, Regex
from ..normalizing import Normalization
from ..step import CleaningStep, RecordFilter

_NO_LETTER, _LETTER, _HANGUL = range(3)
_KINDS = CharacterTable(lambda each: each.isalpha() + (each.isalpha() and "HANGUL" in unicodedata.name(each, "")))


class DropMatching(Normalization, RecordFilter):
    drop_matching: Annotated[Regex | None, IsVerbatim()] = None

    def unwanted(self, texts: list[pa.StringArray]) -> Array:
        # The text is in lowercase by now, and a pattern written for the original should still match.
        pattern = re.compile(self.drop_matching or "", re.IGNORECASE if self.lowercase else 0)
        matches = [[bool(pattern.search(text)) for text in column.to_pylist()] for column in texts]
        return np.asarray(np.array(matches, bool).any(axis=0))


class MinChars(RecordFilter):
    min_chars: Annotated[Integer, Field(ge=0)] | None = None

    def unwanted(self, texts: list[pa.StringArray]) -> Array:
        return np.asarray(_lengths(texts).min(axis=0) < self.min_chars)


class MaxChars(RecordFilter):
    max_chars: Annotated[Integer, Field(ge=1)] | None = None

    def unwanted(self, texts: list[pa.StringArray]) -> Array:
        return np.asarray(_lengths(texts).max(axis=0) > self.max_chars)


class MinHangulRate(RecordFilter):
    min_hangul_rate: Annotated[float, Field(ge=0, le=1)] | None = None

    def unwanted(self, texts: list[pa.StringArray]) -> Array:
        """The rate is that of Hangul among the letters. A record without letters has a rate of 0."""
        letters, hangul = np.zeros((2, len(texts[0])), np.int64)
        for row_splits, codes in map(code_points, texts):
            kinds = _KINDS.look_up(codes)
            letters += np.diff(to_row_splits(kinds != _NO_LETTER)[row_splits])
            hangul += np.diff(to_row_splits(kinds == _HANGUL)[row_splits])
        return np.asarray(hangul / np.maximum(letters, 1) < (self.min_hangul_rate or 0))


class MinTokens(CleaningStep):
    min_tokens: Annotated[Integer, Field(ge=0)] = 0

    acts_on_tokens = True
    applies_at_serving = False

    def apply_to_tokens(self, batch: Batch) -> Batch:
        lengths = [np.diff(unnest(batch[field.tokens])[0]) for field in batch.text_fields("tokens")]
        return filter_out(batch, np.min(lengths, axis=0) < self.min_tokens, self.name)


def _lengths(texts: list[pa.StringArray]) -> Array:
    return np.stack([to_numpy(pc.utf8_length(column)) for column in texts])
