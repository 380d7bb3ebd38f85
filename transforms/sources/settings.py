"""The `input` section."""

from typing import Annotated, Any, Self

from pydantic import model_validator

from ..core.columns import TRAIN
from ..settings import as_bases, one_of
from ..tasks.registry import TASKS
from .corpus import CorpusSettings
from .formats import FORMATS
from .registry import SOURCES
from .source import Files, Source

_MODELS = [each.settings for registry in (FORMATS.values(), TASKS.values(), SOURCES) for each in registry]


class InputSettings(*as_bases(_MODELS), CorpusSettings):  # type: ignore[misc]
    """Which records to read, and which of their columns. Each format, task and source declares its own keys."""

    format: Annotated[str | None, one_of(FORMATS)] = None

    @property
    def source(self) -> Source[Any]:
        return next((each for each in SOURCES if self.changed(each.keys)), SOURCES[-1])

    @property
    def reads_files(self) -> bool:
        return isinstance(self.source, Files)

    @property
    def split_names(self) -> list[str]:
        return super().split_names if self.reads_files else [TRAIN, *sorted(self.shares)]

    @model_validator(mode="after")
    def _refuse_keys_of_other_sources(self) -> Self:
        if not self.reads_files:
            others = [key for each in SOURCES if each is not self.source for key in each.keys]
            for key in self.changed(["paths", "format", "weights", *others]) + ["splits"] * bool(self.files):
                raise ValueError(f"{key} does not apply beside {self.changed(self.source.keys)[0]}; keep one")
        return self
