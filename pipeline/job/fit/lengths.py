"""Measuring a chunk on a worker: its records' lengths for `max_length`, and the size that its rows will have."""

from dataclasses import replace

import numpy as np

from malmoi.transforms.core import Batch, Stats
from malmoi.transforms.core.arrays import row_bytes, unnest
from malmoi.transforms.core.columns import CLEANED, KEPT
from malmoi.transforms.sequences.fitting import fit
from malmoi.transforms.tasks.preprocessor import Preprocessor
from malmoi.transforms.tokenizers.encode import encode

from ..results import MEASURED, Totals
from .tokens import ChunkTokens


def lengths_await_vocabulary(preprocessor: Preprocessor) -> bool:
    """Whether a vocabulary that the run builds decides how many ids a record has."""
    return _has_other_ids_than_tokens(preprocessor) and any(encoder.counts_tokens for encoder in preprocessor.encoders)


def _has_other_ids_than_tokens(preprocessor: Preprocessor) -> bool:
    return any(encoder.tokenizer.trainer or encoder.vocabulary.oov == "drop" for encoder in preprocessor.encoders)


def measure_lengths(batch: Batch, tokens: ChunkTokens) -> Batch:
    """Report the lengths of the records and of their features, without special tokens, and pass the batch on."""
    counted, measured, column = replace(batch, stats=Stats()), batch, "tokens"
    if _has_other_ids_than_tokens(tokens.preprocessor):
        column = "input_ids"
        for encoder in tokens.preprocessor.vocabulary_encoders:
            measured = measured.on_fields(encoder.fields, encode, tokens.workspace.vocabulary(encoder.folder))
    for field in (each for each in measured.text_fields(column) if not each.is_main):
        counted = counted.count_values(field.column("lengths"), np.diff(unnest(measured[field.column(column)])[0]))
    counted = counted.count_values("lengths", tokens.preprocessor.task.measure(measured, column))
    MEASURED.write(tokens.workspace, batch.order, Totals(histograms=counted.stats.histograms))
    return batch


def estimate_row_bytes(batch: Batch, preprocessor: Preprocessor) -> int:
    """About how large the chunk's rows will be. Windows can make them far larger than its text."""
    sequence, output = preprocessor.sequence, preprocessor.output
    if not batch.text_fields("tokens"):
        return int(batch.rows.nbytes)
    sizes = np.stack([np.diff(unnest(batch[field.tokens])[0]) for field in batch.text_fields("tokens")])
    tokens, rows = sizes.sum(axis=0), np.ones(len(batch), np.int64)
    if sequence.overflow == "window" and isinstance(length := sequence.max_length, int):
        specials = min(len(sizes) + 1 if sequence.add_special_tokens else 0, length - sequence.stride - len(sizes))
        fitted = fit(sizes, sequence, specials)
        tokens, rows = fitted.count_tokens(specials), fitted.row_counts
    kept = sum(row_bytes(batch[name]) for name in batch.names if name.startswith((KEPT, CLEANED)))
    bytes_a_token = 4 * (1 + bool(sequence.add_special_tokens) + 3 * output.offsets)
    if output.tokens:
        spelt = sum(row_bytes(batch[field.tokens]) for field in batch.text_fields("tokens"))
        bytes_a_token += spelt // np.maximum(sizes.sum(axis=0), 1)
    return int((bytes_a_token * tokens + rows * kept).sum())
