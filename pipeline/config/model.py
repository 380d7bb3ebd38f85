"""The whole config, and what follows from several of its sections."""

import datetime
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, SerializeAsAny, ValidationError, create_model, field_validator, model_validator

from malmoi.transforms import storage
from malmoi.transforms.cleaning.cleaner import CLEANING_STEPS, Cleaner
from malmoi.transforms.cleaning.settings import CleanSettings, keys_of_steps
from malmoi.transforms.cleaning.step import CleaningStep
from malmoi.transforms.cleaning.steps.duplicates import Comparison
from malmoi.transforms.core.columns import TEXT, TRAIN, TextField
from malmoi.transforms.errors import UserError
from malmoi.transforms.functions.function import Function, functions_of
from malmoi.transforms.sequences.settings import OptionalColumns, SequenceSettings
from malmoi.transforms.settings import Sections, Settings, one_of
from malmoi.transforms.sources.formats import FORMATS
from malmoi.transforms.sources.settings import InputSettings
from malmoi.transforms.sources.source import SOURCES, Source
from malmoi.transforms.tasks.feature import Audit
from malmoi.transforms.tasks.preprocessor import Preprocessor, TextEncoder
from malmoi.transforms.tasks.task import TASKS, Task
from malmoi.transforms.tokenizers.tokenizer import Tokenizer
from malmoi.transforms.vocabulary.names import Names
from malmoi.transforms.vocabulary.settings import VocabularySettings

from .dates import has_one_day
from .implied import fill_implied, filters_by_tokens
from .rules import check_config
from .sections import FEATURES, SECTIONS, About, FeatureSettings, Gates, Output

_FEATURE_SECTIONS: dict[str, Any] = {
    name: (FeatureSettings, Field(default_factory=FeatureSettings)) for name in FEATURES
}


class Config(create_model("FeatureSections", __base__=Settings, **_FEATURE_SECTIONS), Settings):  # type: ignore[misc]
    """All settings of a run. Beside those below, it has a section for each feature, such as `target`."""

    name: str = "dataset"
    task: Annotated[str | None, one_of(TASKS)] = None
    about: About = Field(default_factory=About)
    input: InputSettings = Field(default_factory=InputSettings)
    clean: CleanSettings = Field(default_factory=CleanSettings)
    tokenizer: SerializeAsAny[Tokenizer] = Field(default_factory=Tokenizer)
    vocabulary: VocabularySettings = Field(default_factory=VocabularySettings)
    sequence: SequenceSettings = Field(default_factory=SequenceSettings)
    output: Output = Field(default_factory=Output)
    gates: Gates = Field(default_factory=Gates)
    cache: bool | str = True
    runner: dict[str, Any] = Field(default_factory=dict, repr=False)

    _undated_paths: dict[str, str] = {}
    """Each path in which `{date}` was filled in -> the path as it was written."""
    _date: datetime.date | None = None

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """The config that a manifest holds. A key that its release did not have is at its default."""
        sections = {name: model.model_validate(stored.get(name)) for name, model in SECTIONS.items()}
        return cls.model_construct(**{**stored, **sections})

    @cached_property
    def source(self) -> Source:
        return self.input.to_source(self.task, self.clean)

    @cached_property
    def preprocessor(self) -> Preprocessor:
        """All that turns a record's texts into rows. A length that is to be measured is still open."""
        own = [self._own_encoder(name, each) for name, each in self.features.items() if each.has_own_encoder]
        fields = [field for field in self.chosen_task.text_fields if all(field not in each.fields for each in own)]
        cleaner = self._cleaner(self.clean)
        main = TextEncoder(fields=tuple(fields), cleaner=cleaner, tokenizer=self.tokenizer, vocabulary=self.vocabulary)
        sequences = {TEXT.name: self.sequence_for(self.sequence.max_length)} | {
            name: self._sequence_of(name) for name in self.features
        }
        output = OptionalColumns(**{key: getattr(self.output, key) for key in OptionalColumns.model_fields})
        return Preprocessor(task=self.chosen_task, encoders=(main, *own), sequences=sequences, output=output)

    @property
    def cleaning_steps(self) -> list[CleaningStep]:
        """Those of all sources and encoders."""
        cleaners = [each.cleaner for each in self.source.members.values()]
        cleaners += (each.cleaner for each in self.preprocessor.encoders)
        return [step for each in cleaners for step in each.steps]

    @property
    def date(self) -> str | None:
        """The day to build, as YYYY-MM-DD. None unless it was given, or the config has a `{date}`."""
        return self._date.isoformat() if self._date else None

    @property
    def root(self) -> str:
        """The folder of the dataset's versions."""
        return storage.join(self.output.path, self.name)

    @property
    def comparison(self) -> Comparison:
        clean, splits = self.clean, self.source.split_names
        return Comparison(splits, clean.deduplicate, clean.drop_leaks, clean.near_duplicates, clean.decontaminate)

    @property
    def chosen_task(self) -> Task:
        return self.source.task

    @property
    def adds_special_tokens(self) -> bool:
        """Whether rows get [CLS] and [SEP], or a pretrained tokenizer's own."""
        chosen = self.sequence.add_special_tokens
        return self.tokenizer.is_subword or self.chosen_task.is_pair if chosen is None else chosen

    @property
    def needs_special_tokens(self) -> bool:
        """Whether the vocabulary must have special tokens, for the rows, the task or packing."""
        return self.adds_special_tokens or self.chosen_task.needs_special_tokens or self.sequence.overflow == "pack"

    @property
    def tokenizes(self) -> bool:
        """False for a curation job: one that writes no ids, and has no filter that needs tokens."""
        return self.output.writes_ids or filters_by_tokens(
            [self.clean, *(each.clean for each in self.features.values())]
        )

    @property
    def audits(self) -> list[Audit]:
        return self.chosen_task.audits if self.tokenizes else []

    @property
    def counts_tokens(self) -> bool:
        """Whether the run builds a vocabulary, rather than taking one as it is."""
        return self.preprocessor.encoder.counts_tokens

    @property
    def features(self) -> dict[str, FeatureSettings]:
        """The section of each of the task's features."""
        return {feature.name: getattr(self, feature.name) for feature in self.chosen_task.features}

    def _sequence_of(self, feature: str) -> SequenceSettings:
        """The `sequence` section as it applies to a feature."""
        own = self.features[feature]
        unfit = ["add_special_tokens"] * bool(own.tokenizer) + ["pad_value"] * own.has_own_vocabulary
        sequence = self.sequence.without(unfit)
        return sequence.updated(max_length=own.max_length) if own.max_length else sequence

    def clean_of(self, feature: str) -> CleanSettings:
        """The `clean` section as it applies to a feature."""
        own = self.features[feature]
        if not own.clean:
            return self.clean.without(keys_of_steps(lambda step: step.compares_records))
        defaults = (own.tokenizer or self.tokenizer).defaults.get("clean", {})
        unset = {key: value for key, value in defaults.items() if not own.clean.is_given(key)}
        return own.clean.updated(**unset, mask=sorted({*own.clean.mask, *self.clean.mask}))  # masks hold for all texts

    def _cleaner(self, clean: CleanSettings) -> Cleaner:
        if not (names := self.names_to_forget.names):
            return clean.cleaner
        step = CLEANING_STEPS.build("forget", clean, names=names, placeholders=(self.vocabulary.oov_token,))
        return clean.cleaner.with_own(Cleaner(steps=(step,)))

    @cached_property
    def names_to_forget(self) -> Names:
        """None while they are still in their file."""
        return Names(() if isinstance(self.vocabulary.forget, str) else self.vocabulary.forget)

    def masked(self, message: str) -> str:
        """A message that may quote the input, fit to be shown or stored."""
        return self.names_to_forget.pattern.sub(lambda _: self.vocabulary.oov_token, self.clean.masked(message))

    def _own_encoder(self, feature: str, own: FeatureSettings) -> TextEncoder:
        lineage = {key: getattr(self.vocabulary, key) for key in ("reuse", "extend", "forget")}
        return TextEncoder(
            fields=(TextField(feature),),
            cleaner=self._cleaner(self.clean_of(feature)),
            tokenizer=own.tokenizer or self.tokenizer,
            vocabulary=(own.vocabulary or self.vocabulary.without(["expand"])).model_copy(update=lineage),
            folder=f"{feature}/" if own.has_own_vocabulary else "",
        )

    @property
    def has_open_length(self) -> bool:
        """Whether no `max_length` is set where one could cut a record, so that the longest record decides it."""
        may_cut = self.sequence.overflow == "truncate" or self.chosen_task.is_chat
        return may_cut and not self.sequence.is_given("max_length")

    @property
    def measures_lengths(self) -> bool:
        return self.has_open_length or any(each.percentile for each in self.preprocessor.sequences.values())

    @property
    def functions(self) -> list[Function]:
        """The user's own functions, in any section."""
        return functions_of((self.clean, self.tokenizer, *self.features.values()))

    def with_files_loaded(self) -> Self:
        """The config with the content of its small files, such as stop words and code, in place of their names."""
        sections = {}
        for name in ("clean", "tokenizer", "vocabulary", *FEATURES):
            try:
                sections[name] = getattr(self, name).with_files_loaded()
            except UserError as error:
                raise UserError(f"{name}: {error}") if name in FEATURES else error from None
        return self.updated(**sections)

    def as_requested(self) -> dict[str, Any]:
        """The settings that the user gave, as JSON: without what their tokenizer or task implies, and with `{date}`."""

        def undated(value: Any) -> Any:
            if isinstance(value, dict):
                return {undated(key): undated(each) for key, each in value.items()}
            if not isinstance(value, list):
                return self._undated_paths.get(value, value)
            is_dated = any(isinstance(each, str) and each in self._undated_paths for each in value)
            return list(dict.fromkeys(map(undated, value)) if is_dated else map(undated, value))  # a range stands once

        given, task = self.model_dump(mode="json", exclude_unset=True, exclude={"runner"}), self.chosen_task
        length = {"max_length": task.default_length} if self.sequence.overflow == "window" else {}
        for implied in (self.tokenizer.defaults, task.required, task.defaults, {"sequence": length}):
            for section, values in implied.items():
                given[section] = {
                    key: each for key, each in given[section].items() if (key, each) not in values.items()
                }
        return dict(undated(given))

    @property
    def reads_one_day(self) -> bool:
        """Whether train's paths name one day each, and so none of yesterday's files."""
        paths = [path for each in self.source.members.values() for path in each.files.get(TRAIN, ())]
        return bool(paths) and all(has_one_day(self._undated_paths.get(path, "")) for path in paths)

    @property
    def selects_by_date(self) -> bool:
        """Whether a condition or a query has a date."""
        sources = (self.input, *self.input.sources.values())
        return any(
            text in self._undated_paths for each in sources for text in (each.where, each.sql and each.sql.query)
        )

    def updated(self, **changes: Any) -> Self:
        config = super().updated(**changes)
        config._undated_paths, config._date = self._undated_paths, self._date
        return config

    def with_data(self, paths: Mapping[str, str]) -> Self:
        """The config with these files, by split, in place of all its own. They hold data from memory."""
        if self.input.sources:
            raise UserError("data is one source; remove input.sources")
        file_keys = [*FORMATS.section_fields(), *(key for source in SOURCES.values() for key in source.own_keys())]
        cuts = {split: cut for split, cut in self.source.cuts.items() if split not in paths}
        kept = {key: getattr(self.input, key) for key in self.input.model_fields_set - {"paths", "format", *file_keys}}
        try:
            config = self.updated(input=kept | {"splits": cuts | dict(paths)}, task=self.chosen_task.name)
        except ValidationError as error:
            raise UserError(explain(error)) from None
        config._undated_paths = self._undated_paths | dict.fromkeys(paths.values(), "data")
        return config

    def with_settings(self, changes: Sections) -> Self:
        """A validated copy with some new values."""
        try:
            return self.updated(**{name: getattr(self, name).updated(**values) for name, values in changes.items()})
        except ValidationError as error:
            raise UserError(explain(error)) from None

    def sequence_for(self, length: int | str | None) -> SequenceSettings:
        """The `sequence` section for rows of this length, with no default left open."""
        stride = self.sequence.stride
        if isinstance(length, int) and not self.sequence.is_given("stride"):
            stride = int(length * self.chosen_task.default_overlap)
        sequence = self.sequence.updated(max_length=length, add_special_tokens=self.adds_special_tokens, stride=stride)
        # A causal model's tokenizer pads in front only for generating.
        return sequence.updated(padding=sequence.padding) if self.chosen_task.is_causal else sequence

    @field_validator("name")
    @classmethod
    def _one_folder(cls, name: str) -> str:
        if not name.isprintable() or not name.strip() or name.startswith(".") or set(name) & set("/\\@*?[]"):
            raise ValueError("a name is one folder's name: it has none of / \\ @ * ? [ ] and starts with no dot")
        return name

    @field_validator("runner", mode="before")
    @classmethod
    def _options(cls, options: Any) -> Any:
        return {"runner": options} if isinstance(options, str) else options or {}

    @model_validator(mode="before")
    @classmethod
    def _fill_dependent_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        data = dict(given)
        for section in SECTIONS:
            value = data.get(section) or {}
            if not isinstance(value, dict | BaseModel):
                raise ValueError(f"{section} is a section: it holds keys, one to a line and indented")
            data[section] = value.model_dump(exclude_unset=True) if isinstance(value, BaseModel) else dict(value)
        fill_implied(data)
        return data

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        check_config(self)
        return self


def explain(error: ValidationError) -> str:
    """A line for each wrong key. A runner option or a URL is never quoted, as it may be a secret."""
    problems: dict[str, str] = {}
    for problem in error.errors():
        depth = 4 if "sources" in problem["loc"] else 3 if {"splits", "sql", *FEATURES} & set(problem["loc"]) else 2
        key = ".".join(map(str, problem["loc"][:depth]))
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if (
            not isinstance(problem["input"], dict)
            and not key.startswith("runner")
            and "://" not in str(problem["input"])
        ):
            message += f" (got {problem['input']!r})"
        problems.setdefault(key, message)
    return "\n".join(f"{key}: {message}" if key else message for key, message in problems.items())
