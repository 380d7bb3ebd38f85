"""`format: csv`, `format: tsv` and `format: xlsx`."""

from .format import Csv, Tsv
from .workbook import Xlsx

__all__ = ["Csv", "Tsv", "Xlsx"]
