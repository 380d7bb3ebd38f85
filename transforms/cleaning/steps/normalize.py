"""`clean.normalize` and `clean.lowercase`. They are one step, since one pass over the text serves both."""

import pyarrow as pa

from ...batches import optional_column, text_fields, with_columns
from ...batches.columns import MESSAGES
from ..alignment import trace_origins
from ..normalizing import NormalizeSettings, normalize_texts
from ..step import CleaningStep

_ONLY_HANGUL = NormalizeSettings.model_construct(normalize="hangul")


class Normalize(CleaningStep[NormalizeSettings]):
    name = "normalize"
    settings = NormalizeSettings
    changes_ids = respells_tokens = True

    def is_on(self, settings: NormalizeSettings) -> bool:
        return settings.normalize != "none" or settings.lowercase

    def apply(self, batch: pa.RecordBatch, settings: NormalizeSettings, offsets: bool) -> pa.RecordBatch:
        for field in text_fields(batch, "text"):
            normalized = normalize_texts(batch[field.text], settings)
            origins = optional_column(batch, field.origins)
            origins = trace_origins(batch[field.text], normalized, origins, settings) if offsets else None
            batch = with_columns(batch, {field.text: normalized, field.origins: origins})
        if settings.normalize != "none" and MESSAGES in batch.schema.names:  # reasoning, calls and tools, as JSON
            batch = with_columns(batch, {MESSAGES: normalize_texts(batch[MESSAGES], _ONLY_HANGUL)})
        return batch
