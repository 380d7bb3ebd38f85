"""The keys of the `input` section that hold for every format."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..core.columns import PAIR, TRAIN, TextField
from ..settings import IsVerbatim, Names, Settings
from ..tasks.registry import TASKS, implied_task
from ..tasks.task import Task

LabelType = Literal["class", "int", "float", "multi"]
Share = Annotated[float, Field(strict=True)]


def _spelt_out(names: Any) -> Any:
    """Turn the booleans that YAML makes of true and false back into words."""
    return [str(name).lower() if isinstance(name, bool) else name for name in names] if type(names) is list else names


def _chosen(text: Any) -> Any:
    """Refuse the key that `malmoi init` leaves open, and take a list of one column for that column."""
    if text is None or text in ([], ()):
        raise ValueError("it is left open; name the column that holds the text")
    return text[0] if isinstance(text, list | tuple) and len(text) == 1 else text


class CorpusSettings(Settings):
    """Which files to read, and which of their columns. A key's description is its comment in `malmoi init`."""

    paths: Names = ()
    splits: dict[str, Share | Names] = Field(default={})
    split_by: str | None = None
    weights: dict[str, Annotated[float, Field(ge=0, le=100)]] = Field(default={})
    format: str | None = None
    text: Annotated[str | tuple[str, ...], BeforeValidator(_chosen)] = Field(
        default="text", description="the column to tokenize"
    )
    join: Annotated[str | None, IsVerbatim()] = Field(default=None, description="between the parts of one text")
    text_pair: str | None = Field(default=None, description="encoded with the text, as [CLS] text [SEP] pair [SEP]")
    label: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = Field(
        default=None, description="becomes the column `labels`"
    )
    label_type: LabelType | None = Field(default=None, description="of the labels")
    label_names: Annotated[Names | None, BeforeValidator(_spelt_out)] = None
    keep: Names = Field(default=(), description="copied to the output")

    _task: str | None = None

    @classmethod
    def added_keys(cls) -> list[str]:
        """The keys that a format's or a source's model adds to those of this class."""
        return [key for key in cls.model_fields if key not in CorpusSettings.model_fields]

    @property
    def files(self) -> dict[str, tuple[str, ...]]:
        """The patterns of each split that has files of its own."""
        if self.paths:
            return {TRAIN: self.paths, **{k: v for k, v in self.splits.items() if isinstance(v, tuple)}}
        return {name: source for name, source in self.splits.items() if isinstance(source, tuple)}

    @property
    def shares(self) -> dict[str, float]:
        """The share of each split that is cut from train."""
        return {name: source for name, source in self.splits.items() if isinstance(source, float)}

    @property
    def split_names(self) -> list[str]:
        return sorted({*self.files, *self.shares}, key=lambda name: (name != TRAIN, name))

    @property
    def task(self) -> Task:
        """The task that the records are read for: the one that a config names, or else the one that the keys imply."""
        return TASKS[self._task] if self._task else implied_task(vars(self))

    def read_for(self, task: str | None) -> None:
        """Note the task that a config names."""
        self._task = task

    @property
    def text_fields(self) -> dict[TextField, str | tuple[str, ...]]:
        """A record's text fields, each with the input's column that holds it, or the columns."""
        return self.task.text_fields(vars(self))

    @property
    def is_pair(self) -> bool:
        return PAIR in self.text_fields

    @property
    def main_fields(self) -> list[TextField]:
        """The text fields that go into `input_ids`."""
        return [field for field in self.text_fields if field.is_main]

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The input's columns that hold the labels, be those of records or of words."""
        return self.task.label_columns(vars(self))

    @property
    def has_several_labels(self) -> bool:
        return self.label_type == "multi" or isinstance(self.label, tuple)

    @model_validator(mode="after")
    def _check_splits(self) -> Self:
        for name in self.splits:
            if not re.fullmatch(r"\w+", name) or name == "all":  # as Hugging Face datasets demands
                raise ValueError(f"splits: {name!r} cannot name a split; use letters, digits and _, and not 'all'")
        if self.paths and TRAIN in self.splits:
            raise ValueError("paths and splits.train both name the training files; keep one")
        if self.shares and self.files and TRAIN not in self.files:
            raise ValueError("splits: shares are cut from train, so train needs paths")
        if self.shares and (min(self.shares.values()) <= 0 or sum(self.shares.values()) >= 1):
            raise ValueError("splits: each share must be above 0, and together below 1; the rest stays in train")
        if self.split_by and not self.shares:
            raise ValueError("split_by decides shares, and splits has none; add one, such as validation: 0.1")
        return self

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if not self.label_columns and (keys := self.changed(["label_type", "label_names"])):
            raise ValueError(f"{keys[0]} needs label, the column that holds the labels")
        if self.label_names is not None and self.label_type not in (None, "class", "multi"):
            raise ValueError(f"label_names are classes, but label_type is {self.label_type}; remove one")
        if isinstance(self.label, tuple) and (self.label_names or self.label_type not in (None, "multi")):
            raise ValueError("label is a list of 0/1 columns, which are the classes; remove label_names and label_type")
        for key in ("label_names", "keep", "label_columns"):
            names = getattr(self, key) or ()
            if len(set(names)) < len(names):
                raise ValueError(f"{key.removesuffix('_columns')} holds a name twice")
        return self
