"""The further copies of records that `input.weights` asks for, and each source's share of the tokens."""

import posixpath
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from malmoi.transforms.core import Batch, Stats
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.core.columns import COPIES, COPY, FILE, TRAIN
from malmoi.transforms.sequences.arranging import text_sizes
from malmoi.transforms.sources.settings import InputSettings
from malmoi.transforms.sources.weights import weighted_pattern

SOURCES, OTHER_SOURCES = "sources", "all other files"
_COUNTS_OF_ROWS = ("rows", "row_tokens", "truncated_rows")

MakeRows = Callable[[Batch], Iterator[Batch]]


def count_sources(encoded: Batch, settings: InputSettings) -> Batch:
    """Count train's tokens, with their copies, by the place of their file's pattern in `weights`."""
    stats, patterns = Stats(), [*settings.weights, None]
    places = np.array([patterns.index(weighted_pattern(settings, location.path)) for location in encoded.locations])
    tokens = text_sizes(encoded).sum(axis=0) * to_numpy(encoded[COPIES])
    for split, rows in encoded.by_split():
        if split == TRAIN:
            totals = np.bincount(places[to_numpy(encoded[FILE])][rows], tokens[rows])
            stats.add_to_histogram(split, SOURCES, enumerate(totals.astype(int).tolist()))
    return encoded.add_stats(stats)


def rows_of_copies(encoded: Batch, make_rows: MakeRows, counts: Stats) -> Iterator[Batch]:
    """The rows of a chunk's records, then of all their second copies, and so on, so that no copies are neighbours.

    The rows of the further copies are added to `counts`. Their records are counted once, with the first.
    """
    copies, part = to_numpy(encoded[COPIES]), 0
    for copy in range(copies.max(initial=1)):
        for rows in make_rows(encoded.as_part(0).select(copies > copy) if copy else encoded):
            for split, own in rows.stats.counts.items() if copy else ():
                for name in _COUNTS_OF_ROWS:
                    counts.add(split, name, own[name])
            rows = rows.as_part(part) if part else rows
            yield rows.with_columns({COPY: np.full(len(rows), copy, np.int32), COPIES: None})
            part += 1


def name_sources(settings: InputSettings, tokens: Mapping[str, int]) -> dict[str, int]:
    """The counts of `count_sources` by their patterns, without the folder that those share."""
    folder = posixpath.commonpath(
        [posixpath.dirname(pattern.partition("://")[2] or pattern).lstrip("/") for pattern in settings.weights]
    )
    names = [
        *(pattern.partition(f"{folder}/")[2] if folder else pattern for pattern in settings.weights),
        OTHER_SOURCES,
    ]
    return {
        name: tokens.get(str(place), 0)
        for place, name in enumerate(names)
        if tokens.get(str(place)) or name != OTHER_SOURCES
    }
