"""The `sequence` section, and the columns that rows have only if asked."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ..errors import UserError
from ..settings import Integer, IsVerbatim, Settings
from ..vocabulary.vocabulary import Vocabulary

MAX_LENGTH = 1 << 24


class SequenceSettings(Settings):
    """How a record's ids become rows."""

    max_length: int | str | None = 128
    padding: Literal["post", "pre", "none"] = "post"
    truncating: Literal["post", "pre"] = "post"
    pad_value: int | str | None = None
    add_special_tokens: bool | None = None
    pair_truncation: Literal["longest_first", "only_first", "only_second"] = "longest_first"
    overflow: Literal["truncate", "window", "pack"] = "truncate"
    stride: Annotated[Integer, Field(ge=0)] = 0
    max_question_length: Annotated[Integer, Field(ge=1)] = 64
    label_all_tokens: bool = False
    separator: Annotated[str | None, IsVerbatim()] = None

    @property
    def percentile(self) -> float | None:
        """The percentile of the records' lengths that `max_length` names, if it names one. `longest` is the 100th."""
        if not isinstance(self.max_length, str):
            return None
        return 100.0 if self.max_length == "longest" else float(self.max_length[1:])

    @property
    def limit(self) -> int | None:
        """`max_length` as a number or None. Raises ValueError if it is a percentile that is not yet measured."""
        if isinstance(self.max_length, str):
            raise ValueError(f"max_length: {self.max_length} is measured by the job; give a transform a number or None")
        return self.max_length

    def with_sides_of(self, vocabulary: Vocabulary) -> Self:
        """The settings that pad and cut at the ends which a pretrained tokenizer names, unless they name their own."""
        inputs = vocabulary.special_tokens.model_inputs
        in_front = {"padding": inputs.pads_in_front, "truncating": inputs.cuts_in_front}
        sides = {key: "pre" for key in in_front if in_front[key] and not self.is_given(key)}
        return self.updated(**sides) if sides and self.overflow != "pack" else self

    def check_may_cut(self) -> None:
        """Refuse to cut a record at a length that nobody chose. Only the job can measure a better one."""
        if not self.is_given("max_length"):
            raise UserError(
                f"a record has more than {self.max_length} tokens, and max_length is not set; set a length at which to "
                "cut, or None for no limit, or with a length overflow: window or pack"
            )

    @field_validator("max_length", mode="before")
    @classmethod
    def check_length(cls, value: Any) -> Any:
        text = str(value).strip().lower().replace("_", "")
        if value is None:
            return None
        if text.isdecimal() and 0 < int(text) <= MAX_LENGTH:
            return int(text)
        if text == "longest" or (re.fullmatch(r"p\d+(\.\d+)?", text) and 0 < float(text[1:]) <= 100):
            return text
        raise ValueError(f"expected a number from 1 to {MAX_LENGTH:,}, longest, a percentile such as p99, or null")

    @field_validator("pad_value", mode="before")
    @classmethod
    def _pad_value(cls, value: Any) -> Any:
        if value in (None, "after_vocabulary") or (type(value) is int and -(2**31) <= value < 2**31 - 1):
            return value
        raise ValueError("expected a whole number that fits in 32 bits, after_vocabulary, or null")

    @field_validator("padding", mode="before")
    @classmethod
    def _no_padding(cls, value: Any) -> Any:
        return "none" if value is None or value is False else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.overflow != "truncate" and self.max_length is None:
            raise ValueError(f"overflow: {self.overflow} needs a max_length")
        if self.stride and self.overflow != "window":
            raise ValueError("stride applies only with overflow: window")
        if self.overflow == "pack" and self.truncating == "pre":
            raise ValueError("overflow: pack cuts nothing off, so truncating does not apply")
        return self


class OptionalColumns(Settings):
    """The keys of the `output` section that add a column which follows from the text."""

    tokens: bool = False
    offsets: bool = False
    special_tokens_mask: bool = False
    one_hot: bool = False
