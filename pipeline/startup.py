"""Shortens the command's start, which is much of a small job's time. For the command's own process only."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Beam imports each of these if it is installed, which doubles its import time.
_CLOUD_LIBRARIES = (
    "google.cloud",
    "google.auth",
    "google.api_core",
    "apitools",
    "boto3",
    "botocore",
    "pandas",
    "scipy",
)


@contextmanager
def quick_imports() -> Iterator[None]:
    """Imports make a great many objects that live to the end; looking for garbage among them is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def hide_cloud_libraries() -> None:
    """A local run on local files then starts as it would without the extras."""
    sys.meta_path.insert(0, _Hider())


class _Hider:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in _CLOUD_LIBRARIES:
            raise ModuleNotFoundError(f"{name} is not used by a local run", name=name)
