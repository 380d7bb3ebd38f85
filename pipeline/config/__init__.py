"""The config: its model, and loading it from YAML files and overrides."""

from .loading import load_config
from .model import SECTIONS, Config, Gates

__all__ = ["SECTIONS", "Config", "Gates", "load_config"]
