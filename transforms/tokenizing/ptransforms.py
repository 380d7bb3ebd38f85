"""Tokenizing as a Beam transform."""

from dataclasses import dataclass, field

import apache_beam as beam
import pyarrow as pa

from ..batches import Upstream, rejects_of, warn_of_rejects
from ..cleaning import CleanSettings
from ..plumbing import Step
from .settings import TokenizerSettings
from .tokenize import tokenize


@dataclass(eq=False)
class Tokenize(beam.PTransform):
    """Cuts texts into tokens.

    Batches with `text` -> batches with `tokens`, a list of dictionary-encoded strings, and if asked `offsets`. Stop
    words and short tokens are left out as any `CleanText` before it asks, and as `clean` asks.
    """

    settings: TokenizerSettings = field(default_factory=TokenizerSettings)
    clean: CleanSettings = field(default_factory=CleanSettings)
    offsets: bool = False

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(
            _tokenize, self.settings.with_files_loaded(), self.clean.with_files_loaded(), self.offsets
        )


def _tokenize(
    batch: pa.RecordBatch, settings: TokenizerSettings, clean: CleanSettings, offsets: bool
) -> pa.RecordBatch:
    earlier = Upstream.of(batch).clean
    case = {"lowercase": any(each.get("lowercase") for each in earlier)}  # stop words must be spelt as the text is
    filters = [*(CleanSettings.model_validate(each | case) for each in earlier), clean]
    tokens = tokenize(batch, settings, filters, offsets)
    warn_of_rejects(tokens, "Tokenize", earlier=len(rejects_of(batch)))
    return Upstream.note(tokens, clean=[], tokenizer=settings.model_dump(mode="json"))
