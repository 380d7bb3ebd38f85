"""`clean.near_duplicates`: leave out the records that are much like an earlier one, by MinHash."""

from functools import cache
from itertools import pairwise
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ...batches import text_fields, with_columns
from ...batches.arrays import Array, mix
from ...batches.columns import BAND_KEYS
from ...batches.strings import code_points
from ...settings import Settings
from ..matching import window_hashes
from ..step import CleaningStep

NEAR_DUPLICATES = "near_duplicates"
_HASHES, _SHINGLE = 384, 5
_SHINGLES_AT_ONCE, _HASHES_AT_ONCE = 1 << 13, 16  # so that their products stay in the processor's cache
_MULTIPLIERS = (mix(np.arange(1, _HASHES + 1, dtype=np.uint64)) >> 32 | 1).astype(np.uint32)


class NearDuplicateSettings(Settings):
    near_duplicates: Annotated[float, Field(ge=0.3, le=1, strict=True)] | None = None


class NearDuplicates(CleaningStep[NearDuplicateSettings]):
    """Within a batch this step only gives each record its bands' keys. `matching` compares all batches."""

    name = NEAR_DUPLICATES
    settings = NearDuplicateSettings
    applies_at_serving = False
    compares_records = lists_keys = True

    def apply(self, batch: pa.RecordBatch, settings: NearDuplicateSettings, offsets: bool) -> pa.RecordBatch:
        texts = pc.binary_join_element_wise(*(batch[field.text] for field in text_fields(batch, "text")), "\n")
        bounds, codes = code_points(pc.utf8_rpad(texts, _SHINGLE, "\0"))
        bounds, shingles = window_hashes(codes, bounds, _SHINGLE)
        bands, size = banding(settings.near_duplicates or 1)
        shingles = (shingles >> 32 | 1).astype(np.uint32)
        # A block of records at a time, since a signature is larger than a short text.
        edges = np.unique(
            np.searchsorted(bounds, np.arange(0, bounds[-1] + _SHINGLES_AT_ONCE, _SHINGLES_AT_ONCE)).clip(0, len(batch))
        )
        keys = np.empty((len(batch), bands), np.uint64)
        for first, last in pairwise(edges.tolist()):
            signatures = _signatures(shingles[bounds[first] : bounds[last]], bounds[first:last] - bounds[first])
            parts = signatures[: bands * size].astype(np.uint64) * mix(
                _MULTIPLIERS[: bands * size, None].astype(np.uint64)
            )
            keys[first:last] = mix(parts.reshape(bands, size, -1).sum(axis=1)).T
        return with_columns(batch, {BAND_KEYS: pa.FixedSizeListArray.from_arrays(keys.ravel(), bands)})


@cache
def banding(threshold: float) -> tuple[int, int]:
    """How many bands, of how many hashes, find a pair of this similarity about half of the time."""
    shapes = ((_HASHES // size, size) for size in range(1, _HASHES + 1))
    return min(shapes, key=lambda shape: (abs((1 - threshold ** shape[1]) ** shape[0] - 0.5), shape[0]))


def _signatures(shingles: Array, starts: Array) -> Array:
    """For each hash function and each record, the least hash of its shingles. A function multiplies modulo 2**32."""
    step = max(1, _HASHES_AT_ONCE * 2 * _SHINGLES_AT_ONCE // max(len(shingles), 2 * _SHINGLES_AT_ONCE))
    products = (_MULTIPLIERS[first : first + step, None] * shingles for first in range(0, _HASHES, step))
    return np.concatenate([np.minimum.reduceat(each, starts, axis=1) for each in products])
