"""Measuring a chunk on a worker: its records' lengths for `max_length`, and the size that its rows will have."""

import numpy as np
import pyarrow as pa

from malmoi.transforms.batches import Ledger, text_fields
from malmoi.transforms.batches.arrays import row_bytes, unnest
from malmoi.transforms.batches.columns import KEPT, TARGET
from malmoi.transforms.sequences import fit, text_sizes

from ..config import Config
from .examples import count_tokens
from .receipts import MEASURED, Tally
from .tokens import ChunkTokens


def lengths_await_vocabulary(config: Config) -> bool:
    """Whether the vocabulary that the run builds decides how many ids a record has."""
    is_trained = config.tokenizer.entry.trainer(config.tokenizer) is not None
    return config.has_target or (config.counts_tokens and (is_trained or config.vocabulary.oov == "drop"))


def measure_lengths(batch: pa.RecordBatch, tokens: ChunkTokens, has_vocabulary: bool) -> pa.RecordBatch:
    """Report the lengths of the records and of any targets, without special tokens, and pass the batch on."""
    ledger = Ledger()
    if has_vocabulary:
        encoded = tokens.encode(batch)
        ledger.tally_values(batch, "lengths", text_sizes(encoded).sum(axis=0))
        if TARGET.input_ids in encoded.schema.names:
            ledger.tally_values(batch, "target_lengths", np.diff(unnest(encoded[TARGET.input_ids])[0]))
    else:
        ledger.tally_values(batch, "lengths", count_tokens(batch))
    MEASURED.write(tokens.workspace, Ledger.of(batch).order, Tally(histograms=ledger.histograms))
    return batch


def estimate_row_bytes(batch: pa.RecordBatch, config: Config) -> int:
    """About how large the chunk's rows will be, if they are to be shuffled. Windows can make them far larger."""
    if config.output.shuffle_seed is None:
        return 0
    sizes = np.stack([np.diff(unnest(batch[field.tokens])[0]) for field in text_fields(batch, "tokens")])
    tokens, rows = sizes.sum(axis=0), np.ones(len(batch), np.int64)
    if config.sequence.overflow == "window" and isinstance(length := config.sequence.max_length, int):
        sequence = config.sequence_for(length)
        specials = min(len(sizes) + 1 if config.adds_special_tokens else 0, length - sequence.stride - len(sizes))
        fitted = fit(sizes, sequence, specials)
        tokens, rows = fitted.count_tokens(specials), fitted.row_counts
    kept = sum(row_bytes(batch[name]) for name in batch.schema.names if name.startswith(KEPT))
    bytes_a_token = 4 * (1 + config.adds_special_tokens + 3 * config.output.offsets)
    if config.output.tokens:
        spelt = sum(row_bytes(batch[field.tokens]) for field in text_fields(batch, "tokens"))
        bytes_a_token += spelt // np.maximum(sizes.sum(axis=0), 1)
    return int((bytes_a_token * tokens + rows * kept).sum())
