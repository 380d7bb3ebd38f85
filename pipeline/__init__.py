"""The job that builds a dataset version, and the reader of what it built."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .config.loading import load_config as load_config
    from .dataset.dataset import Dataset as Dataset
    from .job.stages import run as run

# Imported on first use, so that the command's help is quick and serving never imports Beam.
_MODULES = {"Dataset": "dataset.dataset", "load_config": "config.loading", "run": "job.stages"}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
