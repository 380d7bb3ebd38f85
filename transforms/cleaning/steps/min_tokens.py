"""`clean.min_tokens`: leave out the records in which a text has too few tokens."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ...core import Batch, filter_out
from ...core.arrays import unnest
from ...settings import Integer, Settings
from ..step import CleaningStep


class MinTokensSettings(Settings):
    min_tokens: Annotated[Integer, Field(ge=0)] = 0


class MinTokens(CleaningStep[MinTokensSettings]):
    name = "min_tokens"
    settings = MinTokensSettings
    acts_on_tokens = True
    applies_at_serving = False

    def apply_to_tokens(self, batch: Batch, settings: MinTokensSettings) -> Batch:
        lengths = [np.diff(unnest(batch[field.tokens])[0]) for field in batch.text_fields("tokens")]
        return filter_out(batch, np.min(lengths, axis=0) < settings.min_tokens, self.name)
