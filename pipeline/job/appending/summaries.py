"""What a run knows of each segment, stored beside its shards so that later runs need not read its files."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

from malmoi.transforms import storage
from malmoi.transforms.storage import StoredFile

from ...versions.manifest import Manifest, Segment
from ..exchange import adapter
from ..results import TOKENS_LISTED, ArrangedChunks, TokenizedChunks, Totals
from .segments import StaleSegmentsError

TOTAL = "segments/total.json"
"""The summary of all of a version's segments, which spares the next run reading one for each."""


@dataclass(frozen=True)
class Summary:
    tokenized: TokenizedChunks
    remaining: Totals
    """Without the records that comparing ruled out."""
    arranged: ArrangedChunks
    classes: list[str]
    """Those that its files list themselves."""
    taken_numbers: list[tuple[str, int]]

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(
            TokenizedChunks.merge([each.tokenized for each in parts]),
            Totals.merge([each.remaining for each in parts]),
            ArrangedChunks.merge([each.arranged for each in parts]),
            list(dict.fromkeys(name for each in parts for name in each.classes)),
            sorted({pair for each in parts for pair in each.taken_numbers}),
        )

    def to_json(self) -> bytes:
        """Without what only its own run needs."""
        tokenized = replace(self.tokenized, totals=_trimmed(self.tokenized.totals), fresh=0, odd_ranges=[])
        arranged = ArrangedChunks(_trimmed(self.arranged.totals), [], self.arranged.samples)
        kept = replace(self, tokenized=tokenized, remaining=_trimmed(self.remaining), arranged=arranged)
        return adapter(Summary).dump_json(kept)


def summary_path(segment: str) -> str:
    return f"segments/{segment}.json"


def read_summary(folder: str, base: Manifest, segments: list[Segment]) -> Summary | None:
    """The summary of some of a version's segments; None if they have no records."""
    files = {file.path: file for file in base.files}
    if segments == base.segments and (total := _read(folder, base, files[TOTAL])):
        return total
    own = {each.number: files[path] for each in segments if (path := summary_path(each.name)) in files}
    with ThreadPoolExecutor(16) as pool:
        summaries = dict(zip(own, pool.map(lambda file: _read(folder, base, file), own.values()), strict=True))
    if damaged := [number for number, summary in summaries.items() if not summary]:
        raise StaleSegmentsError(damaged, must_rewrite=True)
    return Summary.merge(list(filter(None, summaries.values()))) if summaries else None


def _read(folder: str, base: Manifest, file: StoredFile) -> Summary | None:
    try:
        data = storage.read(base.locate(folder, file.path))
    except FileNotFoundError:
        return None
    return adapter(Summary).validate_json(data) if hashlib.sha256(data).hexdigest() == file.sha256 else None


def _trimmed(totals: Totals) -> Totals:
    histograms = {
        split: {
            name: Counter(dict(each.most_common(2 * TOKENS_LISTED[name]))) if name in TOKENS_LISTED else each
            for name, each in own.items()
        }
        for split, own in totals.histograms.items()
    }
    return replace(totals, histograms=histograms, examples={}, chunk_records=[])
