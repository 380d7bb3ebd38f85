"""`clean.min_tokens`: leave out the records in which a text has too few tokens."""

from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from ...batches import filter_out, text_fields
from ...batches.arrays import unnest
from ...settings import Integer, Settings
from ..step import CleaningStep


class MinTokensSettings(Settings):
    min_tokens: Annotated[Integer, Field(ge=0)] = 0


class MinTokens(CleaningStep[MinTokensSettings]):
    name = "min_tokens"
    settings = MinTokensSettings
    applies_at_serving = False

    def apply_to_tokens(self, batch: pa.RecordBatch, settings: MinTokensSettings) -> pa.RecordBatch:
        lengths = [np.diff(unnest(batch[field.tokens])[0]) for field in text_fields(batch, "tokens")]
        return filter_out(batch, np.min(lengths, axis=0) < settings.min_tokens, self.name)
