"""The gates: limits on the data, past which a run publishes nothing."""

from collections.abc import Mapping, Sequence

from malmoi.transforms.errors import GateError, UserError
from malmoi.transforms.reading import NO_FIELD, Chunk

from ..config import Config, Gates
from ..versions import SplitCounts
from .receipts import REJECTS_SHOWN, Tally, add_counts


def first_rejects(chunks: Sequence[Chunk], tallies: Sequence[Tally]) -> dict[str, list[str]]:
    """The first few rejects of each split, to show in a message."""
    shown: dict[str, list[str]] = {}
    for chunk, tally in zip(chunks, tallies, strict=True):
        lines = shown.setdefault(chunk.split, [])
        lines += tally.first_rejects[: REJECTS_SHOWN - len(lines)]
    return shown


def check_reading(config: Config, chunks: Sequence[Chunk], tallies: Sequence[Tally]) -> None:
    """Stop before the last stage if too many records were rejected."""
    rejects = first_rejects(chunks, tallies)
    for split, lines in rejects.items():
        _check_fields_exist(
            split, [tally for chunk, tally in zip(chunks, tallies, strict=True) if chunk.split == split], lines
        )
    splits = {
        split: SplitCounts(records_read=counts["records_read"], records_rejected=counts["records_rejected"])
        for split, counts in add_counts(tallies, config.input.split_names).items()
    }
    check_gates(splits, config.gates, rejects)


def check_gates(splits: Mapping[str, SplitCounts], gates: Gates, rejects: Mapping[str, list[str]]) -> None:
    """Fail if any split is past a gate. `rejects` are the examples to show."""
    failures = []
    for split, counts in splits.items():
        measured = {
            "rejected": (
                counts.rejected_rate,
                f"{counts.records_rejected:,} of {counts.records_read:,} records are rejected",
            ),
            "oov": (counts.oov_rate, f"{counts.oov_tokens:,} of {counts.tokens:,} tokens are unknown"),
            "truncated": (counts.truncated_rate, f"{counts.truncated_rows:,} of {counts.rows:,} rows are truncated"),
        }
        for name, (rate, what) in measured.items():
            if (limit := getattr(gates, f"max_{name}_rate")) is not None and rate > limit:
                failures.append(f"{split}: {what} ({rate:.2%}), past gates.max_{name}_rate: {limit}")
                failures += rejects.get(split, []) if name == "rejected" else []
    if failures:
        raise GateError("\n".join([*failures, "Nothing was published. Mend the cause, or raise the gate."]))


def _check_fields_exist(split: str, tallies: list[Tally], rejects: list[str]) -> None:
    """Blame the config rather than the data if no JSON record of a split has a field."""
    lacking = sum(count for tally in tallies for kind, count in tally.reject_kinds.items() if kind.startswith(NO_FIELD))
    read = sum(counts["records_read"] for tally in tallies for counts in tally.ledger.counts.values())
    if lacking and lacking == read:
        raise UserError(
            f"no record of {split} has the named field; set input.text, or input.records if the records are "
            f"an array under a key\n{rejects[0]}"
        )
