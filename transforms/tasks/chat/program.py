"""The program of a child process that renders conversations for `renderers.py`."""

import sys
from collections.abc import Callable
from operator import methodcaller
from typing import Any


def load() -> Callable[[Any], Any]:
    sys.modules["torch"] = None  # type: ignore[assignment]  # transformers would import it, for seconds
    return methodcaller("answer")
