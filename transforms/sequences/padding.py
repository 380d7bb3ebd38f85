"""Padding ragged rows to one width, and adding `attention_mask` and one-hot vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ..core import with_columns
from ..core.arrays import (
    Array,
    innermost,
    nest,
    ranges,
    spans_to_arrow,
    spans_to_numpy,
    to_numpy,
    to_row_splits,
    unnest,
)
from ..core.columns import ATTENTION_MASK, DOCUMENT_IDS, INPUT_IDS, ONE_HOT, PAIR, SEQ_LENGTHS, TEXT, TOKENS, Column
from ..errors import UserError
from ..vocabulary.vocabulary import Vocabulary
from .packing import keep_documents_apart
from .settings import SequenceSettings

MAX_ONE_HOT_BYTES = 1 << 30


@dataclass(frozen=True)
class Padding:
    """How rows are padded: with the id `value`, whose name is `token`."""

    settings: SequenceSettings
    value: int = 0
    token: str = "[PAD]"
    embedding_size: int = 0
    """A number above every id, `value` too; 0 if the vocabulary is not known."""
    features: Mapping[str, "Padding"] = field(default_factory=dict)
    """How each further feature is padded."""

    @classmethod
    def of(cls, settings: SequenceSettings, vocabulary: Vocabulary | None) -> "Padding":
        """Resolve `pad_value` against the vocabulary, and refuse the id of a real token."""
        if vocabulary is None:
            if isinstance(settings.pad_value, str):
                raise UserError("pad_value: after_vocabulary needs the vocabulary")
            return cls(settings, settings.pad_value or 0)
        size, pad_id = len(vocabulary), vocabulary.special_tokens.pad_id
        chosen = size if isinstance(settings.pad_value, str) else settings.pad_value
        value = pad_id if chosen is None else chosen
        if value != pad_id and 0 <= value < size:
            raise UserError(
                f"sequence.pad_value {value} is the id of the token {vocabulary.tokens[value].as_py()!r}; "
                f"use {pad_id}, a negative number or after_vocabulary"
            )
        token = vocabulary.tokens[pad_id].as_py() if pad_id < size else "[PAD]"
        return cls(settings.with_sides_of(vocabulary), value, token, max(size, value + 1))

    def of_feature(self, name: str | None) -> "Padding | None":
        return self if name == TEXT.name else self.features.get(name or "")

    @property
    def width(self) -> int | None:
        return None if self.settings.padding == "none" else self.settings.limit


def pad(batch: pa.RecordBatch, padding: Padding, columns: Sequence[Column]) -> pa.RecordBatch:
    """Pad those of `columns` that have a value for each token. Rows that are too long are cut, as Keras cuts them."""
    names = batch.schema.names
    features = {
        column.name: _pad_feature(batch[column.name], column, own)
        for column in columns
        if column.name in names and (own := padding.of_feature(column.feature))
    }
    batch = with_columns(batch, features)
    if INPUT_IDS.name not in names:
        return batch
    if not pa.types.is_nested((kind := batch[INPUT_IDS.name].type).value_type):
        return _pad_text(batch, padding, columns)
    sequences = {each.name: batch[each.name].flatten() for each in columns if each.is_per_token and each.name in names}
    padded = _pad_text(pa.record_batch(sequences), padding, columns)
    return with_columns(
        batch, {name: pa.FixedSizeListArray.from_arrays(padded[name], kind.list_size) for name in padded.schema.names}
    )


def _pad_text(batch: pa.RecordBatch, padding: Padding, columns: Sequence[Column]) -> pa.RecordBatch:
    settings, width = padding.settings, padding.width
    if PAIR.input_ids in batch.schema.names and ATTENTION_MASK.name not in batch.schema.names:
        raise UserError("the two texts of a pair are still apart; put Arrange between Encode and Pad")
    row_splits = unnest(batch["input_ids"])[0]
    sizes = np.diff(row_splits)
    lengths = np.minimum(sizes, settings.limit) if settings.limit else sizes
    kept = None
    if (lengths < sizes).any():
        if settings.overflow != "truncate":
            needed = "Arrange and Pack" if settings.overflow == "pack" else "Arrange"
            raise UserError(f"Pad would cut tokens off; for overflow: {settings.overflow}, put {needed} before it")
        settings.check_may_cut()
        kept = ranges(row_splits[:-1] if settings.truncating == "post" else row_splits[1:] - lengths, lengths)

    shift = width - lengths if width and settings.padding == "pre" else np.zeros_like(lengths)
    if width is None:
        mask = np.ones(lengths.sum(), bool)
    else:
        places = np.arange(width, dtype=np.int32)
        mask = (places[::-1] if settings.padding == "pre" else places) < lengths.astype(np.int32)[:, None]

    def rows(values: pa.Array | Array) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(values, width) if width else nest(to_row_splits(lengths), values)

    of_vocabulary: dict[Column, int | str | tuple[int, int] | None] = {INPUT_IDS: padding.value, TOKENS: padding.token}
    padded = {ATTENTION_MASK.name: rows(pa.array(mask.ravel().astype(np.int32)))}
    for column in (column for column in columns if column.name in batch.schema.names):
        if column.is_per_token:
            values = unnest(batch[column.name])[1]
            pad_value = replace(column, pad_value=of_vocabulary.get(column, column.pad_value)).pad_values(1)
            padded[column.name] = rows(_spread(values if kept is None else values.take(kept), mask.ravel(), pad_value))
        elif column.is_position:
            padded[column.name] = pa.array(to_numpy(batch[column.name]) + shift)
    batch = with_columns(batch, padded)
    return keep_documents_apart(batch) if SEQ_LENGTHS in columns and DOCUMENT_IDS.name in padded else batch


def pad_to_longest(batch: pa.RecordBatch, padding: Padding, columns: Sequence[Column]) -> pa.RecordBatch:
    """Pad finished, ragged rows at their end, to the longest of the batch."""
    longest = {
        each.feature or TEXT.name: _at_longest(batch[each.name], padding.of_feature(each.feature) or padding)
        for each in columns
        if (each.feature or each.holds_text) and each.name in batch.schema.names
    }
    padded = pad(batch, replace(longest.pop(TEXT.name), features=longest), columns)
    return add_one_hot(padded, padding.embedding_size) if ONE_HOT.name in batch.schema.names else padded


def add_one_hot(batch: pa.RecordBatch, size: int) -> pa.RecordBatch:
    """Add the column `one_hot`: a vector of this size for each id."""
    ids = batch[INPUT_IDS.name]
    row_splits, values = unnest(ids)
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(one_hot(to_numpy(values), size).ravel()), size)
    is_padded = pa.types.is_fixed_size_list(ids.type)
    rows = pa.FixedSizeListArray.from_arrays(vectors, ids.type.list_size) if is_padded else nest(row_splits, vectors)
    return with_columns(batch, {ONE_HOT.name: rows})


def check_one_hot_size(positions: int, size: int) -> None:
    """Refuse one-hot vectors of this size for so many positions, if they are past the limit."""
    if positions * size > MAX_ONE_HOT_BYTES:
        raise UserError(
            f"output.one_hot would take {positions * size / 2**30:,.1f} GiB ({positions:,} positions by {size:,} "
            f"ids), and the limit is {MAX_ONE_HOT_BYTES >> 30} GiB; lower vocabulary.max_size or "
            "sequence.max_length, or make the vectors from input_ids while training"
        )


def one_hot(ids: Array, size: int) -> Array:
    """A vector for each id. A negative id, which only padding can have, gives a vector of zeros."""
    vectors: Array = (ids[..., None] == np.arange(size, dtype=np.int32)).view(np.int8)
    return vectors


def _at_longest(rows: pa.Array, padding: Padding) -> Padding:
    longest = int(np.diff(unnest(innermost(rows))[0]).max(initial=1))
    return replace(padding, settings=padding.settings.model_copy(update={"max_length": longest, "padding": "post"}))


def _pad_feature(rows: pa.Array, column: Column, padding: Padding) -> pa.Array:
    if not (width := padding.width):
        return rows
    row_splits, values = unnest(rows)
    mask = np.arange(width) < np.diff(row_splits)[:, None]
    if padding.settings.padding == "pre" and not column.pads_at_end:
        mask = mask[:, ::-1]
    pad_value = replace(column, pad_value=padding.value if column.pad_value is None else column.pad_value).pad_values(1)
    return pa.FixedSizeListArray.from_arrays(_spread(values, mask.ravel(), pad_value), width)


def _spread(values: pa.Array, mask: Array, pad_value: pa.Array) -> pa.Array:
    """The values where the mask is true, and the one value of `pad_value` elsewhere."""
    if len(values) == len(mask) and values.type == pad_value.type:
        return values
    if pa.types.is_string(pad_value.type):
        positions = np.full(len(mask), len(values))
        positions[mask] = np.arange(len(values))
        return pa.concat_arrays([values.cast(pa.string()), pad_value]).take(positions)
    if pa.types.is_fixed_size_list(values.type):  # a span moves as one 64-bit value
        spans = np.full(len(mask), spans_to_numpy(pad_value).view(np.int64).item())
        spans[mask] = spans_to_numpy(values).view(np.int64).ravel()
        return spans_to_arrow(spans.view(np.int32))
    numbers = np.full(len(mask), pad_value[0].as_py(), np.int32)
    numbers[mask] = to_numpy(values)
    return pa.array(numbers)
