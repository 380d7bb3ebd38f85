"""Ragged rows -> rows of one width, with `attention_mask`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..arrays import Array, bounds_of, nest, ranges, spans_to_arrow, spans_to_numpy, to_numpy, unnest
from ..batches import with_columns
from ..errors import UserError
from ..vocabulary.vocabulary import Vocabulary
from .settings import SequenceSettings

MAX_ONE_HOT_BYTES = 1 << 30
_FILLERS = {"token_type_ids": 0, "offset_mapping": 0, "sequence_ids": -1, "document_ids": -1}


@dataclass(frozen=True)
class Padding:
    """`one_hot` is the size of the one-hot vectors, or 0 for none."""

    settings: SequenceSettings
    value: int = 0
    token: str = "[PAD]"
    embedding_size: int = 0
    one_hot: int = 0

    @classmethod
    def of(cls, settings: SequenceSettings, vocabulary: Vocabulary | None, one_hot: bool = False) -> "Padding":
        if vocabulary is None:
            if one_hot or isinstance(settings.pad_value, str):
                raise UserError("one_hot and pad_value: after_vocabulary need the vocabulary")
            return cls(settings, settings.pad_value or 0)
        size, pad_id = len(vocabulary), vocabulary.scheme.pad_id
        chosen = size if isinstance(settings.pad_value, str) else settings.pad_value
        value = pad_id if chosen is None else chosen
        if value != pad_id and 0 <= value < size:
            raise UserError(
                f"sequence.pad_value {value} is the id of the token {vocabulary.tokens[value].as_py()!r}; "
                f"use {pad_id}, a negative number or after_vocabulary"
            )
        token = vocabulary.tokens[pad_id].as_py() if pad_id < size else "[PAD]"
        return cls(settings, value, token, max(size, value + 1), max(size, value + 1) if one_hot else 0)

    @property
    def width(self) -> int | None:
        return None if self.settings.padding == "none" else self.settings.limit

    def count_values(self, rows: int, tokens: int) -> int:
        """How large these rows will be: their positions, times the size of any one-hot vectors."""
        return (rows * self.width if self.width else tokens) * (self.one_hot or 1)

    def check_size(self, rows: int, tokens: int) -> None:
        if self.one_hot and (size := self.count_values(rows, tokens)) > MAX_ONE_HOT_BYTES:
            raise UserError(
                f"output.one_hot would take {size / 2**30:,.1f} GiB ({size // self.one_hot:,} positions by "
                f"{self.one_hot:,} ids), and the limit is {MAX_ONE_HOT_BYTES >> 30} GiB; lower vocabulary.max_size "
                "or sequence.max_length, or make the vectors from input_ids while training"
            )


def pad(batch: pa.RecordBatch, padding: Padding) -> pa.RecordBatch:
    """Rows that are still too long are cut, as `pad_sequences` does."""
    settings, width = padding.settings, padding.width
    if "pair_input_ids" in batch.schema.names:
        raise UserError("the two texts of a pair are still apart; put Arrange between Encode and Pad")
    bounds = unnest(batch["input_ids"])[0]
    sizes = np.diff(bounds)
    lengths = np.minimum(sizes, settings.limit) if settings.limit else sizes
    kept = None
    if (lengths < sizes).any():
        if settings.overflow != "truncate":
            needed = "Arrange and Pack" if settings.overflow == "pack" else "Arrange"
            raise UserError(f"Pad would cut tokens off; for overflow: {settings.overflow}, put {needed} before it")
        kept = ranges(bounds[:-1] if settings.truncating == "post" else bounds[1:] - lengths, lengths)

    shift = width - lengths if width and settings.padding == "pre" else np.zeros_like(lengths)
    if width is None:
        mask = np.ones(lengths.sum(), bool)
    else:
        places = np.arange(width, dtype=np.int32)
        mask = (places[::-1] if settings.padding == "pre" else places) < lengths.astype(np.int32)[:, None]

    def rows(values: pa.Array | Array) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(values, width) if width else nest(bounds_of(lengths), values)

    columns = {"attention_mask": rows(pa.array(mask.ravel().astype(np.int32)))}
    for name, filler in {"input_ids": padding.value, "tokens": padding.token, **_FILLERS}.items():
        if name in batch.schema.names:
            values = unnest(batch[name])[1]
            columns[name] = rows(_spread(values if kept is None else values.take(kept), mask.ravel(), filler))
    for name in {"start_positions", "end_positions"}.intersection(batch.schema.names):
        columns[name] = pa.array(to_numpy(batch[name]) + shift)
    if padding.one_hot:
        vectors = one_hot(to_numpy(columns["input_ids"].flatten()), padding.one_hot)
        columns["one_hot"] = rows(pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), padding.one_hot))
    return with_columns(batch, columns)


def one_hot(ids: Array, size: int) -> Array:
    """A negative id, which only padding can have, gives a vector of zeros."""
    vectors: Array = (ids[..., None] == np.arange(size, dtype=np.int32)).view(np.int8)
    return vectors


def _spread(values: pa.Array, mask: Array, filler: object) -> pa.Array:
    """The values where the mask is true, and the filler elsewhere."""
    if isinstance(filler, str):
        positions = np.full(len(mask), len(values))
        positions[mask] = np.arange(len(values))
        return pa.concat_arrays([values.cast(pa.string()), pa.array([filler])]).take(positions)
    if pa.types.is_fixed_size_list(values.type):  # a span moves as one 64-bit value
        spans = np.zeros(len(mask), np.int64)
        spans[mask] = spans_to_numpy(values).view(np.int64).ravel()
        return spans_to_arrow(spans.view(np.int32))
    numbers = np.full(len(mask), filler, np.int32)
    numbers[mask] = to_numpy(values)
    return pa.array(numbers)
