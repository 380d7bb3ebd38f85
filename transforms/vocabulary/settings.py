"""The `vocabulary` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..core.columns import TRAIN
from ..settings import Integer, IsPath, IsVerbatim, Names, Settings

LATEST = "latest"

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
