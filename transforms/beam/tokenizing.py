"""Tokenizing as a Beam transform."""

from dataclasses import dataclass, field

import apache_beam as beam

from ..cleaning.settings import CleanSettings
from ..tokenizers.settings import TokenizerSettings
from ..tokenizers.tokenize import tokenize
from .cleaning import CleanText
from .graph import Route, from_upstream
from .record_batches import BatchTransform
from .steps import Step


@dataclass(eq=False)
class Tokenize(BatchTransform):
    """Cuts texts into tokens.

    Batches with `text` -> batches with `tokens`, a list of dictionary-encoded strings, and if asked `offsets`. Stop
    words and short tokens are left out as any `CleanText` before it asks, and as `clean` asks.
    """

    settings: TokenizerSettings = field(default_factory=TokenizerSettings)
    clean: CleanSettings = field(default_factory=CleanSettings)
    offsets: bool = False

    def __post_init__(self) -> None:
        self.gives_special_tokens = self.settings.entry.gives_special_tokens(self.settings)

    def expand_batches(self, batches: beam.PCollection) -> beam.PCollection:
        earlier = from_upstream(batches, "their stop words or other settings for tokens", _settings_for_tokens)
        filters = [each.with_files_loaded() for each in (*earlier, self.clean)]
        return batches | Step(tokenize, self.settings.with_files_loaded(), filters, self.offsets)


def _settings_for_tokens(route: Route) -> list[CleanSettings]:
    """Of each `CleanText`'s settings, those that apply once the text is tokenized."""
    earlier = [each.settings for each in route.all(CleanText)]
    lowercase = any(each.lowercase for each in earlier)  # stop words must be spelt as the text is
    own = [
        {key: getattr(each, key) for step in each.steps if step.acts_on_tokens for key in step.keys} for each in earlier
    ]
    return [CleanSettings(**values, lowercase=lowercase) for values in own if values]
