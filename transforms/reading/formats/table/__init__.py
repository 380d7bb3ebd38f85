"""`format: csv` and `format: tsv`."""

from .format import Csv, Tsv

__all__ = ["Csv", "Tsv"]
