"""Telling text that is unlike the latest version's: mojibake by its characters, and error pages by their tokens.

Tokens alone would not do. A day's topic changes the commonest words, and mojibake hardly changes byte-level tokens.
"""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from malmoi.transforms.core import Batch, Stats
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.core.columns import SPLIT, TRAIN

from ...versions.manifest import Manifest, Statistics
from ..results import Totals

CHARACTERS = "characters"
_RECORDS_SAMPLED, _CHARACTERS_A_RECORD, _CHARACTERS_LISTED = 128, 48, 150
_COMPARED, _LEAST_COUNT, _FEWEST_USES = 50, 3, 20
_FAR_COMMONER = 10
_MOST_FOREIGN_CHARACTERS, _MOST_FOREIGN_TOKENS = 0.75, 0.6


def count_characters(batch: Batch) -> Batch:
    """Count the characters of a sample of a chunk's texts of train."""
    if batch.is_cached or not len(batch):
        return batch
    rows = np.unique(np.linspace(0, len(batch) - 1, _RECORDS_SAMPLED).astype(int))
    rows = rows[to_numpy(pc.equal(batch[SPLIT].take(rows), TRAIN))]
    starts = (
        pc.utf8_slice_codeunits(batch[each.text].take(rows), 0, _CHARACTERS_A_RECORD)
        for each in batch.text_fields("text")
    )
    text = "".join(text or "" for each in starts for text in each.to_pylist())
    stats = Stats()
    stats.add_to_histogram(TRAIN, CHARACTERS, Counter("".join(text.split())).most_common(_CHARACTERS_LISTED))
    return batch.add_stats(stats)


def describe_foreign_text(own: Totals, all_new: Totals, latest: Manifest, before: Statistics) -> str | None:
    """What is foreign in the text of some new files of train, if anything is.

    A corpus may mix languages. So a file that is a small part of the night may also be a small part of the latest.
    """
    known, tokens = before.histograms.get(TRAIN, {}), own.counts_of(TRAIN)["tokens"]
    factor = max(_FAR_COMMONER, 2 * all_new.counts_of(TRAIN)["tokens"] / (tokens or 1))
    if then := known.get(CHARACTERS):
        now = own.histogram(TRAIN, CHARACTERS)
        foreign, common = _count_foreign(now, then, factor * now.total() / then.total())
        if (fraction := foreign / max(common, _FEWEST_USES)) > _MOST_FOREIGN_CHARACTERS:
            return f"{fraction:.0%} of its commonest characters are rare in {latest.version}, as those of mojibake are"
    scale = factor * tokens / (latest.splits[TRAIN].tokens or 1)
    foreign, _ = _count_foreign(own.histogram(TRAIN, "tokens"), known.get("tokens", Counter()), scale)
    if (fraction := foreign / max(tokens, _FEWEST_USES)) > _MOST_FOREIGN_TOKENS:
        return f"{fraction:.0%} of its text is a few tokens that are rare in {latest.version}, as in error messages"
    return None


def _count_foreign(counts: Counter[str], known: Counter[str], scale: float) -> tuple[int, int]:
    """How often those of the commonest stand that have over `scale` times their `known` count; and all of them."""
    commonest = {name: count for name, count in counts.most_common(_COMPARED) if count >= _LEAST_COUNT}
    foreign = (count for name, count in commonest.items() if count > scale * known.get(name, 0.25))
    return sum(foreign), sum(commonest.values())
