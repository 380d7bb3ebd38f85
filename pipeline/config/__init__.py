"""The config: its model, and loading it from YAML files and overrides."""

from .loading import load_config
from .model import Config
from .sections import SECTIONS, Gates
from .target import TARGET_FOLDER, Side

__all__ = ["SECTIONS", "TARGET_FOLDER", "Config", "Gates", "Side", "load_config"]
