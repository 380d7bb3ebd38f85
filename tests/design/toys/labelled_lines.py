"""A toy format: a label, a mark and a text on each line."""

import pyarrow as pa

from malmoi.transforms.core.columns import LABEL, LINE, TEXT
from malmoi.transforms.sources.format import TextFormat
from malmoi.transforms.sources.parsed import Parsed


class LabelledLines(TextFormat):
    mark: str = "="

    extensions = (".labelled",)

    def parse(self, data, file_range):
        parsed, rows = Parsed(), []
        for number, line in enumerate(data.decode().splitlines()):
            if self.mark in line:
                rows.append((number, *line.split(self.mark, 1)))
            else:
                parsed.add_reject(number, "has no mark", line)
        parsed.columns = dict(zip((LINE, LABEL, TEXT.text), map(pa.array, zip(*rows, strict=True)), strict=True))
        return parsed
