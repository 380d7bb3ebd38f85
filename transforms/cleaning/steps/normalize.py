"""`clean.normalize` and `clean.lowercase`. They are one step, since one pass over the text serves both."""

from ...core import Batch
from ...core.columns import MESSAGES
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

    def apply(self, batch: Batch, settings: NormalizeSettings, offsets: bool) -> Batch:
        for field in batch.text_fields("text"):
            normalized = normalize_texts(batch[field.text], settings)
            origins = batch.get(field.origins)
            origins = trace_origins(batch[field.text], normalized, origins, settings) if offsets else None
            batch = batch.with_columns({field.text: normalized, field.origins: origins})
        if settings.normalize != "none" and MESSAGES in batch:  # reasoning, calls and tools, as JSON
            batch = batch.with_columns({MESSAGES: normalize_texts(batch[MESSAGES], _ONLY_HANGUL)})
        return batch
