"""A toy tokenizer kind: runs of `width` characters."""

import pyarrow as pa

from malmoi.transforms.core import Tokens
from malmoi.transforms.settings import Settings
from malmoi.transforms.tokenizers.kind import TokenizerKind


class RunSettings(Settings):
    width: int = 2


class Runs(TokenizerKind):
    name = "runs"
    settings = RunSettings

    def split(self, texts, settings, offsets):
        rows = [
            [text[at : at + settings.width] for at in range(0, len(text), settings.width)] for text in texts.to_pylist()
        ]
        return Tokens.of_column(pa.array(rows, pa.list_(pa.string())))
