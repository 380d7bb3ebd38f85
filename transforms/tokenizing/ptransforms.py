"""Tokenizing as a Beam transform."""

from dataclasses import dataclass, field

import apache_beam as beam

from ..cleaning.settings import CleanSettings
from ..cleaning.stopwords import load_stopwords
from ..plumbing.steps import Step
from .settings import TokenizerSettings
from .tokenize import tokenize


@dataclass(eq=False)
class Tokenize(beam.PTransform):
    """Batches with `text` -> batches with `tokens`, a list of dictionary-encoded strings, and if asked `offsets`.

    `clean` supplies the stop words and the least token length.
    """

    settings: TokenizerSettings = field(default_factory=TokenizerSettings)
    clean: CleanSettings = field(default_factory=CleanSettings)
    offsets: bool = False

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(tokenize, self.settings, load_stopwords(self.clean), self.offsets)
