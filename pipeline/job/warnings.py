"""Warnings about the data."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from malmoi.transforms.reading import Scan
from malmoi.transforms.vocabulary import Vocabulary

from ..config import Config
from ..versions import SplitCounts
from .receipts import Tally

_MOST_WARNINGS = 10


def reading_warnings(scans: list[Scan], tallies: Sequence[Tally]) -> list[str]:
    """The first few warnings about files, with one from parsing for each file at most, and a count of the rest."""
    of_parsing: dict[str, str] = {}
    for tally in tallies:
        of_parsing |= {path: warning for path, warning in tally.warnings.items() if path not in of_parsing}
    found = [*(warning for scan in scans for warning in scan.warnings), *of_parsing.values()]
    more = len(found) - _MOST_WARNINGS
    return found[:_MOST_WARNINGS] + ([f"{more:,} more files drew warnings like these"] if more > 0 else [])


def result_warnings(
    splits: Mapping[str, SplitCounts], counts: Mapping[str, Counter[str]], vocabulary: Vocabulary, config: Config
) -> Iterator[str]:
    """Warnings about the finished rows. `counts` are the ledgers' totals for each split."""
    yield from config.tokenizer.entry.warnings(sum(counts.values(), Counter[str]()), config.tokenizer)
    if config.vocabulary.extend and vocabulary.census.left_out and len(vocabulary) == config.vocabulary.max_size:
        yield f"the vocabulary is full: {vocabulary.census.left_out:,} new tokens got no id; raise its max_size"
    for split, each in splits.items():
        if not each.rows:
            yield f"the split {split} has no rows"
        if each.records_in_train:
            yield f"{each.records_in_train:,} of the {each.records_kept:,} records of {split} are in train too"
