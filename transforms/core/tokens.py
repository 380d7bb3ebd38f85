"""`Tokens`, the dictionary-encoded rows of tokens that every tokenizer returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Array, distinct_indices, nest, spans_to_arrow, take_rows, to_numpy, to_row_splits, unnest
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
    def of_ids(cls, row_splits: Array, ids: Array, pieces: pa.StringArray, spans: Array | None = None) -> "Tokens":
        """Rows of ids among `pieces`. The dictionary holds only those that occur."""
        used, indices = distinct_indices(ids)
        return cls(row_splits, indices.astype(_index_type(len(used)), copy=False), pieces.take(used), spans)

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
        shifts = to_row_splits(np.array([len(part.dictionary) for part in parts]))
        spans = [part.spans for part in parts if part.spans is not None]
        joined = cls(
            to_row_splits(np.concatenate([part.lengths for part in parts])),
            np.concatenate(
                [part.indices.astype(np.int32) + int(shift) for part, shift in zip(parts, shifts, strict=False)]
            ),
            pa.concat_arrays([part.dictionary for part in parts]),
            np.concatenate(spans) if len(spans) == len(parts) else None,
        )
        return joined.rename(joined.dictionary).take(np.argsort(np.argsort(choices, kind="stable")))

    @property
    def lengths(self) -> Array:
        return np.diff(self.row_splits)

    def column(self) -> pa.ListArray:
        indices = self.indices.astype(_index_type(len(self.dictionary)), copy=False)
        return nest(self.row_splits, pa.DictionaryArray.from_arrays(indices, self.dictionary, safe=False))

    def offsets_column(self) -> pa.ListArray | None:
        return None if self.spans is None else nest(self.row_splits, spans_to_arrow(self.spans))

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
        return replace(self, indices=renumbered[self.indices], dictionary=dictionary)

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


def _index_type(entries: int) -> type[np.signedinteger]:
    return np.int16 if entries < 2**15 else np.int32
