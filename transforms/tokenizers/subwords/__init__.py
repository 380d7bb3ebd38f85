"""Byte-level BPE and Unigram as array work, with the ids and offsets of the tokenizers library."""

from .byte_level import byte_alphabet
from .library import encode_texts
from .runs import RunSplitter, fast_splitter, offset_trimmers, split_runs
from .unigram import METASPACE, WORD_MARK

__all__ = [
    "METASPACE",
    "WORD_MARK",
    "RunSplitter",
    "byte_alphabet",
    "encode_texts",
    "fast_splitter",
    "offset_trimmers",
    "split_runs",
]
