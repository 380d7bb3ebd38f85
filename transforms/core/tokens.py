"""`Tokens`, the dictionary-encoded rows of tokens that every tokenizer returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import (
    Array,
    distinct_indices,
    gather,
    index_type,
    nest,
    spans_to_arrow,
    take_rows,
    to_numpy,
    to_row_splits,
    unnest,
)
from .strings import dictionary_encode


@dataclass(frozen=True)
class Tokens:
    """Rows of tokens: row r is `dictionary[indices[row_splits[r]:row_splits[r + 1]]]`.

    `spans`, if asked for, holds each token's (start, end) in the characters of its row.
    """

    row_splits: Array
    indices: Array
    dictionary: pa.StringArray
    spans: Array | None = None

    @classmethod
    def of_strings(cls, row_splits: Array, strings: pa.StringArray, spans: Array | None = None) -> "Tokens":
        return cls(row_splits, *dictionary_encode(strings), spans)

    @classmethod
    def whole(cls, texts: pa.StringArray) -> "Tokens":
        """Each text as one token, with its span."""
        spans = np.stack([np.zeros(len(texts), np.int32), to_numpy(pc.utf8_length(texts))], axis=1)
        return cls.of_strings(np.arange(len(texts) + 1), texts, spans)

    @classmethod
    def of_column(cls, tokens: pa.ListArray) -> "Tokens":
        row_splits, values = unnest(tokens)
        if not pa.types.is_dictionary(values.type):
            return cls.of_strings(row_splits, values.cast(pa.string()))
        return cls(row_splits, to_numpy(values.indices), values.dictionary)

    @classmethod
    def interleave(cls, parts: Sequence["Tokens"], choices: Array) -> "Tokens":
        """Join rows that were tokenized apart. Each row is the next one of the part that `choices` names for it."""
        spans, dictionary = [part.spans for part in parts if part.spans is not None], parts[0].dictionary
        indices = [part.indices for part in parts]
        if any(part.dictionary is not dictionary for part in parts):
            renumbered, dictionary = dictionary_encode(pa.concat_arrays([part.dictionary for part in parts]))
            shifts = to_row_splits(np.array([len(part.dictionary) for part in parts]))
            indices = [gather(renumbered[shift:], own) for own, shift in zip(indices, shifts, strict=False)]
        joined = cls(
            to_row_splits(np.concatenate([part.lengths for part in parts])),
            np.concatenate(indices),
            dictionary,
            np.concatenate(spans) if len(spans) == len(parts) else None,
        )
        return joined.take(np.argsort(np.argsort(choices, kind="stable")))

    @property
    def lengths(self) -> Array:
        return np.diff(self.row_splits)

    def column(self) -> pa.ListArray:
        indices = self.indices.astype(index_type(len(self.dictionary)), copy=False)
        return nest(self.row_splits, pa.DictionaryArray.from_arrays(indices, self.dictionary, safe=False))

    def offsets_column(self) -> pa.ListArray | None:
        return None if self.spans is None else nest(self.row_splits, spans_to_arrow(self.spans))

    def compact(self) -> "Tokens":
        """Drop the dictionary's entries that do not occur, as most of a whole vocabulary's do not."""
        used, indices = distinct_indices(self.indices)
        return replace(self, indices=indices, dictionary=self.dictionary.take(used))

    def keep(self, wanted: Array) -> "Tokens":
        """Drop the unwanted tokens. `wanted` is a mask over the dictionary."""
        if wanted.all():
            return self
        kept = wanted[self.indices]
        spans = None if self.spans is None else self.spans[kept]
        return Tokens(to_row_splits(kept)[self.row_splits], self.indices[kept], self.dictionary, spans)

    def rename(self, names: pa.StringArray) -> "Tokens":
        """Replace the dictionary's entries by `names`, and merge the entries that get the same name."""
        renumbered, dictionary = dictionary_encode(names)
        return replace(self, indices=gather(renumbered, self.indices), dictionary=dictionary)

    def take(self, rows: Array) -> "Tokens":
        """Select these rows, in this order. A row may be repeated."""
        row_splits, indices = take_rows(self.row_splits, self.indices, rows)
        spans = None if self.spans is None else take_rows(self.row_splits, self.spans, rows)[1]
        return Tokens(row_splits, indices, self.dictionary, spans)

    def refine(self, parts: "Tokens") -> "Tokens":
        """Replace each token by its parts. `parts` has one row for each entry of the dictionary."""
        split = parts.take(self.indices)
        spans = None
        if self.spans is not None and split.spans is not None:
            spans = split.spans + np.repeat(self.spans[:, :1], split.lengths, axis=0)
        return Tokens(split.row_splits[self.row_splits], split.indices, parts.dictionary, spans)
