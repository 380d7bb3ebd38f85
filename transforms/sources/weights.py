"""`input.weights`, and a source's `weight`: how often records appear in train."""

import hashlib
import re
from collections.abc import Collection
from functools import lru_cache

import numpy as np
import pyarrow as pa

from .. import storage
from ..core import Batch, filter_out
from ..core.arrays import to_numpy
from ..core.columns import COPIES, FILE, SPLIT, TEXT, TRAIN
from ..errors import UserError
from .files.input_file import is_archive
from .source import Source

WEIGHTS = "weights"
"""The name under which the records are counted that a fraction leaves out."""


def weighted_pattern(source: Source, path: str) -> str | None:
    """The first of the patterns that names this file, or a folder or archive above it."""
    return next((pattern for pattern in source.weights if _names(pattern, path)), None)


def weight_of(source: Source, path: str) -> float:
    return source.weights.get(weighted_pattern(source, path) or "", source.weight)


def weights_inside(source: Source, archive: str) -> list[tuple[str, float]]:
    """The patterns that name an archive or lead into it, in their order: the rest of each, and its weight."""
    return [
        ("/".join(parts[end:]), weight)
        for pattern, weight in (source.weights.items() if is_archive(archive) else ())
        for parts in [pattern.split("/")]
        for end in range(1, len(parts) + 1)
        if (end == len(parts) or is_archive(parts[end - 1])) and _names("/".join(parts[:end]), archive)
    ]


def check_weights(source: Source, paths: Collection[str]) -> None:
    """Refuse a pattern that names none of these files of train. It may lead into those that are archives."""
    for pattern, weight in source.weights.items():
        alone = source.model_copy(update={"weights": {pattern: weight}})
        if not any(_names(pattern, path) or weights_inside(alone, path) for path in paths):
            raise UserError(f"input.weights: {pattern} names no file of train; write it as in input.paths")


def add_copies(batch: Batch, source: Source) -> Batch:
    """Add each record's number of copies, and leave out those with none. A hash of the text decides a fraction."""
    weights = np.array([weight_of(source, location.path) for location in batch.locations])[to_numpy(batch[FILE])]
    weights[to_numpy(batch[SPLIT]) != TRAIN] = 1
    copies, undecided = weights.astype(np.int32), np.flatnonzero(weights % 1)
    texts = batch[TEXT.text].take(undecided).cast(pa.binary()).to_pylist()
    digests = b"".join(hashlib.blake2b(text or b"", digest_size=8, person=b"weights").digest() for text in texts)
    copies[undecided] += np.frombuffer(digests, ">u8") / 2.0**64 < weights[undecided] % 1
    return filter_out(batch.with_columns({COPIES: copies}), copies == 0, WEIGHTS, with_excerpts=False)


def _names(pattern: str, path: str) -> bool:
    parts = storage.composed(path).split("/")
    places = ["/".join(parts[:end]) for end in range(len(parts), 1, -1)]
    return any(glob.fullmatch(place) for glob in _globs(pattern) for place in places)


@lru_cache(maxsize=100)
def _globs(pattern: str) -> list[re.Pattern[str]]:
    absolute = storage.composed(storage.absolute(pattern)).rstrip("/")
    return [storage.glob_to_regex(each) for each in (absolute, absolute.replace("[", "[[]"))]
