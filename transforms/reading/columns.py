"""The input's columns under our names."""

import json
from typing import Any

from ..batches.columns import KEPT, LABEL, SPLIT_KEY
from .corpus import CorpusSettings


def wanted_columns(settings: CorpusSettings) -> dict[str, str]:
    """The columns to read: each one's name in the batch -> its name in the input."""
    optional = {LABEL: settings.label, SPLIT_KEY: settings.split_by}
    return {
        **settings.text_columns,
        **{ours: theirs for ours, theirs in optional.items() if theirs},
        **{KEPT + name: name for name in settings.keep},
    }


def as_text(value: Any) -> str | None:
    """A value as JSON spells it, but a string as it is."""
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
