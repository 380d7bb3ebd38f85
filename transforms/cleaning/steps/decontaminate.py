"""`clean.decontaminate`: leave out the records of train that share some words in a row with another split."""

from typing import Annotated

import pyarrow as pa
from pydantic import Field

from ...settings import Integer, Settings
from ..matching import with_compared_texts
from ..step import CleaningStep

DECONTAMINATE = "decontaminate"


class DecontaminateSettings(Settings):
    decontaminate: Annotated[Integer, Field(ge=1, le=100)] | None = None


class Decontaminate(CleaningStep[DecontaminateSettings]):
    """Within a batch this step only keeps the texts as they now stand. `matching` compares all batches."""

    name = DECONTAMINATE
    settings = DecontaminateSettings
    applies_at_serving = False
    compares_records = lists_keys = True

    def apply(self, batch: pa.RecordBatch, settings: DecontaminateSettings, offsets: bool) -> pa.RecordBatch:
        return with_compared_texts(batch)
