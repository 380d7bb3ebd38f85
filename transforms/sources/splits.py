"""Cutting splits and folds from train's records, by a hash of each."""

import hashlib
import unicodedata
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Array, to_numpy
from ..core.columns import DRAW, FIELD, KEPT, LABEL, LINE, SPLIT, SPLIT_KEY, STRATUM, TRAIN
from .fields.values import as_text, from_field
from .labels.cells import class_key
from .names import TEST
from .source import FOLD, Source

Cutoffs = Mapping[str, list[float]]
"""For each class, the draw below which each fraction's records lie, in the order of `_fractions`."""


def add_draws(columns: dict[str, pa.Array], source: Source) -> None:
    """Give the records of train's files a draw, and any class and fold."""
    keys = columns[SPLIT_KEY]
    if source.split_by:  # pandas writes the id 7 as 7.0 in a file that lacks one
        keys = pc.replace_substring_regex(keys, r"^\s*(-?\d+)\.0\s*$", r"\1")
    canonical = list(map(_canonical, keys.to_pylist()))
    if source.shares:
        columns[DRAW] = pa.array(_draws(canonical, source))
    if source.folds:
        columns[KEPT + FOLD] = pa.array(
            (_draws(canonical, source, b"folds") * source.folds).astype(np.int64) % source.folds
        )
    if source.stratify:
        cells = columns[LABEL if source.stratifies_by_label else FIELD + source.stratify]
        if pa.types.is_list(cells.type):  # several labels
            cells = pc.binary_join(cells, "\n")
        classes = cells.fill_null("").dictionary_encode()
        names = [class_key(as_text(from_field(each)) or "") for each in classes.dictionary.to_pylist()]
        columns[STRATUM] = pa.array(names, pa.string()).take(classes.indices)


def assign_splits(split: str, columns: dict[str, pa.Array], source: Source, cutoffs: Cutoffs) -> pa.StringArray:
    """Each record's split, given that of its file. A condition goes before the fractions."""
    splits = pa.repeat(split, len(columns[LINE]))
    if DRAW in columns:
        draws, edges = to_numpy(columns[DRAW]), np.cumsum(list(_fractions(source).values()))
        places = np.searchsorted(edges, draws, "right")
        for name, rows in by_class(columns[STRATUM]) if cutoffs else ():
            places[rows] = np.searchsorted(cutoffs.get(name, edges), draws[rows], "right")
        splits = pa.array([*_fractions(source), TRAIN]).take(places)
    return pc.coalesce(columns[SPLIT], splits) if SPLIT in columns else splits


def by_class(strata: pa.StringArray) -> Iterator[tuple[str, Array]]:
    """Each class, with the indices of its records."""
    classes = strata.dictionary_encode()
    indices = to_numpy(classes.indices)
    rows = np.split(np.argsort(indices, kind="stable"), np.cumsum(np.bincount(indices)))
    return zip(classes.dictionary.to_pylist(), rows, strict=False)


def find_cutoffs(name: str, draws: Array, source: Source) -> list[float]:
    """The cutoffs that give each split its fraction of a class. Records with equal draws stay together."""
    # A draw of the class's own decides the rounding, so that many small classes are not all rounded down.
    wanted = np.floor(
        len(draws) * np.cumsum(list(_fractions(source).values())) + _draws([name.encode()], source) + 1e-9
    )
    distinct, firsts = np.unique(np.sort(draws), return_index=True)
    edges, before = np.append(distinct, 2.0), np.append(firsts, len(draws))
    return [float(edges[np.abs(before - count).argmin()]) for count in wanted]


def _fractions(source: Source) -> dict[str, float]:
    """Test has the lowest draws, so that it keeps its records whatever fraction is added or grows."""
    return dict(sorted(source.shares.items(), key=lambda each: (each[0].lower() != TEST, each[0])))


def _canonical(key: str | None) -> bytes:
    """A text without its case, spacing and normal form, so that such near copies always share a split."""
    return " ".join(unicodedata.normalize("NFKC", key or "").casefold().split()).encode()


def _draws(keys: list[bytes], source: Source, purpose: bytes = b"") -> Array:
    salt = b"" if source.split_seed is None else b"\1" + source.split_seed.to_bytes(8)
    digests = b"".join(hashlib.blake2b(key, digest_size=8, salt=salt, person=purpose).digest() for key in keys)
    return np.asarray(np.frombuffer(digests, ">u8") / 2.0**64)
