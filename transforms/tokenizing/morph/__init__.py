"""`kind: morph`: Korean morphemes, as an analyzer finds them."""

from .kind import AnalyzerSettings, Morph, MorphSettings

__all__ = ["AnalyzerSettings", "Morph", "MorphSettings"]
