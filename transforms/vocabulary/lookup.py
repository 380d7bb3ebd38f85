"""Tokens -> ids. Each distinct token of a batch is looked up once."""

import zlib
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array, nest, spans_to_numpy, to_numpy, unnest
from ..batches import Ledger, rows_by_split, sides, with_columns
from ..tokenizing.tokens import Tokens
from .vocabulary import Vocabulary

_COMMONEST = 50


def encode(batch: pa.RecordBatch, vocabulary: Vocabulary, keep_tokens: bool = False) -> pa.RecordBatch:
    """`tokens` -> `input_ids`. The ledger gets the counts of tokens, of unknown ones, and of the commonest of each."""
    ledger = Ledger.of(batch)
    for side in sides(batch, "tokens"):
        tokens = _tokens(batch, side, vocabulary)
        ids, is_known = _look_up(tokens.dictionary, vocabulary)
        _tally(ledger, batch, tokens, is_known)
        if vocabulary.scheme.drops_unknown:
            tokens = tokens.keep(is_known)
        columns = {
            side + "input_ids": nest(tokens.bounds, ids.take(tokens.indices)),
            side + "tokens": tokens.column() if keep_tokens else None,
            side + "offsets": tokens.offsets_column(),
            f"_{side}counted": None,
        }
        batch = with_columns(batch, columns)
    return ledger.attach(batch)


def _tokens(batch: pa.RecordBatch, side: str, vocabulary: Vocabulary) -> Tokens:
    tokens = Tokens.of_column(batch[side + "tokens"])
    spans = spans_to_numpy(unnest(batch[side + "offsets"])[1]) if side in sides(batch, "offsets") else None
    if vocabulary.scheme.wordpiece_prefix:
        return vocabulary.wordpiece.split_words(tokens, spans)
    return replace(tokens, spans=spans)


def _look_up(tokens: pa.StringArray, vocabulary: Vocabulary) -> tuple[Array, Array]:
    scheme = vocabulary.scheme
    ids = _find(tokens, vocabulary.tokens)
    is_bucket = (ids >= scheme.first_bucket) & (ids < scheme.first_bucket + scheme.buckets)
    is_known = (ids >= 0) & ~is_bucket & ~np.isin(ids, scheme.reserved)
    ids = np.where(is_known, ids, scheme.unknown_id or 0).astype(np.int32)
    if scheme.buckets:
        unknown = tokens.filter(pa.array(~is_known)).cast(pa.binary()).to_pylist()
        ids[~is_known] = scheme.first_bucket + np.fromiter(map(zlib.crc32, unknown), np.int64) % scheme.buckets
    return ids, is_known


def _find(tokens: pa.StringArray, known: pa.StringArray) -> Array:
    """Each token's index in `known`, or -1. Arrow builds a hash table at every call, so it gets the smaller side."""
    if len(tokens) < len(known) and len(pc.unique(tokens)) == len(tokens):
        places = to_numpy(pc.index_in(known, tokens).fill_null(-1))
        ids = np.full(len(tokens) + 1, -1)
        ids[places] = np.arange(len(known))
        return ids[:-1]
    return to_numpy(pc.index_in(tokens, known).fill_null(-1))


def _tally(ledger: Ledger, batch: pa.RecordBatch, tokens: Tokens, is_known: Array) -> None:
    for split, rows in rows_by_split(batch):
        indices = tokens.indices if rows.all() else tokens.indices[np.repeat(rows, tokens.lengths)]
        counts = np.bincount(indices, minlength=len(is_known))
        ledger.add(split, "tokens", len(indices))
        ledger.add(split, "oov_tokens", int(counts[~is_known].sum()))
        for name, entries in (("known", np.flatnonzero(is_known)), ("unknown", np.flatnonzero(~is_known))):
            if len(entries) > _COMMONEST:
                entries = entries[to_numpy(pc.top_k_unstable(pa.array(counts[entries]), _COMMONEST))]
            entries = entries[counts[entries] > 0]
            names = pc.utf8_slice_codeunits(tokens.dictionary.take(entries), 0, 100).to_pylist()
            ledger.add_to_histogram(split, name, zip(names, counts[entries].tolist(), strict=True))
