"""A batch of records -> the same with its text cleaned."""

import re

import numpy as np
import pyarrow as pa

from ..batches import filter_out, sides, with_columns
from .alignment import trace
from .duplicates import fingerprint
from .normalizing import fold, strip_punctuation
from .settings import CleanSettings


def clean_text(
    batch: pa.RecordBatch, settings: CleanSettings, offsets: bool = False, fingerprints: bool = False
) -> pa.RecordBatch:
    """With `offsets`, `_origins` leads back to the original text. With `fingerprints`, `_fingerprint` names it."""
    if settings.sentences:
        from .sentences import split_sentences

        batch = split_sentences(batch, settings.sentences)
    names = [side + "text" for side in sides(batch, "text")]
    for name in names:
        original = batch[name].cast(pa.string()).fill_null("")
        folded = fold(original, settings)
        origins = trace(original, folded, settings) if offsets else None
        batch = with_columns(batch, {name: folded, f"_{name}_origins": origins})
    if settings.drop_matching:
        batch = filter_out(batch, np.array([_matches(batch[name], settings) for name in names], bool).max(axis=0))
    if fingerprints:
        batch = with_columns(batch, {"_fingerprint": fingerprint([batch[name] for name in names])})
    if settings.strip_punctuation:
        batch = with_columns(batch, {name: strip_punctuation(batch[name]) for name in names})
    return batch


def _matches(texts: pa.StringArray, settings: CleanSettings) -> list[bool]:
    # The text is in lowercase by now, and a pattern written for the original should still match.
    pattern = re.compile(settings.drop_matching or "", re.IGNORECASE if settings.lowercase else 0)
    return [bool(pattern.search(text)) for text in texts.to_pylist()]
