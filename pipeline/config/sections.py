"""A config's sections: the transforms' settings, and the job's own."""

from typing import Annotated

from pydantic import Field

from malmoi.transforms.cleaning.settings import CleanSettings
from malmoi.transforms.sequences.settings import SequenceSettings
from malmoi.transforms.settings import Integer, Settings
from malmoi.transforms.sinks.settings import OutputSettings
from malmoi.transforms.sources.settings import InputSettings
from malmoi.transforms.tokenizers.settings import TokenizerSettings
from malmoi.transforms.vocabulary.settings import VocabularySettings

from .features import FEATURES, FeatureSettings

Rate = Annotated[float, Field(ge=0, le=1)]


class Gates(Settings):
    """A run past one of these limits publishes nothing."""

    max_rejected_rate: Rate | None = 0.01
    max_oov_rate: Rate | None = None
    max_truncated_rate: Rate | None = None
    max_empty_rate: Rate | None = 0.5
    max_unlabelled_rate: Rate | None = 0.5
    min_records: Annotated[Integer, Field(ge=0)] | None = 1
    max_drift: Rate | None = None


class About(Settings):
    """What the dataset card and the Croissant record say of the corpus."""

    description: str | None = None
    license: str | None = None
    creator: str | None = None
    url: Annotated[str, Field(pattern=r"^https?://[^\s<>]+$")] | None = None


SECTIONS: dict[str, type[Settings]] = {
    "about": About,
    "input": InputSettings,
    "clean": CleanSettings,
    "tokenizer": TokenizerSettings,
    "vocabulary": VocabularySettings,
    "sequence": SequenceSettings,
    **dict.fromkeys(FEATURES, FeatureSettings),
    "output": OutputSettings,
    "gates": Gates,
}
