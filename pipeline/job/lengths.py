"""Measuring a chunk on a worker: its records' lengths for `max_length`, and the size that its rows will have."""

import numpy as np
import pyarrow as pa

from malmoi.transforms.batches import Ledger
from malmoi.transforms.batches.arrays import row_bytes, unnest
from malmoi.transforms.batches.columns import KEPT
from malmoi.transforms.sequences import fit, text_sizes
from malmoi.transforms.tokenizing import encode

from ..config import Config
from .examples import count_tokens
from .receipts import MEASURED, Tally
from .workspace import Workspace


def lengths_await_vocabulary(config: Config) -> bool:
    """Whether the vocabulary that the run builds decides how many ids a record has."""
    is_trained = config.tokenizer.entry.trainer(config.tokenizer) is not None
    return config.counts_tokens and (is_trained or config.vocabulary.oov == "drop")


def measure_lengths(batch: pa.RecordBatch, workspace: Workspace, has_vocabulary: bool) -> pa.RecordBatch:
    """Report the records' lengths, without special tokens, and pass the batch on."""
    lengths = text_sizes(encode(batch, workspace.vocabulary())).sum(axis=0) if has_vocabulary else count_tokens(batch)
    ledger = Ledger()
    ledger.tally_values(batch, "lengths", lengths)
    MEASURED.write(workspace, Ledger.of(batch).order, Tally(histograms=ledger.histograms))
    return batch


def estimate_row_bytes(batch: pa.RecordBatch, config: Config) -> int:
    """About how large the chunk's rows will be, if they are to be shuffled. Windows can make them far larger."""
    if config.output.shuffle_seed is None:
        return 0
    sizes = np.stack([np.diff(unnest(batch[field.tokens])[0]) for field in config.input.text_fields])
    tokens, rows = sizes.sum(axis=0), np.ones(len(batch), np.int64)
    if config.sequence.overflow == "window" and isinstance(length := config.sequence.max_length, int):
        sequence = config.sequence_for(length)
        specials = min(len(sizes) + 1 if config.adds_special_tokens else 0, length - sequence.stride - len(sizes))
        fitted = fit(sizes, sequence, specials)
        tokens, rows = fitted.count_tokens(specials), fitted.row_counts
    kept = sum(row_bytes(batch[name]) for name in batch.schema.names if name.startswith(KEPT))
    bytes_a_token = 4 * (1 + config.adds_special_tokens + 3 * config.output.offsets)
    if config.output.tokens:
        spelt = sum(row_bytes(batch[field.tokens]) for field in config.input.text_fields)
        bytes_a_token += spelt // np.maximum(sizes.sum(axis=0), 1)
    return int((bytes_a_token * tokens + rows * kept).sum())
