"""`clean.near_duplicates`: leave out the records that are much like an earlier one, by MinHash."""

from typing import Annotated

import pyarrow as pa
from pydantic import Field

from ...batches import CHUNK_BYTES
from ...settings import Settings
from ..matching import with_compared_texts
from ..step import CleaningStep

NEAR_DUPLICATES = "near_duplicates"


class NearDuplicateSettings(Settings):
    near_duplicates: Annotated[float, Field(ge=0.3, le=1, strict=True)] | None = None


class NearDuplicates(CleaningStep[NearDuplicateSettings]):
    """Within a batch this step only keeps the texts as they now stand. `matching` compares all batches."""

    name = NEAR_DUPLICATES
    settings = NearDuplicateSettings
    applies_at_serving = False
    compares_records = lists_keys = True
    chunk_bytes = CHUNK_BYTES // 4  # a short record's keys are many times its size

    def apply(self, batch: pa.RecordBatch, settings: NearDuplicateSettings, offsets: bool) -> pa.RecordBatch:
        return with_compared_texts(batch)
