"""All that turns a record's texts into rows. A config is compiled into it, and a version stores it for its encoder."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Self, TypeVar

from pydantic import SerializeAsAny

from ..cleaning.cleaner import Cleaner
from ..core.columns import TEXT, TextField
from ..sequences.padding import Padding
from ..sequences.settings import OptionalColumns, SequenceSettings
from ..settings import Settings
from ..tokenizers.tokenizer import Tokenizer
from ..vocabulary.settings import VocabularySettings
from ..vocabulary.vocabulary import Vocabulary
from .task import TASKS, Task

V = TypeVar("V")


class TextEncoder(Settings):
    """Some text fields, and how they become ids."""

    fields: tuple[TextField, ...]
    cleaner: Cleaner
    tokenizer: SerializeAsAny[Tokenizer]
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
        return not (self.tokenizer.is_pretrained or self.vocabulary.reuse)


class Preprocessor(Settings):
    task: Annotated[SerializeAsAny[Task], TASKS.union()]
    encoders: tuple[TextEncoder, ...]
    """The text's, with all fields that are treated alike; then those of the features that have their own."""
    sequences: dict[str, SequenceSettings]
    """How `text` and each feature are cut and padded."""
    output: OptionalColumns

    @property
    def encoder(self) -> TextEncoder:
        return self.encoders[0]

    @property
    def sequence(self) -> SequenceSettings:
        return self.sequences[TEXT.name]

    @property
    def needs_offsets(self) -> bool:
        return self.output.offsets or self.task.needs_offsets

    @property
    def vocabulary_encoders(self) -> list[TextEncoder]:
        """An encoder for each vocabulary, with all the fields that are counted for it."""
        own = [each for each in self.encoders if each.folder]
        shared = [field for field in self.task.text_fields if all(field not in each.fields for each in own)]
        return [self.encoder.model_copy(update={"fields": tuple(shared)}), *own]

    def encoder_of(self, name: str) -> TextEncoder:
        """The encoder of `text`, or of a feature."""
        return next((each for each in self.encoders if each.name == name), self.encoder)

    def for_serving(self) -> Self:
        """The preprocessor as a version stores it: without the steps that only choose which records it holds."""
        encoders = [each.model_copy(update={"cleaner": each.cleaner.for_serving()}) for each in self.encoders]
        return self.model_copy(update={"encoders": tuple(encoders)})

    def reading_from(self, root: str) -> Self:
        """The preprocessor whose tokenizers take their files from a version's folder, or from a copy of them."""
        encoders = [
            each.model_copy(update={"tokenizer": each.tokenizer.reading_from(f"{root}/{each.folder}".rstrip("/"))})
            for each in self.encoders
        ]
        return self.model_copy(update={"encoders": tuple(encoders)})

    def vocabularies(self, load: Callable[[str], V]) -> dict[str, V]:
        """The vocabulary of `text` and of each feature, given a function that loads one from its `folder`."""
        by_folder = {each.folder: load(each.folder) for each in self.vocabulary_encoders}
        return {name: by_folder[self.encoder_of(name).folder] for name in self.sequences}

    def padding(self, vocabularies: Mapping[str, Vocabulary]) -> Padding:
        paddings = {name: Padding.of(sequence, vocabularies[name]) for name, sequence in self.sequences.items()}
        return replace(paddings.pop(TEXT.name), features=paddings)
