"""Turning a batch's tokens into ids. Each distinct token of the batch is looked up once."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..cleaning.cleaner import Cleaner
from ..core import Batch, Stats, Tokens
from ..core.arrays import Array, count_indices, gather, nest, spans_to_numpy, to_numpy, to_row_splits, unnest
from ..core.columns import TRAIN, TextField
from ..vocabulary.vocabulary import Vocabulary, look_up
from .tokenizer import TOKENIZERS, Tokenizer

if TYPE_CHECKING:
    from .kinds.trained import Trained

_TOKENS_SHOWN, _TOKENS_COMPARED = 50, 200
"""How many of a batch's commonest tokens are listed: known and unknown ones for the report, and all for drift."""


def encode(batch: Batch, vocabulary: Vocabulary, keep_tokens: bool = False) -> Batch:
    """Replace each text field's `tokens` by `input_ids`, and count the tokens."""
    stats = Stats()
    for field in batch.text_fields("tokens"):
        tokens = Tokens.of_column(batch[field.tokens])
        if (offsets := batch.get(field.offsets)) is not None:
            tokens = replace(tokens, spans=spans_to_numpy(unnest(offsets)[1]))
        records: Array | slice = slice(None)
        if has_items := field.item_lengths in batch:  # each item is a row for now, as its length may change
            records, lengths = unnest(batch[field.item_lengths])
            tokens = replace(tokens, row_splits=to_row_splits(to_numpy(lengths)))
        tokens = _to_pieces(tokens, vocabulary)
        ids, is_known = look_up(tokens.dictionary, vocabulary, batch.has_special_tokens)
        _count(stats, batch, field, replace(tokens, row_splits=tokens.row_splits[records]), is_known)
        if vocabulary.special_tokens.drops_unknown:
            tokens = tokens.keep(is_known)
        columns = {
            field.item_lengths: nest(np.asarray(records), tokens.lengths) if has_items else None,
            field.input_ids: nest(tokens.row_splits[records], gather(ids, tokens.indices)),
            field.tokens: tokens.column() if keep_tokens else None,
            field.offsets: tokens.offsets_column(),
            field.counted: None,
        }
        batch = batch.with_columns(columns)
    return batch.add_stats(stats)


def ids_of_texts(
    texts: pa.StringArray, tokenizer: Tokenizer, cleaner: Cleaner, vocabulary: Vocabulary
) -> tuple[Array, Array] | None:
    """The row splits and the ids of clean texts, with nothing counted; None if the tokenizer fails on one."""
    if (tokens := tokenizer.split_by_library(texts, cleaner, vocabulary)) is None:
        tokens, wanted = tokenizer.split_cleaned(texts, None, cleaner, False)
        if tokenizer.failures(tokens):
            return None
        tokens = _to_pieces(tokens.keep(wanted), vocabulary)
    ids, is_known = look_up(tokens.dictionary, vocabulary, tokenizer.gives_special_tokens)
    tokens = tokens.keep(is_known) if vocabulary.special_tokens.drops_unknown else tokens
    return tokens.row_splits, ids[tokens.indices]


def _to_pieces(tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
    """Cut words into pieces, if the vocabulary holds trained ones."""
    kind = vocabulary.special_tokens.trained_by
    return cast("type[Trained]", TOKENIZERS[kind]).to_pieces(tokens, vocabulary) if kind else tokens


def _count(stats: Stats, batch: Batch, field: TextField, tokens: Tokens, is_known: Array) -> None:
    """Count each split's tokens and unknown tokens, and list the commonest of each."""
    for split, rows in batch.by_split():
        indices = tokens.indices if rows.all() else tokens.indices[np.repeat(rows, tokens.lengths)]
        counts = count_indices(indices, len(is_known))
        prefix = "" if field.is_main else f"{field.name}."
        stats.add(split, f"{prefix}tokens", len(indices))
        stats.add(split, f"{prefix}oov_tokens", int(counts[~is_known].sum()))
        if not field.is_main:
            continue
        commonest = {"known": np.flatnonzero(is_known), "unknown": np.flatnonzero(~is_known)}
        for name, chosen in commonest.items():
            stats.add_to_histogram(split, name, _commonest(tokens.dictionary, counts, chosen, _TOKENS_SHOWN))
        if split == TRAIN:
            chosen = np.flatnonzero(counts)
            stats.add_to_histogram(split, "tokens", _commonest(tokens.dictionary, counts, chosen, _TOKENS_COMPARED))


def _commonest(tokens: pa.StringArray, counts: Array, chosen: Array, most: int) -> Iterator[tuple[str, int]]:
    """The commonest of the chosen tokens, each with its count."""
    if len(chosen) > most:
        chosen = chosen[to_numpy(pc.top_k_unstable(pa.array(counts[chosen]), most))]
    chosen = chosen[counts[chosen] > 0]
    return zip(pc.utf8_slice_codeunits(tokens.take(chosen), 0, 100).to_pylist(), counts[chosen].tolist(), strict=True)
