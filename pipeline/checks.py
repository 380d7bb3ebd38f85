"""What must hold before a version is published: the receipts add up, and the gates are met."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from malmoi.transforms.batches import Reject
from malmoi.transforms.errors import GateError, LostWorkError, UserError
from malmoi.transforms.reading.json_lines import NO_FIELD
from malmoi.transforms.reading.pieces import Chunk
from malmoi.transforms.writing.shards import Shard

from .config import Config, Gates
from .manifest import SplitCounts
from .receipts import REJECTS_SHOWN, Tally


def agree(what: str, expected: int, found: int) -> None:
    if expected != found:
        raise LostWorkError(f"{expected:,} {what} went in and {found:,} came out")


def place(reject: Reject, chunk: Chunk) -> str:
    source = chunk.pieces[reject.file].source
    return f"{source.path}, line {source.first_line + reject.line}"


def first_rejects(tallies: Sequence[Tally], chunks: Sequence[Chunk]) -> dict[str, list[str]]:
    shown: dict[str, list[str]] = {}
    for tally, chunk in zip(tallies, chunks, strict=True):
        lines = shown.setdefault(chunk.split, [])
        for reject in tally.ledger.rejects[: REJECTS_SHOWN - len(lines)]:
            lines.append(f"  {place(reject, chunk)}: {reject.reason[:300]}: {reject.raw!r}")
    return shown


def check_fields_exist(tallies: Sequence[Tally], chunks: Sequence[Chunk]) -> None:
    """When no JSON record of a split has a field, the config is wrong, not the data."""
    for split, lines in first_rejects(tallies, chunks).items():
        own = [tally for tally, chunk in zip(tallies, chunks, strict=True) if chunk.split == split]
        lacking = sum(count for tally in own for reason, count in tally.reasons.items() if reason.startswith(NO_FIELD))
        if lacking and lacking == sum(
            counts["records_read"] for tally in own for counts in tally.ledger.counts.values()
        ):
            raise UserError(
                f"no record of {split} has the named field; set input.text, or input.records if the records are "
                f"an array under a key\n{lines[0]}"
            )


def check_gates(splits: Mapping[str, SplitCounts], gates: Gates, rejects: Mapping[str, list[str]]) -> None:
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


def check_shards(shards: Iterable[Shard], counts: Mapping[str, Counter[str]], config: Config) -> None:
    for split, expected in counts.items():
        own = [shard for shard in shards if shard.split == split]
        agree(f"shards of {split}", own[0].of if own else 1, len(own))
        agree(f"tokens of {split}", expected["row_tokens"], sum(shard.tokens for shard in own))
        if config.sequence.overflow != "pack":
            agree(f"rows of {split}", expected["rows"], sum(shard.rows for shard in own))
        accounted = expected["records_kept"] + expected["records_filtered"] + expected["records_rejected"]
        agree(f"records of {split}", expected["records_read"], accounted)
