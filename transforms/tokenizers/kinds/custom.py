"""`kind: custom`: the tokens that a function of the user's gives."""

import re
from itertools import chain
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import model_validator

from ...cleaning.cleaner import Cleaner
from ...core import CHUNK_BYTES, Batch, Stats, Tokens
from ...core.arrays import rows_of, to_numpy, to_row_splits
from ...errors import UserError
from ...functions.function import Function, files_read, functions_of
from ...settings import IsFunction
from ..tokenizer import Tokenizer

_FAILED = "\0failed: "
"""Starts the only token of a text on which the function failed. The reason follows."""


class Custom(Tokenizer):
    function: Annotated[Function | None, IsFunction()] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.function:
            raise ValueError("kind custom needs function: file.py:name or module:name")
        return self

    @property
    def chunk_bytes(self) -> int:
        return CHUNK_BYTES // 8

    @property
    def description(self) -> str:
        return f"{super().description} ({self.function and self.function.name})"

    def with_files_loaded(self) -> Self:
        return self.updated(function=self.function and self.function.loaded())

    def tokenize(self, batch: Batch, cleaner: Cleaner, offsets: bool = False, for_counting: bool = True) -> Batch:
        batch = super().tokenize(batch, cleaner, offsets)
        return batch.add_stats(Stats(files_read=files_read(functions_of(self.with_files_loaded()))))

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        assert self.function
        strings = texts.to_pylist()
        rows, failures = self.function.loaded().call(strings, gives_tokens=True)
        for row, reason in failures.items():
            rows[row] = [(_FAILED + reason).encode()]
        spans = None
        if offsets:
            found = ([(0, 0)] if row in failures else _locate(strings[row], each) for row, each in enumerate(rows))
            spans = np.array(list(chain.from_iterable(found)), np.int32).reshape(-1, 2)
        tokens = pa.array(chain.from_iterable(rows), pa.binary()).view(pa.string())
        return Tokens.of_strings(to_row_splits(np.array(list(map(len, rows)), np.int64)), tokens, spans)

    def failures(self, tokens: Tokens) -> dict[int, str]:
        places = np.flatnonzero(to_numpy(pc.starts_with(tokens.dictionary, _FAILED))[tokens.indices])
        reasons = tokens.dictionary.take(tokens.indices[places]).to_pylist()
        rows = rows_of(tokens.lengths)[places].tolist()
        return {row: reason.removeprefix(_FAILED) for row, reason in zip(rows, reasons, strict=True)}


def _locate(text: str, tokens: list[bytes]) -> list[tuple[int, int]]:
    """Each token's span: as a whole word if all are, else the next place where the text spells it."""
    words = re.finditer(r"\S+", text)
    as_words = [next((word.span() for word in words if word[0] == token), None) for token in map(bytes.decode, tokens)]
    if all(as_words):
        return list(filter(None, as_words))
    spans, end = [], 0
    for token in map(bytes.decode, tokens):
        if (start := text.find(token, end)) < 0:
            raise UserError(
                f"tokenizer.function gave {token[:30]!r}, which {text[:60]!r} does not hold at that place, so offsets "
                "cannot be given; this output or task needs tokens that are parts of the text, in order"
            )
        spans.append((start, end := start + len(token)))
    return spans
