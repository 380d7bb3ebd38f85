"""`clean.quality`: leave out documents that are repetitive or boilerplate, by published rules."""

from collections import Counter
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from ...core import CHUNK_BYTES, Batch, Stats, add_excerpts, filter_out
from ...core.columns import TOKEN_SEPARATOR
from ...processes.pool import Program
from .. import quality_rules
from ..step import CleaningStep

QUALITY = "quality"
"""Also the name of the histogram of the broken rules."""


class Quality(CleaningStep):
    quality: Literal["ko", "en"] | None = None

    applies_at_serving = False
    chunk_bytes = CHUNK_BYTES // 2

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        texts = pc.binary_join_element_wise(*(batch[field.text] for field in batch.text_fields("text")), "\n")
        rules = Program("quality", quality_rules.__file__, (self.quality,))
        broken = np.array(rules.map(pc.replace_substring(texts, TOKEN_SEPARATOR, " ").to_pylist()), object)
        stats, is_bad = Stats(), broken.astype(bool)
        for split, rows in batch.by_split():
            stats.add_to_histogram(split, QUALITY, Counter(broken[rows & is_bad]).items())
        for rule in dict.fromkeys(broken[is_bad]):
            batch = add_excerpts(batch, f"{QUALITY}: {rule}", broken == rule)
        return filter_out(batch.add_stats(stats), is_bad, self.name, with_excerpts=False)
