"""The gates: limits on the data, past which a run publishes nothing."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from malmoi.transforms.core.columns import TRAIN

from ..config.model import Config
from .drift import Drift
from .manifest import SplitCounts


class Failure(NamedTuple):
    gate: str
    split: str
    message: str


def failed_gates(config: Config, splits: Mapping[str, SplitCounts], drift: Drift | None = None) -> list[Failure]:
    gates, failures = config.gates, []
    for split, counts in splits.items():
        for gate, part, whole, what in _rates(split, counts):
            if (limit := getattr(gates, gate)) is not None and part / (whole or 1) > limit:
                message = f"{part:,} of {whole:,} {what} ({part / (whole or 1):.2%}), past gates.{gate}: {limit}"
                failures.append(Failure(gate, split, message))
    has_train = TRAIN in splits or gates.is_given("min_records")  # a dataset may be one for evaluation alone
    if has_train and (kept := splits.get(TRAIN, SplitCounts()).records_kept) < (gates.min_records or 0):
        message = f"only {kept:,} records are kept, short of gates.min_records: {gates.min_records}"
        filtered = ", ".join(
            f"{count:,} by {step}" for step, count in splits.get(TRAIN, SplitCounts()).filtered.items()
        )
        failures.append(Failure("min_records", TRAIN, f"{message} (filtered: {filtered})" if filtered else message))
    if drift and gates.max_drift is not None:
        for what, distance in {"labels": drift.label_distance, "commonest tokens": drift.token_distance}.items():
            if distance is not None and distance > gates.max_drift:
                message = f"the {what} are at a distance of {distance:.3f} from those of {drift.since}"
                failures.append(Failure("max_drift", TRAIN, f"{message}, past gates.max_drift: {gates.max_drift}"))
    return failures


def _is_meant_unlabelled(split: str, counts: SplitCounts) -> bool:
    """Whether this is an evaluation split that comes with no labels at all, as a hidden test set does."""
    return split != TRAIN and counts.unlabelled_records >= counts.records_kept


def _rates(split: str, counts: SplitCounts) -> Iterator[tuple[str, int, int, str]]:
    """Each gate on a rate, with the part, the whole, and words for the part."""
    yield "max_rejected_rate", counts.records_rejected, counts.records_read, "records are rejected"
    yield "max_oov_rate", counts.oov_tokens, counts.tokens, "tokens are unknown"
    yield "max_truncated_rate", counts.truncated_rows, counts.rows, "rows are truncated"
    yield "max_empty_rate", counts.empty_records, counts.records_kept, "records are empty, with no token"
    if not _is_meant_unlabelled(split, counts):
        yield "max_unlabelled_rate", counts.unlabelled_records, counts.records_kept, "records have no label"
