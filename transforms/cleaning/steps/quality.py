"""`clean.quality`: leave out documents that are repetitive or boilerplate, by published rules."""

from collections import Counter
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...batches import CHUNK_BYTES, Ledger, filter_out, rows_by_split, text_fields
from ...batches.columns import TOKEN_SEPARATOR
from ...processes import Program
from ...settings import Settings
from .. import quality_rules
from ..step import CleaningStep

QUALITY = "quality"
"""Also the name of the ledger's histogram of the broken rules."""


class QualitySettings(Settings):
    quality: Literal["ko", "en"] | None = None


class Quality(CleaningStep[QualitySettings]):
    name = QUALITY
    settings = QualitySettings
    applies_at_serving = False
    chunk_bytes = CHUNK_BYTES // 2

    def apply(self, batch: pa.RecordBatch, settings: QualitySettings, offsets: bool) -> pa.RecordBatch:
        texts = pc.binary_join_element_wise(*(batch[field.text] for field in text_fields(batch, "text")), "\n")
        rules = Program("quality", quality_rules.__file__, (settings.quality,))
        broken = np.array(rules.map(pc.replace_substring(texts, TOKEN_SEPARATOR, " ").to_pylist()), object)
        ledger, is_bad = Ledger.of(batch), broken.astype(bool)
        for split, rows in rows_by_split(batch):
            ledger.add_to_histogram(split, QUALITY, Counter(broken[rows & is_bad]).items())
        for rule in dict.fromkeys(broken[is_bad]):
            ledger.add_excerpts(batch, f"{QUALITY}: {rule}", broken == rule)
        return filter_out(ledger.attach(batch), is_bad, self.name, with_excerpts=False)
