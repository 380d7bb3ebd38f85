"""The config: its model, and loading it from YAML files and overrides."""

from .loading import load_config
from .model import Config, Gates

__all__ = ["Config", "Gates", "load_config"]
