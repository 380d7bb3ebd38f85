"""The further copies of records that `input.weights` asks for, and each source's fraction of the tokens."""

import posixpath
from collections.abc import Iterator, Mapping

import numpy as np

from malmoi.transforms.core import Batch, Stats
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.core.columns import COPIES, COPY, FILE, TRAIN
from malmoi.transforms.sequences.arranging import text_sizes
from malmoi.transforms.sources.source import Source
from malmoi.transforms.sources.weights import weighted_pattern

SOURCES, OTHER_SOURCES = "sources", "all other files"


def count_sources(encoded: Batch, source: Source) -> Batch:
    """Count train's tokens, with their copies, by the place of their file's pattern in `weights`."""
    stats, patterns = Stats(), [*source.weights, None]
    places = np.array([patterns.index(weighted_pattern(source, location.path)) for location in encoded.locations])
    tokens = text_sizes(encoded).sum(axis=0) * to_numpy(encoded[COPIES])
    for split, rows in encoded.by_split():
        if split == TRAIN:
            totals = np.bincount(places[to_numpy(encoded[FILE])][rows], tokens[rows])
            stats.add_to_histogram(split, SOURCES, enumerate(totals.astype(int).tolist()))
    return encoded.add_stats(stats)


def repeat_rows(rows: Batch) -> Iterator[Batch]:
    """The rows, then the second copies of them, and so on. In their chunk each round follows the last, whole."""
    copies = to_numpy(rows[COPIES])
    for copy in range(copies.max(initial=1)):
        chosen = rows.as_part(copy << 32 | rows.part).select(copies > copy) if copy else rows
        yield chosen.with_columns({COPY: np.full(len(chosen), copy, np.int32), COPIES: None})


def name_sources(source: Source, tokens: Mapping[str, int]) -> dict[str, int]:
    """The counts of `count_sources` by their patterns, without the folder that those share."""
    folder = posixpath.commonpath(
        [posixpath.dirname(pattern.partition("://")[2] or pattern).lstrip("/") for pattern in source.weights]
    )
    names = [
        *(pattern.partition(f"{folder}/")[2] if folder else pattern for pattern in source.weights),
        OTHER_SOURCES,
    ]
    return {
        name: tokens.get(str(place), 0)
        for place, name in enumerate(names)
        if tokens.get(str(place)) or name != OTHER_SOURCES
    }
