"""Cleaning as a Beam transform."""

from dataclasses import dataclass, field

import apache_beam as beam

from ..plumbing.steps import Step
from .clean import clean_text
from .settings import CleanSettings


@dataclass(eq=False)
class CleanText(beam.PTransform):
    """Batches with `text` -> the same, split into sentences, normalized, lowercased and filtered.

    Set `offsets` if `Tokenize` is to give offsets. Stop words and short tokens are left out by `Tokenize`, and
    `deduplicate` is the job's work, from the `fingerprints`.
    """

    settings: CleanSettings = field(default_factory=CleanSettings)
    offsets: bool = False
    fingerprints: bool = False

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(clean_text, self.settings, self.offsets, self.fingerprints)
