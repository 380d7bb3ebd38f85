"""One record a sentence."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import sentencex

from ..batches import Ledger, with_columns


def split_sentences(batch: pa.RecordBatch, language: str) -> pa.RecordBatch:
    """Each sentence counts as a record read, and has its record's other columns. `_text_start` is where it stood."""
    rows, starts, sentences = [], [], []
    for row, text in enumerate(batch["text"].to_pylist()):
        for start, sentence in _sentences(text or "", language) or [(0, "")]:
            rows.append(row)
            starts.append(start)
            sentences.append(sentence)
    ledger = Ledger.of(batch)
    ledger.tally(batch, "records_read", np.bincount(np.array(rows, int), minlength=len(batch)) - 1)
    repeated = batch.drop_columns("text").take(pa.array(rows, pa.int64()))
    columns = {"text": pa.array(sentences, pa.string()), "_text_start": pa.array(starts, pa.int32())}
    return ledger.attach(with_columns(repeated, columns))


def _sentences(text: str, language: str) -> list[tuple[int, str]]:
    """Only the cuts are taken from the library, so whatever it does, no text is lost."""
    cuts = sorted(
        {0, len(text), *(found["start_index"] for found in sentencex.get_sentence_boundaries(language, text))}
    )
    parts = [(start, text[start:end]) for start, end in pairwise(cuts)]
    return [(start + len(part) - len(part.lstrip()), part.strip()) for start, part in parts if part.strip()]
