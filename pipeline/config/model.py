"""The whole config, and what follows from several of its sections."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, ValidationError, create_model, field_validator, model_validator

from malmoi.transforms.cleaning.settings import CleanSettings
from malmoi.transforms.core.columns import TEXT, TextField
from malmoi.transforms.errors import UserError
from malmoi.transforms.functions.function import Function, functions_of
from malmoi.transforms.sequences.settings import SequenceSettings
from malmoi.transforms.settings import Sections, Settings, one_of
from malmoi.transforms.sinks.settings import OutputSettings
from malmoi.transforms.sources.formats import FORMATS
from malmoi.transforms.sources.registry import SOURCES
from malmoi.transforms.sources.settings import InputSettings
from malmoi.transforms.tasks.registry import TASKS, implied_task
from malmoi.transforms.tasks.task import Task
from malmoi.transforms.tokenizers.registry import TOKENIZER_KINDS
from malmoi.transforms.tokenizers.settings import TokenizerSettings
from malmoi.transforms.vocabulary.settings import VocabularySettings

from .features import FEATURES, FeatureSettings, TextEncoder
from .rules import check_config
from .sections import SECTIONS, About, Gates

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
    tokenizer: TokenizerSettings = Field(default_factory=TokenizerSettings)
    vocabulary: VocabularySettings = Field(default_factory=VocabularySettings)
    sequence: SequenceSettings = Field(default_factory=SequenceSettings)
    output: OutputSettings = Field(default_factory=OutputSettings)
    gates: Gates = Field(default_factory=Gates)
    cache: bool | str = True
    runner: dict[str, Any] = Field(default_factory=dict, repr=False)

    _undated_paths: dict[str, str] = {}
    """Each path in which `{date}` was filled in -> the path as it was written."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """The config that a manifest holds. A key that its release did not have is at its default."""
        sections = {name: model.model_validate(stored[name]) for name, model in SECTIONS.items()}
        config = cls.model_construct(**{**stored, **sections})
        config.input.read_for(config.task)
        return config

    @property
    def chosen_task(self) -> Task:
        return self.input.task

    @property
    def adds_special_tokens(self) -> bool:
        """Whether rows get [CLS] and [SEP], or a pretrained tokenizer's own."""
        chosen = self.sequence.add_special_tokens
        return self.tokenizer.is_subword or self.input.is_pair if chosen is None else chosen

    @property
    def needs_special_tokens(self) -> bool:
        """Whether the vocabulary must have special tokens, for the rows the task or packing."""
        return self.adds_special_tokens or self.chosen_task.needs_special_tokens or self.sequence.overflow == "pack"

    @property
    def counts_tokens(self) -> bool:
        """Whether the run builds a vocabulary, rather than taking one as it is."""
        return self.encoder_of(TEXT.name).counts_tokens

    @property
    def features(self) -> dict[str, FeatureSettings]:
        """The section of each of the task's features."""
        return {feature.name: getattr(self, feature.name) for feature in self.chosen_task.features}

    @property
    def encoders(self) -> list[TextEncoder]:
        """The text's encoder, with all fields that are treated alike; then those of features that have their own."""
        own = [self._own_encoder(name, each) for name, each in self.features.items() if each.has_own_encoder]
        return self._behind_main_encoder(own)

    @property
    def vocabulary_encoders(self) -> list[TextEncoder]:
        """An encoder for each vocabulary, with all the fields that are counted for it."""
        return self._behind_main_encoder([each for each in self.encoders if each.folder])

    def encoder_of(self, name: str) -> TextEncoder:
        """The encoder of `text`, or of a feature."""
        main, *others = self.encoders
        return next((each for each in others if each.name == name), main)

    def sequence_of(self, feature: str) -> SequenceSettings:
        """The `sequence` section as it applies to a feature."""
        own = self.features[feature]
        unfit = ["add_special_tokens"] * bool(own.tokenizer) + ["pad_value"] * own.has_own_vocabulary
        sequence = self.sequence.without(unfit)
        return sequence.updated(max_length=own.max_length) if own.max_length else sequence

    def _behind_main_encoder(self, others: list[TextEncoder]) -> list[TextEncoder]:
        fields = tuple(field for field in self.input.text_fields if all(field not in each.fields for each in others))
        return [TextEncoder(fields, self.clean, self.tokenizer, self.vocabulary), *others]

    def _own_encoder(self, feature: str, own: FeatureSettings) -> TextEncoder:
        tokenizer = own.tokenizer or self.tokenizer
        clean = own.clean or self.clean.without(
            key for step in self.clean.steps if step.compares_records for key in step.keys
        )
        defaults = tokenizer.entry.defaults.get("clean", {}) if own.clean else {}
        clean = clean.updated(**{key: value for key, value in defaults.items() if not clean.is_given(key)})
        clean = clean.updated(mask=sorted({*clean.mask, *self.clean.mask}))  # which hold for all that is stored
        lineage = {key: getattr(self.vocabulary, key) for key in ("reuse", "extend")}
        vocabulary = (own.vocabulary or self.vocabulary).model_copy(update=lineage)
        folder = f"{feature}/" if own.has_own_vocabulary else ""
        return TextEncoder((TextField(feature),), clean, tokenizer, vocabulary, folder)

    @property
    def has_open_length(self) -> bool:
        """Whether no `max_length` is set where one could cut a record, so that the longest record decides it."""
        may_cut = self.sequence.overflow == "truncate" or self.chosen_task.packs_whole
        return may_cut and not self.sequence.is_given("max_length")

    @property
    def measures_lengths(self) -> bool:
        sequences = [self.sequence, *map(self.sequence_of, self.features)]
        return self.has_open_length or any(each.percentile for each in sequences)

    @property
    def needs_offsets(self) -> bool:
        return self.output.offsets or self.chosen_task.needs_offsets

    @property
    def compares_records(self) -> bool:
        """Whether records are compared, to find duplicates, or the records that train and another split both have."""
        return self.clean.deduplicate or len(self.input.split_names) > 1

    @property
    def matches_keys(self) -> bool:
        """Whether records are also compared by parts of their text, for near duplicates or contamination."""
        return any(step.lists_keys for step in self.clean.steps)

    @property
    def matches_records(self) -> bool:
        """Whether records are compared in any way."""
        return self.compares_records or self.matches_keys

    @property
    def functions(self) -> list[Function]:
        """The user's own functions, in any section."""
        sections = [self.clean, self.tokenizer]
        sections += [each for own in self.features.values() for each in (own.clean, own.tokenizer) if each]
        return [function for section in sections for function in functions_of(section)]

    def with_files_loaded(self) -> Self:
        """The config with the content of its small files, such as stop words and code, in place of their names."""
        return self.updated(
            **{name: getattr(self, name).with_files_loaded() for name in ("clean", "tokenizer", *FEATURES)}
        )

    def as_requested(self) -> dict[str, Any]:
        """The settings that the user gave, as JSON: without what their tokenizer or task implies, and with `{date}`."""

        def undated(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: undated(each) for key, each in value.items()}
            return list(map(undated, value)) if isinstance(value, list) else self._undated_paths.get(value, value)

        given, task = self.model_dump(mode="json", exclude_unset=True, exclude={"runner"}), self.chosen_task
        length = {"max_length": task.default_length} if self.sequence.overflow == "window" else {}
        for implied in (self.tokenizer.entry.defaults, task.required, {"sequence": length}):
            for section, values in implied.items():
                given[section] = {
                    key: each for key, each in given[section].items() if (key, each) not in values.items()
                }
        return dict(undated(given))

    def updated(self, **changes: Any) -> Self:
        config = super().updated(**changes)
        config._undated_paths = self._undated_paths
        return config

    def with_data(self, paths: Mapping[str, str]) -> Self:
        """The config with these Parquet files, by split, in place of all its own. They hold data from memory."""
        models = [each.settings for each in FORMATS.values()] + [each.settings for each in SOURCES]
        file_keys = {key for model in models for key in model.added_keys()}
        shares = {split: share for split, share in self.input.shares.items() if split not in paths}
        kept = {key: getattr(self.input, key) for key in self.input.model_fields_set - {"paths", "format", *file_keys}}
        try:
            config = self.updated(input=kept | {"splits": shares | dict(paths)}, task=self.chosen_task.name)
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

    def sequence_for(self, length: int | None) -> SequenceSettings:
        """The `sequence` section for rows of this length, with no default left open."""
        stride = self.sequence.stride
        if length and not self.sequence.is_given("stride"):
            stride = self.chosen_task.default_stride(length)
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
        if kind := TOKENIZER_KINDS.get(str(data["tokenizer"].get("kind"))):
            for section, defaults in kind.defaults.items():
                data[section] = {**defaults, **data[section]}
        _fill_from_task(data)
        for feature in FEATURES:
            _share_parent(data, feature)
        sequence = data["sequence"]
        if sequence.get("max_length", 0) is None and sequence.setdefault("padding", "none") in ("pre", "post"):
            sequence["max_length"] = "longest"  # as pad_sequences does with no maxlen
        return data

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        self.input.read_for(self.task)
        check_config(self)
        return self


def _fill_from_task(data: dict[str, Any]) -> None:
    """Set what the task implies in a config's raw sections, and refuse what contradicts it."""
    task = TASKS.get(str(data.get("task"))) or implied_task(data["input"])
    for section, values in task.required.items():
        for key, value in values.items():
            if data[section].get(key) not in (None, value):
                raise ValueError(f"the task {task.name} implies {section}.{key}: {str(value).lower()}; remove that key")
            data[section][key] = value
    if not task.reads_like(implied := implied_task(data["input"])):
        keys = " or ".join(f"input.{key}" for key in task.implying_keys)
        raise ValueError(
            f"task is {task.name}, but the input's keys are those of {implied.name}; remove task"
            + f", or set {keys}" * bool(keys)
        )
    may_inherit_length = data["vocabulary"].get("reuse") or data["vocabulary"].get("extend")
    if task.required.get("sequence", {}).get("overflow") == "window" and not may_inherit_length:
        data["sequence"].setdefault("max_length", task.default_length)


def _share_parent(data: dict[str, Any], feature: str) -> None:
    """A feature's vocabulary follows the text's parent. It may say so again, but not name another."""
    if isinstance(own := data[feature].get("vocabulary"), dict):
        for key in ("reuse", "extend"):
            if own.get(key) not in (None, data["vocabulary"].get(key)):
                raise ValueError(f"{feature}.vocabulary.{key}: both vocabularies have one parent; set vocabulary.{key}")
        if own.get("max_new_tokens") is not None:
            raise ValueError(f"{feature}.vocabulary.max_new_tokens is not supported; limit it with max_size")
        data[feature]["vocabulary"] = {key: value for key, value in own.items() if key not in ("reuse", "extend")}


def explain(error: ValidationError) -> str:
    """A line for each wrong key. A runner option's value is never quoted, as it may be a secret."""
    problems: dict[str, str] = {}
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"][: 3 if {"splits", *FEATURES} & set(problem["loc"]) else 2])
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if not isinstance(problem["input"], dict) and not key.startswith("runner"):
            message += f" (got {problem['input']!r})"
        problems.setdefault(key, message)
    return "\n".join(f"{key}: {message}" if key else message for key, message in problems.items())
