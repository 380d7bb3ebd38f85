"""The gates: limits on the data, past which a run publishes nothing."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from malmoi.transforms.core.columns import TRAIN

from ..config.sections import Gates
from .drift import Drift
from .manifest import SplitCounts


class Failure(NamedTuple):
    gate: str
    where: str
    """A split; or on a night also a new file, or all of them."""
    message: str


def failed_gates(gates: Gates, splits: Mapping[str, SplitCounts], drift: Drift | None = None) -> list[Failure]:
    """The gates that whole splits fail."""
    failures = [
        failure
        for split, counts in splits.items()
        for failure in failed_rates(gates, split, counts, not is_meant_unlabelled(split, counts))
    ]
    failures += (failure for split, counts in splits.items() for failure in _empty_features(gates, split, counts))
    if TRAIN in splits or gates.is_given("min_records"):  # a dataset may be one for evaluation alone
        failures += failed_size(gates, TRAIN, splits.get(TRAIN, SplitCounts()))
    return failures + (list(failed_drift(gates, TRAIN, drift)) if drift else [])


def failed_rates(gates: Gates, where: str, counts: SplitCounts, needs_labels: bool) -> Iterator[Failure]:
    for gate, part, whole, what in (
        ("max_rejected_rate", counts.records_rejected, counts.records_read, "records are rejected"),
        ("max_oov_rate", counts.oov_tokens, counts.tokens, "tokens are unknown"),
        ("max_truncated_rate", counts.truncated_rows, counts.rows, "rows are truncated"),
        ("max_empty_rate", counts.empty_records, counts.records_kept, "records are empty, with no token"),
        ("max_unlabelled_rate", counts.unlabelled_records * needs_labels, counts.records_kept, "records have no label"),
    ):
        if (limit := getattr(gates, gate)) is not None and (rate := part / (whole or 1)) > limit:
            yield Failure(gate, where, f"{part:,} of {whole:,} {what} ({rate:.2%}), past gates.{gate}: {limit}")


def _empty_features(gates: Gates, split: str, counts: SplitCounts) -> Iterator[Failure]:
    """A split for evaluation may come without its targets."""
    for plural, audit in (counts.model_extra or {}).items() if gates.max_empty_rate is not None else ():
        empty, records = audit.get("empty", 0), counts.records_kept
        if empty > (gates.max_empty_rate or 0) * records and (split == TRAIN or empty < records):
            message = f"{empty:,} of {records:,} {plural} are empty, past gates.max_empty_rate: {gates.max_empty_rate}"
            yield Failure("max_empty_rate", split, message)


def failed_size(gates: Gates, where: str, counts: SplitCounts) -> Iterator[Failure]:
    if (kept := counts.records_kept) < (gates.min_records or 0):
        message = f"only {kept:,} records are kept, short of gates.min_records: {gates.min_records}"
        filtered = ", ".join(f"{count:,} by {step}" for step, count in counts.filtered.items())
        yield Failure("min_records", where, f"{message} (filtered: {filtered})" if filtered else message)


def failed_drift(gates: Gates, where: str, drift: Drift) -> Iterator[Failure]:
    for what, distance in {"labels": drift.label_distance, "commonest tokens": drift.token_distance}.items():
        if distance is not None and gates.max_drift is not None and distance > gates.max_drift:
            message = f"the {what} are at a distance of {distance:.3f} from those of {drift.since}"
            yield Failure("max_drift", where, f"{message}, past gates.max_drift: {gates.max_drift}")


def is_meant_unlabelled(split: str, counts: SplitCounts) -> bool:
    """Whether this is an evaluation split that comes with no labels at all, as a hidden test set does."""
    return split != TRAIN and counts.unlabelled_records >= counts.records_kept
