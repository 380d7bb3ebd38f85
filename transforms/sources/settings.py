"""The `input` section."""

from typing import Self

from pydantic import model_validator

from ..settings import Settings, flat_section
from ..tasks.task import TASKS, implied_task
from .formats import FORMATS
from .source import SOURCES, Source


class InputSettings(flat_section(SOURCES, TASKS, FORMATS), Settings):  # type: ignore[misc]
    """Which records to read, and which of their columns. Each source, task and format declares its own keys."""

    def to_source(self, task: str | None = None) -> Source:
        """The source that reads the records for this task; by default, for the one that the keys imply."""
        format_keys = {key: getattr(self, key) for key in self.changed(FORMATS.section_fields())}
        chosen_task = TASKS.build(task or implied_task(dict(self)), self)
        return SOURCES.build(self._source_name, self, task=chosen_task, format_keys=format_keys)

    @property
    def _source_name(self) -> str:
        return next((name for name, source in SOURCES.items() if self.changed(source.own_keys())), list(SOURCES)[-1])

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (source := self.to_source()).reads_files:
            others = [key for name, each in SOURCES.items() if name != source.name for key in each.own_keys()]
            for key in self.changed(["paths", "format", "weights", *others]) + ["splits"] * bool(source.files):
                raise ValueError(f"{key} does not apply beside {self.changed(source.own_keys())[0]}; keep one")
        return self
