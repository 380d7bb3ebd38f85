"""Warnings about the data."""

from collections.abc import Iterator, Mapping

from malmoi.transforms.sources import Scan
from malmoi.transforms.vocabulary import Vocabulary

from ...config import Config
from ...versions import Drift, Manifest, SplitCounts
from ..results import Totals
from .unfit_results import feature_counts, text_counts

_MOST_WARNINGS = 10
_MANY_UNKNOWN = 0.05
_SHRUNK, _GROWN, _FEWEST_COMPARED = 0.5, 3, 10
_SHARP_DRIFT, _SHARP_TOKEN_DRIFT, _FEWEST_FOR_TOKENS = 0.25, 0.8, 100


def reading_warnings(scans: list[Scan]) -> list[str]:
    """The first few warnings about files, and a count of the rest."""
    found = [warning for scan in scans for warning in scan.warnings]
    more = len(found) - _MOST_WARNINGS
    return found[:_MOST_WARNINGS] + ([f"{more:,} more files drew warnings like these"] if more > 0 else [])


def result_warnings(
    splits: Mapping[str, SplitCounts], totals: Totals, vocabulary: Vocabulary, config: Config
) -> Iterator[str]:
    """Warnings about the finished rows."""
    yield from config.tokenizer.entry.warnings(text_counts(splits) + totals.problems, config.tokenizer)
    for encoder, counts, what in feature_counts(config, splits):
        unknown, tokenizer = counts["oov_tokens"] / (counts["tokens"] or 1), encoder.tokenizer
        if tokenizer.entry.is_pretrained and unknown > _MANY_UNKNOWN:
            yield f"{unknown:.1%} of the {what} are unknown to {tokenizer.source}; it may not suit this text"
    if config.vocabulary.extend and vocabulary.stats.left_out and len(vocabulary) == config.vocabulary.max_size:
        yield f"the vocabulary is full: {vocabulary.stats.left_out:,} new tokens got no id; raise its max_size"
    for split, each in splits.items():
        if not each.rows:
            yield f"the split {split} has no rows"
        if each.records_in_train:
            yield f"{each.records_in_train:,} of the {each.records_kept:,} records of {split} are in train too"
        if each.records_near_train > each.records_in_train:
            yield f"{each.records_near_train:,} records of {split} have a near copy in train"


def unguarded_warnings(config: Config, manifest: Manifest, drift: Drift | None) -> Iterator[str]:
    """Warnings about a bad day's data, wherever no gate is set that would judge it."""
    gates = config.gates
    if "labels" in manifest.missing_values and any(counts.unlabelled_records for counts in manifest.splits.values()):
        yield f"-1 is a real label, so NumPy batches give {manifest.missing_values['labels']} for a missing one"
    if not drift or max(drift.records) < _FEWEST_COMPARED:
        return
    before, now = drift.records
    if (now < _SHRUNK * before and not gates.is_given("min_records")) or now > _GROWN * before:
        yield f"the size of train differs sharply from the latest version's: {now:,} records against {before:,}"
    if gates.max_drift is None and (drift.label_distance or 0) > _SHARP_DRIFT + drift.label_noise:
        name, share_before, share_now = drift.labels[0]
        yield (
            f"the labels of train drift sharply from the latest version's, by {drift.label_distance:.2f}: {name!r} "
            f"has {share_now:.0%}, and {share_before:.0%} in {drift.since}; set gates.max_drift to stop such a run"
        )
    is_sharp = min(drift.records) >= _FEWEST_FOR_TOKENS and (drift.token_distance or 0) > _SHARP_TOKEN_DRIFT
    if gates.max_drift is None and is_sharp:
        yield (
            f"the commonest tokens of train drift sharply from the latest version's, by {drift.token_distance:.2f}; "
            "see `malmoi diff`, and set gates.max_drift to stop such a run"
        )
