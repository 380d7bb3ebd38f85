"""Dealing train's records to the splits that are shares of it."""

import hashlib
import unicodedata

import numpy as np
import pyarrow as pa

from ..batches.columns import SPLIT_KEY, TEXT, TRAIN
from .corpus import CorpusSettings


def assign_splits(split: str, columns: dict[str, pa.Array], settings: CorpusSettings) -> pa.StringArray:
    """Each record's split, given the split of its file."""
    if split != TRAIN or not settings.shares:
        return pa.repeat(split, len(columns[TEXT.text]))
    keys = columns[SPLIT_KEY if settings.split_by else settings.task.split_field().text]
    draws = np.frombuffer(b"".join(map(_split_hash, keys.to_pylist())), ">u8") / 2.0**64
    names = sorted(settings.shares)
    edges = np.cumsum([settings.shares[name] for name in names])
    return pa.array([*names, TRAIN]).take(np.searchsorted(edges, draws, "right"))


def _split_hash(key: str | None) -> bytes:
    """Hash a text without its case, spacing and normal form, so that such near copies always share a split."""
    canonical = " ".join(unicodedata.normalize("NFKC", key or "").casefold().split())
    return hashlib.blake2b(canonical.encode(), digest_size=8).digest()
