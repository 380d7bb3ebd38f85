"""A toy source that reads no file: numbers and their squares."""

import pyarrow as pa

from malmoi.transforms.sources.table import Table


class Squares(Table):
    squares_below: int | None = None

    def partitions(self):
        return ["even", "odd"]

    def read(self, partition):
        numbers = range(partition == "odd", self.squares_below, 2)
        table = pa.table({"sum": [f"{n} TIMES {n}" for n in numbers], "square": [n * n for n in numbers]})
        return table.to_reader(max_chunksize=2)
