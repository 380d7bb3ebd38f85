"""The registry of formats."""

from typing import Any

from ..format import Format
from .aligned import Aligned
from .conll import Conll
from .document import Document
from .json.format import Json, JsonLines
from .parquet import Parquet
from .squad import Squad
from .table.format import Csv, Tsv
from .table.workbook import Xlsx
from .text import PlainText

# A text file that looks like several of these is taken for the first.
_FORMATS: list[Format[Any]] = [
    PlainText(others=lambda: _FORMATS),
    Json(),
    JsonLines(),
    Conll(),
    Csv(),
    Tsv(),
    Parquet(),
    Xlsx(),
    Aligned(),
    Document(),
    Squad(),
]
FORMATS = {each.name: each for each in _FORMATS}
DEFAULT_FORMAT = PlainText.name
