"""The sections of features, such as `target`, and the encoders that follow from them."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import field_validator, model_validator

from malmoi.transforms import storage
from malmoi.transforms.cleaning.settings import CleanSettings
from malmoi.transforms.cleaning.steps.duplicates import DROP_LEAKS
from malmoi.transforms.core.columns import TextField
from malmoi.transforms.sequences.settings import SequenceSettings
from malmoi.transforms.settings import Settings
from malmoi.transforms.tasks.registry import TASKS
from malmoi.transforms.tokenizers.settings import TokenizerSettings
from malmoi.transforms.vocabulary.settings import VocabularySettings

FEATURES = tuple(dict.fromkeys(feature.name for task in TASKS.values() for feature in task.features))
"""The names of all tasks' features. Each is a key of `input`, and a section of the config."""


class FeatureSettings(Settings):
    """Where a feature differs from the text. None means the text's own."""

    max_length: int | str | None = None
    clean: CleanSettings | None = None
    tokenizer: TokenizerSettings | None = None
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
            steps = [step.name for step in self.clean.steps if step.multiplies_records or step.compares_records]
            for name in [*steps, *self.clean.changed([DROP_LEAKS])]:
                raise ValueError(f"clean.{name} does not apply to one text of a record alone; remove it")
        return self


@dataclass(frozen=True)
class TextEncoder:
    """Some text fields, and how they become ids."""

    fields: tuple[TextField, ...]
    clean: CleanSettings
    tokenizer: TokenizerSettings
    vocabulary: VocabularySettings
    folder: str = ""
    """Where in a version its vocabulary and its tokenizer's files lie. Encoders that share these have the same."""

    @property
    def name(self) -> str:
        """That of its first text: `text`, or a feature's."""
        return self.fields[0].name

    @property
    def counts_tokens(self) -> bool:
        """Whether the run builds its vocabulary, rather than taking one as it is."""
        return not (self.tokenizer.entry.is_pretrained or self.vocabulary.reuse)

    def reading_from(self, root: str) -> TokenizerSettings:
        """The tokenizer's settings, for taking its files from a version's folder or a copy of them."""
        folder = storage.join(root, self.folder.rstrip("/")) if self.folder else root
        located: TokenizerSettings = self.tokenizer.entry.reading_from(folder, self.tokenizer)
        return located
