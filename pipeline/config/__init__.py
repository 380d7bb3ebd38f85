"""The config: its model, and loading it from YAML files and overrides."""

from .features import FEATURES, TextEncoder
from .loading import load_config
from .model import Config
from .sections import SECTIONS, Gates

__all__ = ["FEATURES", "SECTIONS", "Config", "Gates", "TextEncoder", "load_config"]
