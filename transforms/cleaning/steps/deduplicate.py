"""`clean.deduplicate`: keep only the first of a split's records with the same texts."""

import pyarrow as pa

from ...settings import Settings
from ..matching import add_fingerprints
from ..step import CleaningStep

DEDUPLICATE = "deduplicate"


class DeduplicationSettings(Settings):
    deduplicate: bool = False


class Deduplication(CleaningStep[DeduplicationSettings]):
    """Within a batch this step only fingerprints the texts as they now stand. `matching` compares all batches."""

    name = DEDUPLICATE
    settings = DeduplicationSettings
    applies_at_serving = False
    compares_records = True

    def apply(self, batch: pa.RecordBatch, settings: DeduplicationSettings, offsets: bool) -> pa.RecordBatch:
        return add_fingerprints(batch)
