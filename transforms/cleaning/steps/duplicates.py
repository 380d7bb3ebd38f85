"""The steps that compare records: `deduplicate`, `near_duplicates`, `decontaminate` and `drop_leaks`.

Within a batch they only fingerprint or keep the texts as they now stand. `matching` compares all batches.
"""

from typing import Annotated

from pydantic import Field

from ...core import CHUNK_BYTES, Batch
from ...settings import Integer, Settings
from ..matching.fingerprints import add_fingerprints
from ..matching.texts import with_compared_texts
from ..step import CleaningStep

DEDUPLICATE = "deduplicate"
NEAR_DUPLICATES = "near_duplicates"
DECONTAMINATE = "decontaminate"
DROP_LEAKS = "drop_leaks"


class DeduplicationSettings(Settings):
    deduplicate: bool = False


class Deduplication(CleaningStep[DeduplicationSettings]):
    """Keeps only the first of a split's records with the same texts."""

    name = DEDUPLICATE
    settings = DeduplicationSettings
    applies_at_serving = False
    compares_records = True

    def apply(self, batch: Batch, settings: DeduplicationSettings, offsets: bool) -> Batch:
        return add_fingerprints(batch)


class NearDuplicateSettings(Settings):
    near_duplicates: Annotated[float, Field(ge=0.3, le=1, strict=True)] | None = None


class NearDuplicates(CleaningStep[NearDuplicateSettings]):
    """Leaves out the records that are much like an earlier one, by MinHash."""

    name = NEAR_DUPLICATES
    settings = NearDuplicateSettings
    applies_at_serving = False
    compares_records = lists_keys = True
    chunk_bytes = CHUNK_BYTES // 4  # a short record's keys are many times its size

    def apply(self, batch: Batch, settings: NearDuplicateSettings, offsets: bool) -> Batch:
        return with_compared_texts(batch)


class DecontaminateSettings(Settings):
    decontaminate: Annotated[Integer, Field(ge=1, le=100)] | None = None


class Decontaminate(CleaningStep[DecontaminateSettings]):
    """Leaves out the records of train that share some words in a row with another split."""

    name = DECONTAMINATE
    settings = DecontaminateSettings
    applies_at_serving = False
    compares_records = lists_keys = True

    def apply(self, batch: Batch, settings: DecontaminateSettings, offsets: bool) -> Batch:
        return with_compared_texts(batch)


class DropLeaksSettings(Settings):
    drop_leaks: bool = True


class DropLeaks(CleaningStep[DropLeaksSettings]):
    """Leaves out the records of train that another split has too."""

    name = DROP_LEAKS
    settings = DropLeaksSettings

    def is_on(self, settings: DropLeaksSettings) -> bool:
        """It has no work within a batch. The job fingerprints the records whenever there are several splits."""
        return False
