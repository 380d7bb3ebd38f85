"""`malmoi init`: suggesting a commented config for some input files, and showing what it will read."""

from .config import Suggestion, suggest
from .preview import preview

__all__ = ["Suggestion", "preview", "suggest"]
