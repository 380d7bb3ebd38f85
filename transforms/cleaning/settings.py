"""The `clean` section."""

from typing import Any, Self

from ..functions.function import Function, with_functions
from ..settings import Settings, as_bases
from .step import CleaningStep
from .steps import CLEANING_STEPS


class CleanSettings(*as_bases(step.settings for step in CLEANING_STEPS), Settings):  # type: ignore[misc]
    """What happens to text before it is tokenized, and which tokens are left out. Each step declares its own keys."""

    @property
    def steps(self) -> list[CleaningStep[Any]]:
        """The steps that are switched on, in order."""
        return [step for step in CLEANING_STEPS if step.is_on(self)]

    def with_files_loaded(self) -> Self:
        """The settings with each file's content in place of its name."""
        loaded = {key: value for step in self.steps for key, value in step.load(self).items()}
        return with_functions(self.updated(**loaded), Function.loaded)

    def for_serving(self) -> Self:
        """The settings without the steps that only choose which records a dataset holds."""
        return self.without(key for step in self.steps if not step.applies_at_serving for key in step.keys)
