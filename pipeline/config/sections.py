"""A config's sections: the transforms' settings, those of features such as `target`, and the job's own."""

from typing import Annotated, Any, Self

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from malmoi.transforms.cleaning.settings import CleanSettings
from malmoi.transforms.cleaning.steps.duplicates import DROP_LEAKS
from malmoi.transforms.sequences.settings import SequenceSettings
from malmoi.transforms.settings import Integer, Settings
from malmoi.transforms.sinks.sink import OutputSettings
from malmoi.transforms.sources.settings import InputSettings
from malmoi.transforms.tasks.task import TASKS
from malmoi.transforms.tokenizers.tokenizer import Tokenizer
from malmoi.transforms.vocabulary.settings import VocabularySettings

FEATURES = tuple(dict.fromkeys(feature.name for task in TASKS.values() for feature in task.all_features))
"""The names of all tasks' features. Each is a key of `input`, and a section of the config."""
Rate = Annotated[float, Field(ge=0, le=1)]


class FeatureSettings(Settings):
    """Where a feature differs from the text. None means the text's own."""

    max_length: int | str | None = None
    clean: CleanSettings | None = None
    tokenizer: SerializeAsAny[Tokenizer] | None = None
    vocabulary: VocabularySettings | None = None

    @property
    def has_own_vocabulary(self) -> bool:
        return bool(self.tokenizer or self.vocabulary)

    @property
    def has_own_encoder(self) -> bool:
        return bool(self.clean) or self.has_own_vocabulary

    def with_files_loaded(self) -> Self:
        sections = {"clean": self.clean, "tokenizer": self.tokenizer}
        return self.updated(**{name: section.with_files_loaded() for name, section in sections.items() if section})

    @field_validator("max_length", mode="before")
    @classmethod
    def _length(cls, value: Any) -> Any:
        return SequenceSettings.check_length(value)

    @model_validator(mode="after")
    def _refuse_steps_on_records(self) -> Self:
        if self.clean:
            steps = [step.name for step in self.clean.cleaner.steps if step.multiplies_records or step.compares_records]
            for name in [*steps, *self.clean.changed([DROP_LEAKS, "decontaminate_against"])]:
                raise ValueError(
                    f"clean.{name} does not apply to one text of a record alone; move it to the section clean"
                )
        return self


class Output(OutputSettings):
    append: bool = False
    """Whether to keep the latest version's shards, and write shards only for new input."""
    text: bool = False
    """Whether the shards have the cleaned texts too."""
    filtered: bool = False
    """Whether to write the records that were left out."""

    @property
    def writes_texts(self) -> bool:
        return self.text or self.writes_records


class Gates(Settings):
    """A run past one of these limits publishes nothing."""

    max_rejected_rate: Rate | None = 0.01
    max_oov_rate: Rate | None = None
    max_truncated_rate: Rate | None = None
    max_empty_rate: Rate | None = 0.5
    max_unlabelled_rate: Rate | None = 0.5
    min_records: Annotated[Integer, Field(ge=0)] | None = 1
    max_drift: Rate | None = None

    def only_given(self) -> Self:
        """The gates without those that are on by default."""
        return self.updated(**dict.fromkeys(type(self).model_fields.keys() - self.model_fields_set))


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
    "tokenizer": Tokenizer,
    "vocabulary": VocabularySettings,
    "sequence": SequenceSettings,
    **dict.fromkeys(FEATURES, FeatureSettings),
    "output": Output,
    "gates": Gates,
}
