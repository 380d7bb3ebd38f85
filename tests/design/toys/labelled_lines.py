"""A toy format: a label, a mark and a text on each line."""

import pyarrow as pa

from malmoi.transforms.core.columns import LABEL, LINE, TEXT
from malmoi.transforms.sources.format import EncodingSettings, TextFormat
from malmoi.transforms.sources.parsed import Parsed


class MarkSettings(EncodingSettings):
    mark: str = "="


class LabelledLines(TextFormat):
    name = "labelled"
    extensions = (".labelled",)
    settings = MarkSettings

    def parse(self, data, file_range, settings):
        parsed, rows = Parsed(), []
        for number, line in enumerate(data.decode().splitlines()):
            if settings.mark in line:
                rows.append((number, *line.split(settings.mark, 1)))
            else:
                parsed.add_reject(number, "has no mark", line)
        parsed.columns = dict(zip((LINE, LABEL, TEXT.text), map(pa.array, zip(*rows, strict=True)), strict=True))
        return parsed
