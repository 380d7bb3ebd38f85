"""The further copies of records that `input.weights` asks for, and each source's share of the tokens."""

import posixpath
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from malmoi.transforms.batches import Ledger, rows_by_split, select_rows, with_columns, without_ledger
from malmoi.transforms.batches.arrays import to_numpy
from malmoi.transforms.batches.columns import COPIES, COPY, FILE, TRAIN
from malmoi.transforms.reading import InputSettings, weighted_pattern
from malmoi.transforms.sequences import text_sizes

SOURCES, OTHER_SOURCES = "sources", "all other files"
_COUNTS_OF_ROWS = ("rows", "row_tokens", "truncated_rows")

MakeRows = Callable[[pa.RecordBatch], Iterator[pa.RecordBatch]]


def tally_sources(encoded: pa.RecordBatch, settings: InputSettings) -> pa.RecordBatch:
    """Count train's tokens, with their copies, by the place of their file's pattern in `weights`."""
    ledger, patterns = Ledger.of(encoded), [*settings.weights, None]
    places = np.array([patterns.index(weighted_pattern(settings, source.path)) for source in ledger.sources])
    tokens = text_sizes(encoded).sum(axis=0) * to_numpy(encoded[COPIES])
    for split, rows in rows_by_split(encoded):
        if split == TRAIN:
            totals = np.bincount(places[to_numpy(encoded[FILE])][rows], tokens[rows])
            ledger.add_to_histogram(split, SOURCES, enumerate(totals.astype(int).tolist()))
    return ledger.attach(encoded)


def rows_of_copies(encoded: pa.RecordBatch, make_rows: MakeRows, counts: Ledger) -> Iterator[pa.RecordBatch]:
    """The rows of a chunk's records, then of all their second copies, and so on, so that no copies are neighbours.

    The rows of the further copies are added to `counts`. Their records are counted once, with the first.
    """
    copies, ledger, part = to_numpy(encoded[COPIES]), Ledger.of(encoded), 0
    for copy in range(copies.max(initial=1)):
        again = Ledger(order=ledger.order, sources=ledger.sources).attach(without_ledger(encoded))
        for rows in make_rows(select_rows(again, copies > copy) if copy else encoded):
            for split, own in Ledger.of(rows).counts.items() if copy else ():
                for name in _COUNTS_OF_ROWS:
                    counts.add(split, name, own[name])
            rows = Ledger(order=ledger.order, part=part).attach(without_ledger(rows)) if part else rows
            yield with_columns(rows, {COPY: np.full(len(rows), copy, np.int32), COPIES: None})
            part += 1


def name_sources(settings: InputSettings, tokens: Mapping[str, int]) -> dict[str, int]:
    """The counts of `tally_sources` by their patterns, without the folder that those share."""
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
