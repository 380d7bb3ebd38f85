"""Settings of the whole process that make a run quicker. They are the command's to make, not a library's."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Beam and pygal import each of these if it is installed, which doubles their import time.
_UNUSED_LIBRARIES = (
    *("google.cloud", "google.auth", "google.api_core", "apitools", "boto3", "botocore"),
    *("apache_beam.io.gcp.bigquery", "bson", "pandas", "scipy", "lxml", "IPython"),
)


def tune_memory() -> None:
    """Each chunk needs the same large arrays again, and by default the system takes their pages back in between.

    Must be called before NumPy and Arrow are imported.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here multiplies matrices
    if platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # so that it reuses what NumPy frees
        for option, value in ((_M_TRIM_THRESHOLD, 64 << 20), (_M_MMAP_THRESHOLD, 32 << 20)):
            ctypes.CDLL(None).mallopt(option, value)


@contextmanager
def quick_imports() -> Iterator[None]:
    """Imports make a great many objects that live to the end; looking for garbage among them is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(50_000)  # so are the many small collections while Beam builds a graph
        gc.enable()


def hide_cloud_libraries() -> None:
    """A local run on local files then starts as it would without the extras."""
    sys.meta_path.insert(0, _Hider())


class _Hider:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in _UNUSED_LIBRARIES:
            raise ModuleNotFoundError(f"{name} is not used by a local run", name=name)
