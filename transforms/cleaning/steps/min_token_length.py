"""`clean.min_token_length`: leave out the tokens that have too few characters."""

from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ...core.arrays import Array, to_numpy
from ...settings import Integer, Settings
from ..step import TokenFilter


class MinTokenLengthSettings(Settings):
    min_token_length: Annotated[Integer, Field(ge=1)] = 1


class MinTokenLength(TokenFilter[MinTokenLengthSettings]):
    name = "min_token_length"
    settings = MinTokenLengthSettings

    def unwanted(self, tokens: pa.StringArray, forms: pa.StringArray, settings: MinTokenLengthSettings) -> Array:
        return to_numpy(pc.utf8_length(forms)) < settings.min_token_length
