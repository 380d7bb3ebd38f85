"""The `input` section."""

import codecs
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from ..batches import TRAIN
from ..settings import Names, Settings

Format = Literal["text", "csv", "tsv", "jsonl", "json", "parquet", "squad"]
LabelType = Literal["class", "int", "float"]


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _spelt_out(names: Any) -> Any:
    """YAML reads true and false as booleans; as labels they are words."""
    return [str(name).lower() if isinstance(name, bool) else name for name in names] if type(names) is list else names


Regex = Annotated[str, Field(min_length=1), AfterValidator(_compiles)]
Share = Annotated[float, Field(strict=True)]


class InputSettings(Settings):
    """Which files to read, and which of their columns."""

    paths: Names = ()
    splits: dict[str, Share | Names] = Field(default={})
    split_by: str | None = None
    format: Format | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    quoting: bool | None = None
    columns: Names | None = None
    records: str | None = None
    document_separator: Regex | None = None
    text: str = "text"
    text_pair: str | None = None
    label: str | None = None
    label_type: LabelType | None = None
    label_names: Annotated[Names | None, BeforeValidator(_spelt_out)] = None
    keep: Names = ()

    @property
    def files(self) -> dict[str, tuple[str, ...]]:
        """The patterns of each split that has files of its own."""
        if self.paths:
            return {TRAIN: self.paths, **{k: v for k, v in self.splits.items() if isinstance(v, tuple)}}
        return {name: source for name, source in self.splits.items() if isinstance(source, tuple)}

    @property
    def shares(self) -> dict[str, float]:
        return {name: source for name, source in self.splits.items() if isinstance(source, float)}

    @property
    def split_names(self) -> list[str]:
        return sorted({*self.files, *self.shares}, key=lambda name: (name != TRAIN, name))

    @property
    def text_columns(self) -> dict[str, str]:
        """Our names for the texts -> the input's."""
        if self.format == "squad":
            return {"text": self.text if self.text != "text" else "question", "pair_text": self.text_pair or "context"}
        return {"text": self.text} | ({"pair_text": self.text_pair} if self.text_pair else {})

    @property
    def is_pair(self) -> bool:
        return len(self.text_columns) == 2

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"unknown encoding {name}; use a name such as utf-8, cp949 or utf-16") from None
        return codecs.lookup(name).name.removesuffix("-sig")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter and delimiter.lower() in ("tab", "\\t"):
            return "\t"
        if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
            raise ValueError("a delimiter is one ASCII character other than a quote or line end, or the word tab")
        return delimiter

    @model_validator(mode="after")
    def _check_splits(self) -> Self:
        for name in self.splits:
            if not re.fullmatch(r"\w+", name) or name == "all":  # as Hugging Face datasets demands
                raise ValueError(f"splits: {name!r} cannot name a split; use letters, digits and _, and not 'all'")
        if self.paths and TRAIN in self.splits:
            raise ValueError("paths and splits.train both name the training files; keep one")
        if self.shares and TRAIN not in self.files:
            raise ValueError("splits: shares are cut from train, so train needs paths")
        if self.shares and (min(self.shares.values()) <= 0 or sum(self.shares.values()) >= 1):
            raise ValueError("splits: each share must be above 0, and together below 1; the rest stays in train")
        if self.split_by and not self.shares:
            raise ValueError("split_by decides shares, and splits has none; add one, such as validation: 0.1")
        return self

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if not self.label and (keys := self.changed(["label_type", "label_names"])):
            raise ValueError(f"{keys[0]} needs label, the column that holds the labels")
        if self.label_names is not None and self.label_type not in (None, "class"):
            raise ValueError(f"label_names are classes, but label_type is {self.label_type}; remove one")
        for key in ("label_names", "keep"):
            names = getattr(self, key) or ()
            if len(set(names)) < len(names):
                raise ValueError(f"{key} holds a name twice")
        return self
