"""The counts that a task reports of its labels."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Audit:
    """The counts by which a task shows how well its labels survived tokenizing."""

    name: str
    """Its key in the manifest's `splits.<split>`."""
    explanation: str
    counts: Mapping[str, str]
    """Each count's name, and the words that follow its number in the summary."""
    prefix: str = ""
    """What starts the counts' names in a batch's stats, if not `name`."""

    def key(self, count: str) -> str:
        """The name of one of the counts in a batch's stats."""
        return f"{self.prefix or self.name}.{count}"
