"""The whole config: the transforms' settings, the gates, and the rules that span sections."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from malmoi.transforms.batches import COLUMNS
from malmoi.transforms.cleaning.settings import CleanSettings
from malmoi.transforms.reading.settings import InputSettings
from malmoi.transforms.sequences.settings import SequenceSettings
from malmoi.transforms.settings import Settings
from malmoi.transforms.tokenizing.settings import TokenizerSettings
from malmoi.transforms.vocabulary.settings import VocabularySettings
from malmoi.transforms.writing.settings import OutputSettings

Rate = Annotated[float, Field(ge=0, le=1)]

_TOKEN_FILTERS = ("clean.stopwords", "clean.min_token_length")
IGNORED_BY_KIND: dict[str, tuple[str, ...]] = {
    "syllable": ("clean.min_token_length",),
    "jaso": ("clean.min_token_length",),
    "wordpiece": (*_TOKEN_FILTERS, "vocabulary.oov", "vocabulary.oov_buckets"),
    "pretrained": (
        *_TOKEN_FILTERS,
        *(f"vocabulary.{key}" for key in VocabularySettings.model_fields if key != "reuse"),
    ),
}
SQUAD_LENGTH = 384
_SQUAD = {"sequence.overflow": "window", "sequence.pair_truncation": "only_second", "output.offsets": True}
_SECTIONS = ("input", "clean", "tokenizer", "vocabulary", "sequence", "output", "gates")


class Gates(Settings):
    """A run past one of these rates, in any split, publishes nothing."""

    max_rejected_rate: Rate | None = 0.01
    max_oov_rate: Rate | None = None
    max_truncated_rate: Rate | None = None


class Config(Settings):
    name: str = "dataset"
    input: InputSettings = Field(default_factory=InputSettings)
    clean: CleanSettings = Field(default_factory=CleanSettings)
    tokenizer: TokenizerSettings = Field(default_factory=TokenizerSettings)
    vocabulary: VocabularySettings = Field(default_factory=VocabularySettings)
    sequence: SequenceSettings = Field(default_factory=SequenceSettings)
    output: OutputSettings = Field(default_factory=OutputSettings)
    gates: Gates = Field(default_factory=Gates)
    cache: bool | str = True
    runner: dict[str, Any] = Field(default_factory=dict, repr=False)

    @property
    def special_tokens(self) -> bool:
        """Whether rows get [CLS] and [SEP], or a pretrained tokenizer's own."""
        chosen = self.sequence.add_special_tokens
        return self.tokenizer.is_subword or self.input.is_pair if chosen is None else chosen

    @property
    def reserves_special_tokens(self) -> bool:
        return self.special_tokens or self.sequence.overflow == "pack" or self.tokenizer.kind == "wordpiece"

    @property
    def compares_records(self) -> bool:
        """To drop duplicates, or to count the evaluation records that train has too."""
        return self.clean.deduplicate or len(self.input.split_names) > 1

    def get(self, key: str) -> Any:
        section, name = key.split(".")
        return getattr(getattr(self, section), name)

    def is_given(self, key: str) -> bool:
        section, name = key.split(".")
        return name in getattr(self, section).model_fields_set

    def replace(self, changes: dict[str, Any]) -> Self:
        """A copy with new values for dotted keys. They are not validated again."""
        config = self
        for key, value in changes.items():
            section, name = key.split(".")
            config = config.model_copy(update={section: getattr(config, section).model_copy(update={name: value})})
        return config

    def with_length(self, length: int | None) -> Self:
        """The config once `max_length` is a number, with the defaults that follow from it."""
        changes: dict[str, Any] = {"sequence.max_length": length, "sequence.add_special_tokens": self.special_tokens}
        if self.input.format == "squad" and length and not self.is_given("sequence.stride"):
            changes["sequence.stride"] = length // 3
        return self.replace(changes)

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
        for section in _SECTIONS:
            value = data.get(section) or {}
            if not isinstance(value, dict | BaseModel):
                raise ValueError(f"{section} is a section: it holds keys, one to a line and indented")
            data[section] = value.model_dump(exclude_unset=True) if isinstance(value, BaseModel) else dict(value)
        sequence = data["sequence"]
        if data["tokenizer"].get("kind") == "pretrained":
            data["clean"].setdefault("normalize", "none")
        if data["input"].get("format") == "squad":
            if not (data["vocabulary"].get("reuse") or data["vocabulary"].get("extend")):  # else a parent may decide
                sequence.setdefault("max_length", SQUAD_LENGTH)
            for key, value in _SQUAD.items():
                section, name = key.split(".")
                if data[section].setdefault(name, value) != value:
                    raise ValueError(f"input.format: squad implies {key}: {str(value).lower()}; remove {key}")
        if sequence.get("max_length", 0) is None and sequence.setdefault("padding", "none") in ("pre", "post"):
            sequence["max_length"] = "longest"  # as pad_sequences does with no maxlen
        return data

    @model_validator(mode="after")
    def _refuse_ignored_settings(self) -> Self:
        is_pair, kind = self.input.is_pair, self.tokenizer.kind
        ignored = dict.fromkeys(IGNORED_BY_KIND.get(kind, ()), f"with tokenizer.kind: {kind}")
        if not is_pair:
            ignored["sequence.pair_truncation"] = "without input.text_pair"
        if not is_pair or self.sequence.overflow != "window":
            ignored["sequence.max_question_length"] = "without pairs in windows"
        if is_pair:
            ignored["clean.sentences"] = "to pairs"
        if self.sequence.overflow == "pack":
            of_a_record = ("input.text_pair", "input.label", "input.keep", "output.provenance")
            ignored |= dict.fromkeys(of_a_record, "with sequence.overflow: pack, where a row holds several records")
        for key, why in ignored.items():
            section, name = key.split(".")
            if getattr(self, section).changed([name]):
                raise ValueError(f"{key} does not apply {why}; remove it")
        return self

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        if not self.input.files:
            raise ValueError("there is no input; set input.paths or input.splits")
        unknown = sorted(set(self.vocabulary.fit_on).difference(self.input.split_names))
        if unknown and self.tokenizer.kind != "pretrained" and not self.vocabulary.reuse:
            splits = ", ".join(self.input.split_names)
            raise ValueError(f"vocabulary.fit_on names the split {unknown[0]}, but the splits are: {splits}")
        if self.vocabulary.oov == "last" and self.reserves_special_tokens:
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
        is_written = {
            **dict.fromkeys(("source", "line"), self.output.provenance),
            "labels": bool(self.input.label),
            "tokens": self.output.tokens,
            "example_id": self.input.format == "squad",
        }
        return [name for name in COLUMNS if is_written.get(name, True)]
