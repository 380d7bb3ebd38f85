"""The whole config: the transforms' settings, the gates, and the rules that span sections."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from malmoi.transforms.batches.columns import (
    LABELS,
    SOURCE_FILE,
    SOURCE_LINE,
    SPECIAL_TOKENS_MASK,
    TOKENS,
    shard_columns,
)
from malmoi.transforms.cleaning import CleanSettings
from malmoi.transforms.errors import UserError
from malmoi.transforms.functions import Function, functions_of
from malmoi.transforms.reading import FORMATS, CorpusSettings, InputSettings
from malmoi.transforms.sequences import SequenceSettings
from malmoi.transforms.settings import Integer, Sections, Settings, one_of
from malmoi.transforms.tasks import TASKS, Task, implied_task
from malmoi.transforms.tokenizing import TOKENIZER_KINDS, TokenizerSettings
from malmoi.transforms.vocabulary import VocabularySettings
from malmoi.transforms.writing import OutputSettings

Rate = Annotated[float, Field(ge=0, le=1)]


class Gates(Settings):
    """A run past one of these limits publishes nothing."""

    max_rejected_rate: Rate | None = 0.01
    max_oov_rate: Rate | None = None
    max_truncated_rate: Rate | None = None
    max_empty_rate: Rate | None = None
    max_unlabelled_rate: Rate | None = None
    min_records: Annotated[Integer, Field(ge=0)] | None = None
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
    "output": OutputSettings,
    "gates": Gates,
}


class Config(Settings):
    """All settings of a run."""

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
        stored = {"about": {}, **stored}
        sections = {name: model.model_validate(stored[name]) for name, model in SECTIONS.items()}
        return cls.model_construct(**{**stored, **sections})

    @property
    def chosen_task(self) -> Task:
        return TASKS[self.task] if self.task else self.input.task

    @property
    def adds_special_tokens(self) -> bool:
        """Whether rows get [CLS] and [SEP], or a pretrained tokenizer's own."""
        chosen = self.sequence.add_special_tokens
        return self.tokenizer.is_subword or self.input.is_pair if chosen is None else chosen

    @property
    def needs_special_tokens(self) -> bool:
        """Whether the vocabulary must have special tokens, for the rows or to end packed documents."""
        return self.adds_special_tokens or self.sequence.overflow == "pack"

    @property
    def counts_tokens(self) -> bool:
        """Whether the run builds a vocabulary, rather than taking one as it is."""
        return not (self.tokenizer.entry.is_pretrained or self.vocabulary.reuse)

    @property
    def compares_records(self) -> bool:
        """Whether records are compared, to drop duplicates or to count the evaluation records that train has too."""
        return self.clean.deduplicate or len(self.input.split_names) > 1

    @property
    def functions(self) -> list[Function]:
        """The user's own functions, in any section."""
        return [function for name in SECTIONS for function in functions_of(getattr(self, name))]

    def with_files_loaded(self) -> Self:
        """The config with the content of its small files, such as stop words and code, in place of their names."""
        return self.updated(clean=self.clean.with_files_loaded(), tokenizer=self.tokenizer.with_files_loaded())

    def as_requested(self) -> dict[str, Any]:
        """The settings that the user gave, as JSON: without what their tokenizer or task implies, and with `{date}`."""

        def undated(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: undated(each) for key, each in value.items()}
            return list(map(undated, value)) if isinstance(value, list) else self._undated_paths.get(value, value)

        given, task = self.model_dump(mode="json", exclude_unset=True, exclude={"runner"}), self.chosen_task
        for implied in (
            self.tokenizer.entry.defaults,
            task.required,
            {"sequence": {"max_length": task.default_length}},
        ):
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
        file_keys = {
            key for each in FORMATS.values() for key in each.settings.model_fields
        } - CorpusSettings.model_fields.keys()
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
        return self.sequence.updated(max_length=length, add_special_tokens=self.adds_special_tokens, stride=stride)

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
        sequence = data["sequence"]
        if sequence.get("max_length", 0) is None and sequence.setdefault("padding", "none") in ("pre", "post"):
            sequence["max_length"] = "longest"  # as pad_sequences does with no maxlen
        return data

    @model_validator(mode="after")
    def _refuse_ignored_settings(self) -> Self:
        for section, keys, why in self._ignored_settings():
            for key in getattr(self, section).changed(keys):
                raise ValueError(f"{section}.{key} does not apply {why}; remove it")
        return self

    def _ignored_settings(self) -> Iterator[tuple[str, list[str], str]]:
        """The keys that would have no effect in this config: their section, the keys, and why."""
        for section, keys in self.tokenizer.entry.ignored.items():
            yield section, list(keys), f"with tokenizer.kind: {self.tokenizer.kind}"
        if self.input.is_pair:
            yield (
                "clean",
                [key for step in self.clean.steps if not step.applies_to_pairs for key in step.keys],
                "to pairs",
            )
        else:
            yield "sequence", ["pair_truncation"], "without input.text_pair"
        if not self.input.is_pair or self.sequence.overflow != "window":
            yield "sequence", ["max_question_length"], "without pairs in windows"
        if not self.input.label:
            yield "gates", ["max_unlabelled_rate"], "without input.label"
        if self.sequence.overflow == "pack":
            why = "with sequence.overflow: pack, where a row holds several records"
            yield "input", ["text_pair", "label", "keep"], why
            yield "output", ["provenance"], why

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        unknown = sorted(set(self.vocabulary.fit_on).difference(self.input.split_names))
        if unknown and self.counts_tokens and self.input.files:  # `run` may yet be given data
            splits = ", ".join(self.input.split_names)
            raise ValueError(f"vocabulary.fit_on names the split {unknown[0]}, but the splits are: {splits}")
        if self.vocabulary.oov == "last" and self.needs_special_tokens:
            raise ValueError(
                "with special tokens [UNK] is id 1, so vocabulary.oov cannot be last; use first, "
                "or set sequence.add_special_tokens: false"
            )
        pad_value = self.sequence.pad_value or 0
        if self.vocabulary.extend and (isinstance(pad_value, str) or pad_value > 0):
            raise ValueError("with vocabulary.extend a new token could take sequence.pad_value; use 0 or less")
        for name in set(self.input.keep).intersection(self._own_columns()):
            raise ValueError(f"input.keep: the output has its own column {name}; rename the input's, or do not keep it")
        return self

    def _own_columns(self) -> list[str]:
        """The names that a kept column may not have."""
        is_written = {
            SOURCE_FILE: self.output.provenance,
            SOURCE_LINE: self.output.provenance,
            LABELS: bool(self.input.label),
            TOKENS: self.output.tokens,
            SPECIAL_TOKENS_MASK: self.output.special_tokens_mask,
        }
        return [column.name for column in shard_columns(self.chosen_task.columns) if is_written.get(column, True)]


def _fill_from_task(data: dict[str, Any]) -> None:
    """Set what the task implies in a config's raw sections, and refuse what contradicts it."""
    task = TASKS.get(str(data.get("task"))) or implied_task(data["input"])
    for section, values in task.required.items():
        for key, value in values.items():
            if data[section].get(key) not in (None, value):
                raise ValueError(f"the task {task.name} implies {section}.{key}: {str(value).lower()}; remove that key")
            data[section][key] = value
    if (implied := implied_task(data["input"])) is not task:
        raise ValueError(f"task is {task.name}, but the input's keys are those of {implied.name}; remove task")
    may_inherit_length = data["vocabulary"].get("reuse") or data["vocabulary"].get("extend")
    if task.default_length != Task.default_length and not may_inherit_length:
        data["sequence"].setdefault("max_length", task.default_length)


def explain(error: ValidationError) -> str:
    """A line for each wrong key. A runner option's value is never quoted, as it may be a secret."""
    problems: dict[str, str] = {}
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"][: 3 if "splits" in problem["loc"] else 2])
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if not isinstance(problem["input"], dict) and not key.startswith("runner"):
            message += f" (got {problem['input']!r})"
        problems.setdefault(key, message)
    return "\n".join(f"{key}: {message}" if key else message for key, message in problems.items())
