"""Calling gigatoken on arrays, in bounded memory."""

import threading
from typing import Any

import numpy as np
import pyarrow as pa

from ...core.arrays import Array

_BYTES_A_CACHE = 400 << 20
"""gigatoken keeps each distinct word with its ids, so it is loaded anew after so many bytes of both have passed."""


class Gigatoken:
    """The tokenizer of a tokenizer.json, which is loaded when it is first used. Threads may share it."""

    def __init__(self, source: bytes) -> None:
        self._source, self._lock, self._bytes_seen = source, threading.Lock(), 0
        self._loaded: Any = None

    def encode(self, row_splits: Array, data: Array) -> tuple[Array, Array]:
        """The row splits and ids of these texts of UTF-8. They cross over as arrays, with no object for each."""
        if not len(data):
            return np.zeros_like(row_splits), np.empty(0, np.int32)
        import awkward as ak
        import gigatoken

        characters = ak.contents.NumpyArray(data, parameters={"__array__": "char"})
        texts = ak.contents.ListOffsetArray(
            ak.index.Index64(row_splits), characters, parameters={"__array__": "string"}
        )
        with self._lock:  # it spreads a call over a few threads itself, and each thread at work needs a cache
            if self._loaded is None or self._bytes_seen > _BYTES_A_CACHE:
                self._loaded = None  # so that the two are never held at once
                self._loaded, self._bytes_seen = gigatoken.Tokenizer.from_json(self._source), 0
                pa.system_memory_pool().release_unused()  # parsing has left twice the tokenizer's size behind
            encoded = self._loaded.encode_batch(ak.Array(texts)).layout
            ids = encoded.content.data.view(np.int32)
            self._bytes_seen += data.nbytes + ids.nbytes
        return encoded.offsets.data, ids
