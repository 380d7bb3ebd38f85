"""The steps that compare records: `deduplicate`, `near_duplicates`, `decontaminate` and `drop_leaks`.

Within a batch they only fingerprint or keep the texts as they now stand. `matching` compares all batches.
"""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from ...core import CHUNK_BYTES, Batch
from ...settings import Integer, Settings
from ..cleaner import CLEANING_STEPS, Cleaner
from ..matching.fingerprints import add_fingerprints
from ..matching.texts import with_compared_texts
from ..step import CleaningStep

DEDUPLICATE, NEAR_DUPLICATES, DECONTAMINATE, DROP_LEAKS = (
    "deduplicate",
    "near_duplicates",
    "decontaminate",
    "drop_leaks",
)


class _Comparing(CleaningStep):
    applies_at_serving = False
    compares_records = True

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        return with_compared_texts(batch)


class Duplicates(_Comparing):
    """Keeps only the first of a split's records with the same texts."""

    deduplicate: bool = False

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        return add_fingerprints(batch)


class NearDuplicates(_Comparing):
    """Leaves out the records that are much like an earlier one, by MinHash."""

    near_duplicates: Annotated[float, Field(ge=0.3, le=1, strict=True)] | None = None

    chunk_bytes = CHUNK_BYTES // 4  # a short record's keys are many times its size


class Decontaminate(_Comparing):
    """Leaves out the records of train that share some words in a row with another split."""

    decontaminate: Annotated[Integer, Field(ge=1, le=100)] | None = None


class DropLeaks(_Comparing):
    """Leaves out the records of train that another split has too."""

    drop_leaks: bool = True

    @classmethod
    def is_on(cls, name: str, section: Settings) -> bool:
        """It has no work within a batch. The job fingerprints the records whenever there are several splits."""
        return False


def with_fingerprinting(cleaner: Cleaner) -> Cleaner:
    """The steps, with the one that fingerprints the records even if `deduplicate` is off."""
    steps = {step.name: step for step in cleaner.steps} | {DEDUPLICATE: Duplicates(name=DEDUPLICATE)}
    return Cleaner(steps=tuple(steps[name] for name in CLEANING_STEPS if name in steps))


@dataclass(frozen=True)
class Comparison:
    """What the records of these splits are compared for. The other fields are keys of `clean`."""

    splits: list[str]
    deduplicate: bool
    drop_leaks: bool
    near_duplicates: float | None
    decontaminate: int | None

    @property
    def by_fingerprints(self) -> bool:
        """Whether whole records are compared, to find duplicates, or those that train and another split both have."""
        return self.deduplicate or len(self.splits) > 1

    @property
    def by_keys(self) -> bool:
        """Whether parts of their texts are compared, to find near duplicates or contamination."""
        return bool(self.near_duplicates or self.decontaminate)

    @property
    def is_on(self) -> bool:
        return self.by_fingerprints or self.by_keys
