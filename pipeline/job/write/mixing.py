"""The further copies of records that weights ask for, and the counts of each source."""

import posixpath
from collections.abc import Iterator, Mapping

import numpy as np

from malmoi.transforms.core import Batch, Stats
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.core.columns import BENCHMARK, COPIES, COPY, FILE, SOURCE, TRAIN
from malmoi.transforms.sequences.arranging import text_sizes
from malmoi.transforms.sources.source import Source
from malmoi.transforms.sources.weights import weighted_pattern

SOURCES, SOURCE_RECORDS, OTHER_SOURCES = "sources", "source_records", "all other files"


def source_names(source: Source) -> list[str]:
    """What is counted apart: the named sources, or else the patterns of `weights` without their shared folder."""
    if not source.weights:
        return [title for title, each in source.members.items() if title and each.split != BENCHMARK]
    folder = posixpath.commonpath(
        [posixpath.dirname(pattern.partition("://")[2] or pattern).lstrip("/") for pattern in source.weights]
    )
    return [*(pattern.partition(f"{folder}/")[2] if folder else pattern for pattern in source.weights), OTHER_SOURCES]


def with_sources(batch: Batch, source: Source) -> Batch:
    """Add each record's place among the `source_names`, if there are any."""
    if source.weights:
        patterns = [*source.weights, None]
        places = np.array([patterns.index(weighted_pattern(source, location.path)) for location in batch.locations])
        return batch.with_columns({SOURCE: places[to_numpy(batch[FILE])]})
    if batch.source:
        return batch.with_columns({SOURCE: np.full(len(batch), source_names(source).index(batch.source))})
    return batch


def count_sources(encoded: Batch) -> Batch:
    """Count each source's records, and its tokens with their copies."""
    stats, places = Stats(), to_numpy(encoded[SOURCE])
    sizes = text_sizes(encoded).sum(axis=0) if encoded.main_fields("input_ids") else np.zeros(len(encoded))
    tokens = sizes * (to_numpy(encoded[COPIES]) if COPIES in encoded else 1)
    for split, rows in encoded.by_split():
        stats.add_to_histogram(split, SOURCES, enumerate(np.bincount(places[rows], tokens[rows]).astype(int).tolist()))
    return encoded.add_stats(stats).count_values(SOURCE_RECORDS, places).with_columns({SOURCE: None})


def repeat_rows(rows: Batch) -> Iterator[Batch]:
    """The rows, then the second copies of them, and so on. In their chunk each round follows the last, whole."""
    copies = to_numpy(rows[COPIES])
    for copy in range(copies.max(initial=1)):
        chosen = rows.as_part(copy << 32 | rows.part).select(copies > copy) if copy else rows
        yield chosen.with_columns({COPY: np.full(len(chosen), copy, np.int32), COPIES: None})


def name_sources(source: Source, split: str, counts: Mapping[str, int]) -> dict[str, int]:
    """A histogram of `count_sources` by the names of the sources that can have records in this split."""
    named = {name: counts.get(str(place), 0) for place, name in enumerate(source_names(source))}
    if source.weights:
        return {name: count for name, count in named.items() if split == TRAIN and (count or name != OTHER_SOURCES)}
    return {name: count for name, count in named.items() if split in source.members[name].split_names}
