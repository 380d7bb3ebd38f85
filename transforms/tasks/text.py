"""`task: text`: a text or a pair, with or without a label. For classification, regression and language modelling."""

from collections.abc import Mapping
from typing import Any

from .task import Task


class Text(Task):
    name = "text"

    def is_implied_by(self, input_keys: Mapping[str, Any]) -> bool:
        return True
