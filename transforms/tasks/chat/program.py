"""The program of a child process that renders conversations for `renderers.py`."""

import gc
import sys
from collections.abc import Callable
from operator import methodcaller
from typing import Any


def load() -> Callable[[Any], Any]:
    sys.modules["torch"] = None  # type: ignore[assignment]  # transformers would import it, for seconds
    gc.set_threshold(50_000)  # a request is many small objects, and hardly any garbage that has cycles
    return methodcaller("answer")
