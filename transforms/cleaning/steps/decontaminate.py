"""`clean.decontaminate`: leave out the records of train that share some words in a row with another split."""

from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ...batches import text_fields, with_columns
from ...batches.arrays import Array, bounds_of, mix, nest, ordinals, rows_of, to_numpy, unnest
from ...batches.columns import NGRAM_KEYS
from ...batches.strings import utf8
from ...settings import Integer, Settings
from ..matching import window_hashes
from ..step import CleaningStep

DECONTAMINATE = "decontaminate"


class DecontaminateSettings(Settings):
    decontaminate: Annotated[Integer, Field(ge=1, le=100)] | None = None


class Decontaminate(CleaningStep[DecontaminateSettings]):
    """Within a batch this step only gives each record its n-grams' keys. `matching` compares all batches."""

    name = DECONTAMINATE
    settings = DecontaminateSettings
    applies_at_serving = False
    compares_records = lists_keys = True

    def apply(self, batch: pa.RecordBatch, settings: DecontaminateSettings, offsets: bool) -> pa.RecordBatch:
        rows, keys = [], []
        for field in text_fields(batch, "text"):
            bounds, words = unnest(pc.utf8_split_whitespace(batch[field.text]))
            is_word = to_numpy(pc.binary_length(words)) > 0
            bounds, hashes = window_hashes(
                _hash_words(words.filter(is_word)), bounds_of(is_word)[bounds], settings.decontaminate or 1
            )
            rows.append(rows_of(np.diff(bounds)))
            keys.append(hashes)
        records = np.concatenate(rows)
        bounds = bounds_of(np.bincount(records, minlength=len(batch)))
        return with_columns(batch, {NGRAM_KEYS: nest(bounds, np.concatenate(keys)[np.argsort(records, kind="stable")])})


def _hash_words(words: pa.StringArray) -> Array:
    """A hash of all the bytes of each word."""
    bounds, data = utf8(words)
    return mix(np.add.reduceat(mix((ordinals(np.diff(bounds)) + 1 << 8 | data).view(np.uint64)), bounds[:-1]))
