"""The `input` section."""

from typing import Annotated

from ..settings import as_bases, one_of
from ..tasks import TASKS
from .corpus import CorpusSettings
from .formats import FORMATS

_MODELS = [*(each.settings for each in FORMATS.values()), *(each.settings for each in TASKS.values())]


class InputSettings(*as_bases(_MODELS), CorpusSettings):  # type: ignore[misc]
    """Which files to read, and which of their columns. Each format and each task declares its own keys."""

    format: Annotated[str | None, one_of(FORMATS)] = None
