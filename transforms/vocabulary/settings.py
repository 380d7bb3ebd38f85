"""The `vocabulary` section."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_serializer, model_validator

from ..core.columns import TRAIN
from ..errors import UserError
from ..settings import Integer, IsPath, IsVerbatim, Names, Settings
from ..storage import composed, read_setting

LATEST = "latest"
_MOST_NAMES = 5_000

TokenName = Annotated[str, Field(pattern=r"^\S+$"), IsVerbatim()]
DatasetName = Annotated[str | None, IsPath(unless=lambda value, folder: value == LATEST)]


class VocabularySettings(Settings):
    """Which tokens get an id, and what becomes of the others."""

    max_size: Annotated[Integer, Field(ge=2, lt=2**31)] | None = 50_000
    min_frequency: Annotated[Integer, Field(ge=1)] = 1
    oov: Literal["first", "last", "drop"] = "first"
    oov_buckets: Annotated[Integer, Field(ge=0, le=10_000_000)] = 0
    pad_token: TokenName = "[PAD]"
    oov_token: TokenName = "[UNK]"
    fit_on: Annotated[Names, Field(min_length=1)] = (TRAIN,)
    reuse: DatasetName = None
    extend: DatasetName = None
    max_new_tokens: Annotated[Integer, Field(ge=0)] | None = None
    expand: Annotated[Integer, Field(ge=1, le=1_000_000)] | None = None
    forget: Annotated[tuple[str, ...] | str, IsPath(), Field(repr=False)] = ()
    """Names, or a file of them."""

    def with_files_loaded(self) -> Self:
        """The settings with each word of the names to forget."""
        if not self.forget:
            return self
        text = read_setting("vocabulary.forget", self.forget) if isinstance(self.forget, str) else " ".join(self.forget)
        words = sorted({word.strip(".") for word in re.split(r"[\s,;]+", text)} - {""})
        if any(len(composed(word)) < 2 for word in words) or len(words) > _MOST_NAMES:
            raise UserError(
                f"vocabulary.forget takes up to {_MOST_NAMES:,} words of at least two letters; one letter alone would "
                "erase too much"
            )
        return self.updated(forget=words)

    @field_serializer("forget", when_used="json")
    def _never_stored(self, names: object) -> list[str]:
        return []

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [self.pad_token, self.oov_token, "[CLS]", "[SEP]", "[MASK]"]
        if len(set(names)) < len(names):
            raise ValueError("pad_token and oov_token must differ from each other and from [CLS], [SEP] and [MASK]")
        if self.oov == "drop" and self.oov_buckets:
            raise ValueError("oov: drop leaves no unknown tokens for oov_buckets; remove one")
        if self.reuse and self.extend:
            raise ValueError("reuse keeps a vocabulary as it is and extend adds to it; choose one")
        if self.max_new_tokens is not None and not self.extend:
            raise ValueError("max_new_tokens applies only with extend")
        return self
