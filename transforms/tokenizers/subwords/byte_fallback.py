"""SentencePiece's BPE through gigatoken, as Llama 2, Mistral and Gemma have it."""

from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from ...core import Tokens
from ...core.arrays import Array
from ...core.strings import rows_with, utf8
from .native import Gigatoken
from .unigram import METASPACE, WORD_MARK

_SPACE = {"String": " "}
_LAYOUTS = [
    *(([], [METASPACE | {"prepend_scheme": scheme, "split": False}]) for scheme in ("first", "always", "never")),
    (
        [{"type": "Replace", "pattern": _SPACE, "content": WORD_MARK}],
        [{"type": "Split", "pattern": _SPACE, "behavior": "MergedWithPrevious", "invert": False}],
    ),
]
"""The normalizers and pre-tokenizers that transformers gives these models."""


class ByteFallbackBpe:
    needs_runs = gives_offsets = False

    @staticmethod
    def takes(library: Tokenizer, normalizers: list[dict[str, Any]], steps: list[dict[str, Any]]) -> bool:
        model = library.model
        return (
            not (model.continuing_subword_prefix or model.end_of_word_suffix or model.ignore_merges)
            and (normalizers, steps) in _LAYOUTS
            and all(model.token_to_id(f"<0x{byte:02X}>") is not None for byte in range(256))
        )

    def __init__(self, library: Tokenizer, pieces: pa.StringArray, source: bytes) -> None:
        """`source` is the library's tokenizer.json."""
        added = (each.content.replace(WORD_MARK, " ") for each in library.get_added_tokens_decoder().values())
        self._left_to_library = {WORD_MARK.encode(), *(each.encode()[:2] for each in added)}
        self._pieces, self._native = pieces, Gigatoken(source)

    def split(self, texts: pa.StringArray, offsets: bool) -> tuple[Array, Tokens]:
        """Takes the texts in which no added token can start."""
        is_taken = np.ones(len(texts), bool)
        is_taken[rows_with(texts, self._left_to_library)] = False
        return is_taken, Tokens(*self._native.encode(*utf8(texts.filter(is_taken))), self._pieces)
