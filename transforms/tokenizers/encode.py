"""Turning a batch's tokens into ids. Each distinct token of the batch is looked up once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core import Batch, Stats, Tokens
from ..core.arrays import Array, nest, spans_to_numpy, to_numpy, unnest
from ..core.columns import TRAIN, TextField
from ..vocabulary.vocabulary import Vocabulary, look_up
from .registry import kind_of_vocabulary
from .settings import TokenizerSettings

_TOKENS_SHOWN, _TOKENS_COMPARED = 50, 200
"""How many of a batch's commonest tokens are listed: known and unknown ones for the report, and all for drift."""


def encode(batch: Batch, vocabulary: Vocabulary, keep_tokens: bool = False) -> Batch:
    """Replace each text field's `tokens` by `input_ids`, and count the tokens."""
    stats, kind = Stats(), kind_of_vocabulary(vocabulary)
    for field in batch.text_fields("tokens"):
        tokens = Tokens.of_column(batch[field.tokens])
        if (offsets := batch.get(field.offsets)) is not None:
            tokens = replace(tokens, spans=spans_to_numpy(unnest(offsets)[1]))
        tokens = kind.to_pieces(tokens, vocabulary) if kind else tokens
        ids, is_known = look_up(tokens.dictionary, vocabulary, batch.has_special_tokens)
        _count(stats, batch, field, tokens, is_known)
        if vocabulary.special_tokens.drops_unknown:
            tokens = tokens.keep(is_known)
        columns = {
            field.input_ids: nest(tokens.bounds, ids.take(tokens.indices)),
            field.tokens: tokens.column() if keep_tokens else None,
            field.offsets: tokens.offsets_column(),
            field.counted: None,
        }
        batch = batch.with_columns(columns)
    return batch.add_stats(stats)


def encode_text(text: str, settings: TokenizerSettings, vocabulary: Vocabulary) -> list[int] | None:
    """One clean text's ids, with nothing counted; None if the tokenizer fails on it."""
    tokens = settings.entry.split(pa.array([text], pa.string()), settings, False)
    if settings.entry.failures(tokens):
        return None
    tokens = kind.to_pieces(tokens, vocabulary) if (kind := kind_of_vocabulary(vocabulary)) else tokens
    ids, is_known = look_up(tokens.dictionary, vocabulary, settings.entry.gives_special_tokens(settings))
    return list(ids[(tokens.keep(is_known) if vocabulary.special_tokens.drops_unknown else tokens).indices].tolist())


def _count(stats: Stats, batch: Batch, field: TextField, tokens: Tokens, is_known: Array) -> None:
    """Count each split's tokens and unknown tokens, and list the commonest of each."""
    for split, rows in batch.by_split():
        indices = tokens.indices if rows.all() else tokens.indices[np.repeat(rows, tokens.lengths)]
        counts = np.bincount(indices, minlength=len(is_known))
        prefix = "" if field.is_main else f"{field.name}."
        stats.add(split, f"{prefix}tokens", len(indices))
        stats.add(split, f"{prefix}oov_tokens", int(counts[~is_known].sum()))
        if not field.is_main:
            continue
        commonest = {"known": np.flatnonzero(is_known), "unknown": np.flatnonzero(~is_known)}
        for name, entries in commonest.items():
            stats.add_to_histogram(split, name, _commonest(tokens.dictionary, counts, entries, _TOKENS_SHOWN))
        if split == TRAIN:
            entries = np.flatnonzero(counts)
            stats.add_to_histogram(split, "tokens", _commonest(tokens.dictionary, counts, entries, _TOKENS_COMPARED))


def _commonest(tokens: pa.StringArray, counts: Array, entries: Array, most: int) -> Iterator[tuple[str, int]]:
    """The commonest of these entries of a dictionary, each spelt out and with its count."""
    if len(entries) > most:
        entries = entries[to_numpy(pc.top_k_unstable(pa.array(counts[entries]), most))]
    entries = entries[counts[entries] > 0]
    return zip(pc.utf8_slice_codeunits(tokens.take(entries), 0, 100).to_pylist(), counts[entries].tolist(), strict=True)
