"""A toy tokenizer kind: runs of `width` characters."""

import pyarrow as pa

from malmoi.transforms.core import Tokens
from malmoi.transforms.tokenizers.tokenizer import Tokenizer


class Runs(Tokenizer):
    width: int = 2

    def split(self, texts, offsets):
        rows = [[text[at : at + self.width] for at in range(0, len(text), self.width)] for text in texts.to_pylist()]
        return Tokens.of_column(pa.array(rows, pa.list_(pa.string())))
