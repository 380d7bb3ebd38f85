"""The registry of sources."""

from typing import Any

from .source import Files, Source

# The first that has a key in the `input` section is chosen, or else the last.
SOURCES: list[Source[Any]] = [
    Files(),
]
