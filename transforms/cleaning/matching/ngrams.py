"""The runs of words by which decontamination matches. A word is a run of letters and digits, in any case."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import Array, mix, ordinals, ranges, rows_of, to_row_splits
from ...core.strings import CharacterTable, code_points

_FEWEST_WORDS_INSIDE = 3
"""A shorter text, such as `네`, matches only a record that has nothing else."""
_SIZE_MASK = np.uint64(0xFF)
_IS_IN_WORD = CharacterTable(lambda character: unicodedata.category(character)[0] in "LMN")
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def ngram_keys(records: pa.ListArray, size: int) -> tuple[Array, Array]:
    """A hash of each `size` words in a row, and the record that it is from. Each record is a list of texts."""
    row_splits, words = _hash_words(pc.binary_join(records, " "))
    row_splits, keys = window_hashes(words, row_splits, size)
    return keys, rows_of(np.diff(row_splits))


def short_text_keys(records: pa.ListArray, size: int) -> Array:
    """A key for each record, and for the first of a record's two texts, that has fewer than `size` words.

    Its lowest byte is the number of words.
    """
    keys = []
    questions = records.filter(pc.less_equal(pc.list_value_length(records), 2))  # a long chat opens with a greeting
    first_texts = pc.binary_join(pc.list_slice(questions, 0, 1), " ")
    for texts, fewest in ((pc.binary_join(records, " "), 1), (first_texts, _FEWEST_WORDS_INSIDE)):
        row_splits, words = _hash_words(texts)
        lengths = np.diff(row_splits)
        for length in np.unique(lengths[(lengths >= fewest) & (lengths < size)]).tolist():
            starts, hashes = (
                row_splits[:-1][lengths == length],
                np.zeros(np.count_nonzero(lengths == length), np.uint64),
            )
            for step in range(length):
                hashes = hashes * MULTIPLIER + words[starts + step]
            keys.append(_with_size(hashes, length))
    return np.unique(np.concatenate([np.empty(0, np.uint64), *keys]))


def holds_short_text(records: pa.ListArray, keys: Array) -> Array:
    """Whether each record holds, whole, one of the texts of these sorted `short_text_keys`."""
    found, sizes = np.zeros(len(records), bool), set(np.flatnonzero(np.bincount((keys & _SIZE_MASK).astype(np.uint8))))
    if not sizes:
        return found
    row_splits, words = _hash_words(pc.binary_join(records, " "))
    rows, hashes = rows_of(np.diff(row_splits)), words
    for size in range(1, max(sizes) + 1):
        hashes = hashes if size == 1 else hashes[:-1] * MULTIPLIER + words[size - 1 :]
        if size in sizes:
            sought = _with_size(hashes, size)
            starts = np.flatnonzero(keys.take(np.searchsorted(keys, sought), mode="clip") == sought)
            own = rows[starts]
            is_inside = starts + size <= row_splits[own + 1]
            found[
                own[is_inside if size >= _FEWEST_WORDS_INSIDE else is_inside & (np.diff(row_splits)[own] == size)]
            ] = True
    return found


def _with_size(hashes: Array, size: int) -> Array:
    return np.asarray(mix(hashes) & ~_SIZE_MASK | np.uint64(size))


def _hash_words(texts: pa.StringArray) -> tuple[Array, Array]:
    """The texts' row splits among their words, and a hash of each word."""
    row_splits, codes = code_points(pc.binary_join_element_wise(pc.utf8_lower(texts), "", " "))
    is_in_word = _IS_IN_WORD.look_up(codes)
    edges = np.flatnonzero(np.diff(is_in_word, prepend=0))
    lengths = edges[1::2] - edges[::2]
    letters = mix((ordinals(lengths) + 1 << 21 | codes[is_in_word > 0]).astype(np.uint64))
    return np.searchsorted(edges[::2], row_splits), mix(np.add.reduceat(letters, to_row_splits(lengths)[:-1]))


def window_hashes(values: Array, row_splits: Array, size: int) -> tuple[Array, Array]:
    """Hash each `size` neighbouring values of a row. Gives the row splits among the hashes, and those."""
    lengths = np.diff(row_splits)
    count = max(len(values) - size + 1, 0)
    hashes = values[:count].astype(np.uint64)
    for step in range(1, size if count else 0):
        hashes *= MULTIPLIER
        hashes += values[step : step + count]
    counts = np.maximum(lengths - size + 1, 0)
    return to_row_splits(counts), mix(hashes[ranges(row_splits[:-1], counts)])
