"""The `output` section."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from ..settings import Integer, IsPath, Settings, one_of
from .registry import SINKS

MAX_SHARDS = 99_999


class OutputSettings(Settings):
    """Where the shards go, in which formats, and with which further columns."""

    path: Annotated[str, IsPath()] = "datasets"
    formats: Annotated[tuple[Annotated[str, one_of(SINKS)], ...], Field(min_length=1)] = ("parquet",)
    num_shards: Annotated[Integer, Field(ge=1, le=MAX_SHARDS)] | None = None
    shuffle_seed: Annotated[Integer, Field(ge=0, lt=2**64)] | None = None
    tokens: bool = False
    offsets: bool = False
    special_tokens_mask: bool = False
    one_hot: bool = False
    provenance: bool = False

    @property
    def formats_with_text(self) -> list[str]:
        return [name for name in self.formats if SINKS[name].needs_text]

    @field_validator("formats", mode="before")
    @classmethod
    def _each_once(cls, formats: Any) -> Any:
        listed = [formats] if isinstance(formats, str) else formats
        return sorted({str(name).lower() for name in listed}) if isinstance(listed, list | tuple) else listed
