"""Refusing finished rows that cannot be what the user meant, where no gate is set that would judge them."""

from collections import Counter
from collections.abc import Iterator, Mapping

from malmoi.transforms.core.columns import TEXT, TRAIN
from malmoi.transforms.errors import UserError

from ...config import Config, TextEncoder
from ...versions import SplitCounts
from ..results import Totals

_MOST_UNKNOWN, _FEWEST_TOKENS = 0.25, 1000
_FEWEST_EXPECTED = 10
"""A share that should have had so many records is empty by chance once in 20,000 times."""


def text_counts(splits: Mapping[str, SplitCounts]) -> Counter[str]:
    """The `tokens` and `oov_tokens` of the texts."""
    total = SplitCounts.total(splits.values())
    return Counter(tokens=total.tokens, oov_tokens=total.oov_tokens)


def feature_counts(
    config: Config, splits: Mapping[str, SplitCounts]
) -> Iterator[tuple[TextEncoder, Counter[str], str]]:
    """Each feature's encoder, its `tokens` and `oov_tokens`, and what to call those in a message."""
    for feature in config.chosen_task.features:
        counts = sum((Counter(getattr(each, feature.plural)) for each in splits.values()), Counter[str]())
        yield config.encoder_of(feature.name), counts, f"{feature.plural}' tokens"


def refuse_unfit_results(config: Config, splits: Mapping[str, SplitCounts], totals: Totals) -> None:
    problems = totals.problems + Counter(records=totals.total("records_kept"))
    config.tokenizer.entry.check_problems(problems, config.tokenizer)
    if not config.gates.is_given("max_oov_rate"):
        _refuse_unknown_text(config.encoder_of(TEXT.name), text_counts(splits), "tokens")
        for encoder, counts, what in feature_counts(config, splits):
            _refuse_unknown_text(encoder, counts, what)
    _refuse_empty_shares(config, splits)
    for split in config.input.files if config.gates.min_records else ():
        if split != TRAIN and not splits[split].records_read:
            raise UserError(f"the files of {split} hold no records; mend them, or set gates.min_records: null")


def _refuse_unknown_text(encoder: TextEncoder, counts: Counter[str], what: str) -> None:
    most = _MOST_UNKNOWN * max(counts["tokens"], _FEWEST_TOKENS)
    if encoder.tokenizer.entry.is_pretrained and counts["oov_tokens"] > most:
        raise UserError(
            f"{counts['oov_tokens'] / counts['tokens']:.0%} of the {what} are unknown to {encoder.tokenizer.source}, "
            "so much of the text is lost; choose a tokenizer for this language, or set gates.max_oov_rate"
        )


def _refuse_empty_shares(config: Config, splits: Mapping[str, SplitCounts]) -> None:
    shares, key = config.input.shares, config.input.split_by or "text"
    read = sum(splits[split].records_read for split in (TRAIN, *shares) if split in splits)
    for split, share in shares.items():
        if not splits[split].records_read and share * read >= _FEWEST_EXPECTED:
            raise UserError(
                f"{split} got none of the {read:,} records, as too many have the same {key}; set input.split_by to a "
                "column with more values"
            )
