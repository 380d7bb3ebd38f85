"""`kind: morph`: Korean morphemes, as an analyzer finds them."""

from .kind import Morph
from .settings import AnalyzerSettings, MorphSettings

__all__ = ["AnalyzerSettings", "Morph", "MorphSettings"]
