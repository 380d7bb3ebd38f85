"""The `clean` section."""

from collections.abc import Callable
from typing import Any, Self

from ..settings import Settings, flat_section
from .cleaner import CLEANING_STEPS, Cleaner
from .personal_data import mask_text
from .step import CleaningStep


class CleanSettings(flat_section(CLEANING_STEPS), Settings):  # type: ignore[misc]
    """What happens to text before it is tokenized, and which tokens are left out. Each step declares its own keys."""

    decontaminate_against: dict[str, dict[str, Any]] = {}
    """Benchmarks by name, each with the keys of a source."""

    @property
    def cleaner(self) -> Cleaner:
        """The steps that are switched on."""
        names = [name for name, step in CLEANING_STEPS.items() if step.is_on(name, self)]
        return Cleaner(steps=tuple(CLEANING_STEPS.build(name, self) for name in names))

    def with_files_loaded(self) -> Self:
        """The settings with each file's content in place of its name."""
        loaded = [step.with_files_loaded() for step in self.cleaner.steps if self.is_given(step.name)]
        return self.updated(**{step.name: getattr(step, step.name) for step in loaded})

    def masked(self, message: str) -> str:
        """A message that may quote the input, fit to be shown or stored."""
        return mask_text(message, self.mask)


def keys_of_steps(is_chosen: Callable[[type[CleaningStep]], bool]) -> list[str]:
    """The keys of `clean` that some of the steps have."""
    return list(
        dict.fromkeys(key for step in filter(is_chosen, CLEANING_STEPS.values()) for key in step.section_fields())
    )
