"""`clean.sentences`: make a record of each sentence."""

from itertools import pairwise
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from ...batches import Ledger, with_columns
from ...batches.columns import TEXT
from ...settings import Settings
from ..step import CleaningStep


class SentenceSettings(Settings):
    sentences: Annotated[str, Field(pattern=r"^[a-z]{2,3}$")] | None = None


class SplitSentences(CleaningStep[SentenceSettings]):
    """Each sentence counts as a record read, and has its record's other columns."""

    name = "sentences"
    settings = SentenceSettings
    libraries = ("sentencex",)
    applies_to_pairs = False
    multiplies_records = True

    def apply(self, batch: pa.RecordBatch, settings: SentenceSettings, offsets: bool) -> pa.RecordBatch:
        rows, starts, sentences = [], [], []
        for row, text in enumerate(batch[TEXT.text].to_pylist()):
            for start, sentence in _sentences(text, settings.sentences or "") or [(0, "")]:
                rows.append(row)
                starts.append(start)
                sentences.append(sentence)
        ledger = Ledger.of(batch)
        ledger.tally(batch, "records_read", np.bincount(np.array(rows, int), minlength=len(batch)) - 1)
        repeated = batch.drop_columns(TEXT.text).take(pa.array(rows, pa.int64()))
        columns = {TEXT.text: pa.array(sentences, pa.string()), TEXT.start: pa.array(starts, pa.int32())}
        return ledger.attach(with_columns(repeated, columns))


def _sentences(text: str, language: str) -> list[tuple[int, str]]:
    """Each sentence with its start. Only the cuts are taken from the library, so that no text can be lost."""
    from sentencex import get_sentence_boundaries

    cuts = sorted({0, len(text), *(found["start_index"] for found in get_sentence_boundaries(language, text))})
    parts = [(start, text[start:end]) for start, end in pairwise(cuts)]
    return [(start + len(part) - len(part.lstrip()), part.strip()) for start, part in parts if part.strip()]
