"""The table of formats."""

from typing import Any

from ..format import Format
from .json import Json, JsonLines
from .parquet import Parquet
from .squad import Squad
from .table import Csv, Tsv
from .text import PlainText

# A text file that looks like several of these is taken for the first.
_FORMATS: list[Format[Any]] = [
    PlainText(others=lambda: _FORMATS),
    Json(),
    JsonLines(),
    Csv(),
    Tsv(),
    Parquet(),
    Squad(),
]
FORMATS = {each.name: each for each in _FORMATS}
DEFAULT_FORMAT = PlainText.name
