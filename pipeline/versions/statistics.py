"""statistics.json: the figures and samples behind a version's report, `inspect` and drift."""

import json
from collections import Counter

from pydantic import ConfigDict, Field

from malmoi.transforms import storage

from .manifest import STATISTICS, DamagedError, Stored
from .migrations import migrate_statistics


class Sample(Stored):
    """The start of one row. Each feature's ids stand under the name of their column."""

    model_config = ConfigDict(extra="allow")

    input_ids: list[int]
    label: int | float | None = None
    labels: list[int] | None = None
    """Where there are many: its classes, a label for each token, or the target's ids."""
    folded: dict[int, int] = {}
    """How many tokens of a long prompt are left out, by the place at which they stood."""
    endings: dict[str, list[int]] = Field(default={}, exclude_if=lambda endings: not endings)
    """Of several sequences alike, `input_ids` are the start that they share, and these the rest of each."""


class RecordSample(Stored):
    """The start of one record. `file` is its path below the folder that all input shares."""

    split: str
    file: str
    line: int
    text: str


class Statistics(Stored):
    """The figures behind the report.

    `histograms[split]` has `lengths` (of records, with special tokens, before cutting), `labels`, and the commonest
    `known` and `unknown` tokens; train's has the commonest `tokens` of all too. The rest is of a sample of the texts.
    Tokens are summed from each chunk's commonest, so their counts are lower bounds.
    """

    histograms: dict[str, dict[str, Counter[str]]] = {}
    tokens_listed: int = 500
    """How many of the commonest `tokens` are listed at most."""
    tokens_per_character: dict[int, float] = {}
    """Of train, by the number of tokens that `vocabulary.expand` has learnt."""
    row_tokens: dict[str, int] = {}
    reject_reasons: Counter[str] = Counter()
    samples: dict[str, list[Sample]] = {}
    excerpts: dict[str, list[RecordSample]] = {}
    """The first records that each cleaning step left out, and under `IN_TRAIN` those that train has too."""

    @classmethod
    def read(cls, folder: str) -> "Statistics":
        path = storage.join(folder, STATISTICS)
        try:
            return cls.model_validate(migrate_statistics(json.loads(storage.read(path))))
        except (ValueError, LookupError, TypeError, AttributeError, FileNotFoundError):
            raise DamagedError(f"{path} is missing or damaged; see Repairs in docs/versions.md") from None
