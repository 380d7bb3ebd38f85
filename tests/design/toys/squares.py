"""A toy source that reads no file: numbers and their squares."""

import pyarrow as pa

from malmoi.transforms.sources.corpus import CorpusSettings
from malmoi.transforms.sources.source import Table


class SquareSettings(CorpusSettings):
    squares_below: int | None = None


class Squares(Table):
    name = "squares"
    settings = SquareSettings

    def partitions(self, settings):
        return ["even", "odd"]

    def read(self, partition, settings):
        numbers = range(partition == "odd", settings.squares_below, 2)
        table = pa.table({"sum": [f"{n} TIMES {n}" for n in numbers], "square": [n * n for n in numbers]})
        return table.to_reader(max_chunksize=2)
