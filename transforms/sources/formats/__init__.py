"""The registry of formats."""

from typing import TYPE_CHECKING

from ...settings import Registry

if TYPE_CHECKING:
    from ..format import Format

# A text file that looks like several of these is taken for the first.
FORMATS = Registry["Format"](
    __package__,
    text="text:PlainText",
    json="json.format:Json",
    jsonl="json.format:JsonLines",
    conll="conll:Conll",
    csv="table.format:Csv",
    tsv="table.format:Tsv",
    parquet="parquet:Parquet",
    arrow="folders.datasets:Arrow",
    delta="folders.delta:Delta",
    iceberg="folders.iceberg:Iceberg",
    xlsx="table.workbook:Xlsx",
    aligned="aligned:Aligned",
    document="text:Document",
    squad="squad:Squad",
)
PLAIN_TEXT, JSON_LINES, CONLL, PARQUET, ICEBERG = "text", "jsonl", "conll", "parquet", "iceberg"
