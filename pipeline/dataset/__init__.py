"""Using a stored version: its rows, its encoder, and what sets it apart from another."""

from .dataset import Dataset
from .diffing import diff

__all__ = ["Dataset", "diff"]
