"""Refusing or warning of finished rows that are unlikely to be what the user meant, where no gate judges them."""

from collections import Counter
from collections.abc import Iterator, Mapping

from malmoi.transforms.core.columns import TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.file_ranges import Scan
from malmoi.transforms.sources.source import Source
from malmoi.transforms.tasks.preprocessor import TextEncoder
from malmoi.transforms.tasks.task import Labels
from malmoi.transforms.tokenizers.kinds.pretrained.kind import Pretrained
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...config.model import Config
from ...config.sections import Gates
from ...versions.drift import Drift
from ...versions.manifest import Manifest, SplitCounts
from ..results import Totals

_MOST_UNKNOWN, _FEWEST_TOKENS = 0.25, 1000
_FEWEST_EXPECTED = 10
"""A split that should have had so many records is empty by chance once in 20,000 times."""
_MOST_WARNINGS, _MOST_INTEGER_CLASSES = 10, 100
_MANY_UNKNOWN = 0.05
_SHRUNK, _GROWN, _FEWEST_COMPARED = 0.5, 3, 10
_SHARP_TOKEN_DRIFT, _FEWEST_FOR_TOKENS = 0.8, 100


def text_counts(splits: Mapping[str, SplitCounts]) -> Counter[str]:
    """The `tokens` and `oov_tokens` of the texts."""
    total = SplitCounts.total(splits.values())
    return Counter(tokens=total.tokens, oov_tokens=total.oov_tokens)


def feature_counts(
    config: Config, splits: Mapping[str, SplitCounts]
) -> Iterator[tuple[TextEncoder, Counter[str], str]]:
    """Each feature's encoder, its `tokens` and `oov_tokens`, and what to call those in a message."""
    for feature in config.chosen_task.features if config.tokenizes else ():
        counts = sum((Counter(getattr(each, feature.plural)) for each in splits.values()), Counter[str]())
        yield config.preprocessor.encoder_of(feature.name), counts, f"{feature.plural}' tokens"


def refuse_unfit_results(config: Config, gates: Gates, splits: Mapping[str, SplitCounts], totals: Totals) -> None:
    if isinstance(config.tokenizer, Pretrained):
        config.tokenizer.check_problems(totals.problems + Counter(records=totals.total("records_kept")))
    if not gates.is_given("max_oov_rate"):
        _refuse_unknown_text(config.preprocessor.encoder, text_counts(splits), "tokens")
        for encoder, counts, what in feature_counts(config, splits):
            _refuse_unknown_text(encoder, counts, what)
    _refuse_empty_shares(config, splits)
    for split in config.source.split_names if gates.min_records else ():
        if split == TRAIN or split in config.source.shares or splits[split].records_read:
            continue
        if condition := config.source.conditions.get(split):
            raise UserError(f"no record meets the condition of {split}, {condition}; or set gates.min_records: null")
        raise UserError(f"the files of {split} hold no records; mend them, or set gates.min_records: null")


def _refuse_unknown_text(encoder: TextEncoder, counts: Counter[str], what: str) -> None:
    most = _MOST_UNKNOWN * max(counts["tokens"], _FEWEST_TOKENS)
    if isinstance(encoder.tokenizer, Pretrained) and counts["oov_tokens"] > most:
        raise UserError(
            f"{counts['oov_tokens'] / counts['tokens']:.0%} of the {what} are unknown to {encoder.tokenizer.source}, "
            "so much of the text is lost; choose a tokenizer for this language, or set gates.max_oov_rate"
        )


def _refuse_empty_shares(config: Config, splits: Mapping[str, SplitCounts]) -> None:
    shares, key = config.source.shares, config.input.split_by or "text"
    read = sum(splits[split].records_read for split in (TRAIN, *shares) if split in splits)
    for split, share in shares.items():
        if not splits[split].records_read and share * read >= _FEWEST_EXPECTED:
            raise UserError(
                f"{split} got none of the {read:,} records, as too many have the same {key}; set input.split_by to a "
                "column with more values"
            )


def reading_warnings(scans: list[Scan]) -> list[str]:
    """The first few warnings about files, and a count of the rest."""
    found = [warning for scan in scans for warning in scan.warnings]
    more = len(found) - _MOST_WARNINGS
    return found[:_MOST_WARNINGS] + ([f"{more:,} more files have warnings like these"] if more > 0 else [])


def result_warnings(
    splits: Mapping[str, SplitCounts], totals: Totals, vocabulary: Vocabulary, config: Config
) -> Iterator[str]:
    """Warnings about the finished rows."""
    if isinstance(config.tokenizer, Pretrained):
        yield from config.tokenizer.warnings(text_counts(splits) + totals.problems)
    for encoder, counts, what in feature_counts(config, splits):
        unknown, tokenizer = counts["oov_tokens"] / (counts["tokens"] or 1), encoder.tokenizer
        if isinstance(tokenizer, Pretrained) and unknown > _MANY_UNKNOWN:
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


def split_warnings(
    source: Source, splits: Mapping[str, SplitCounts], totals: Totals, labels: Labels | None
) -> Iterator[str]:
    """Warnings about a source without records, a group split far from its fraction, and a class that a split lacks."""
    for title in dict.fromkeys(name for each in splits.values() for name in each.source_records):
        if title in source.members and not any(each.source_records.get(title) for each in splits.values()):
            yield f"no record is left of the source {title}"
    read = sum(splits[split].records_read for split in (TRAIN, *source.shares) if split in splits)
    for split, share in source.shares.items() if any(each.split_by for each in source.members.values()) else ():
        fraction = splits[split].records_read / (read or 1)
        if share * read >= _FEWEST_EXPECTED and abs(fraction - share) > share / 2:
            yield f"{split} has {fraction:.1%} of the records and not {share:.1%}, as input.split_by keeps groups whole"
    found = {split: totals.histogram(split, "labels").keys() for split in splits}
    classes = sorted({int(each) for own in found.values() for each in own}) if labels and labels.type != "float" else []
    if labels and not source.task.labels_words and (labels.names or len(classes) <= _MOST_INTEGER_CLASSES):
        for split, own in found.items():
            missing = [labels.names[each] if labels.names else each for each in classes if str(each) not in own]
            if own and missing:
                shown = ", ".join(map(repr, missing[:5])) + ", ..." * (len(missing) > 5)
                yield f"{split} has no record of {len(missing):,} of the {len(classes):,} classes: {shown}"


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
    if gates.max_drift is None and drift.has_sharp_label_drift:
        name, rate_before, rate_now = drift.labels[0]
        yield (
            f"the labels of train drift sharply from the latest version's, by {drift.label_distance:.2f}: {name!r} "
            f"has {rate_now:.0%}, and {rate_before:.0%} in {drift.since}; set gates.max_drift to stop such a run"
        )
    is_sharp = min(drift.records) >= _FEWEST_FOR_TOKENS and (drift.token_distance or 0) > _SHARP_TOKEN_DRIFT
    if gates.max_drift is None and is_sharp:
        yield (
            f"the commonest tokens of train drift sharply from the latest version's, by {drift.token_distance:.2f}; "
            "see `malmoi diff`, and set gates.max_drift to stop such a run"
        )
