"""Stopping before the last stage if what was read does not fit the settings, or already fails a gate."""

from typing import Any

from malmoi.transforms.core.columns import BENCHMARK
from malmoi.transforms.errors import NoInputError, UserError
from malmoi.transforms.sources.parsed import WHERE

from ...config.model import Config
from ...versions.gates import failed_gates
from ...versions.manifest import SplitCounts
from ..layout import Layout
from ..plan import Plan
from ..results import TokenizedChunks, Totals
from .gates import fail
from .night import judging
from .odd_files import refuse_missing_fields, refuse_odd_files, refuse_unknown_fields


def check_input(plan: Plan, layout: Layout, result: TokenizedChunks, remaining: Totals) -> None:
    """`remaining` are the totals without the duplicates."""
    config, chunks, odd = plan.config, layout.chunks, result.odd_ranges
    with judging(layout.night):
        for source in config.source.members.values():
            if source.split != BENCHMARK and any(chunk.source == source.title for chunk in chunks):
                refuse_unknown_fields(source, result.totals)
        refuse_missing_fields(chunks, odd)
    if layout.night:  # a person has accepted any odd file of the latest version
        odd = [each for each in odd if layout.new_files and layout.new_files[each.chunk]]
    for gate in ("max_rejected_rate", "max_unlabelled_rate"):
        with judging(layout.night, gate):
            refuse_odd_files(config, gate, getattr(plan.gates, gate), chunks, odd)
    check_reading(plan, layout, remaining)
    with judging(layout.night):
        _check_optional_columns_exist(config, result.totals)


def check_reading(plan: Plan, layout: Layout, totals: Totals) -> None:
    """Stop if no records are left, or the counts so far fail a gate."""
    config, splits = plan.config, {}
    for split in config.source.split_names:
        counts = totals.counts_of(split)
        read: dict[str, Any] = {name: counts[name] for name in ("records_read", "records_filtered", "records_rejected")}
        splits[split] = SplitCounts(
            **read, records_kept=counts["records"], filtered=totals.histogram(split, "filtered")
        )
    is_empty = not any(counts.records_kept for counts in splits.values())
    # Too few records are left for the last stage to report, with its samples, unless there are none.
    counts_now = is_empty and (config.gates.is_given("min_records") or (layout.night and totals.total("records_read")))
    if failures := [each for each in failed_gates(plan.gates, splits) if counts_now or each.gate != "min_records"]:
        fail(plan, failures, splits, totals)
    if is_empty:
        paths = ", ".join(path for patterns in config.source.files.values() for path in patterns[:3])
        steps = sorted({name for split in splits for name in totals.histogram(split, "filtered")})
        hint = f"loosen what left them out: {', '.join(steps)}" if steps else "check that the files hold text"
        if rejected := totals.examples.get("max_rejected_rate"):
            first = f"{rejected[0].file}, line {rejected[0].line}: {rejected[0].reason}"
            hints = [f"the first that was rejected is {first}", *[hint] * bool(steps)]
            is_mostly_filtered = totals.total("records_filtered") > totals.total("records_rejected")
            hint = "; ".join(hints[::-1] if is_mostly_filtered else hints)
        kind = NoInputError if not rejected and set(steps) <= {WHERE} else UserError
        raise kind(f"no records are left of {paths or config.source.name}; {hint}")


def _check_optional_columns_exist(config: Config, totals: Totals) -> None:
    """Any record may lack such a column. But if the config names one that all lack, the name is wrong."""
    for task in (each.task for each in config.source.members.values() if each.split != BENCHMARK):
        for key in task.changed(task.optional_keys):
            if (name := getattr(task, key)) and not totals.total(f"with {key}"):
                raise UserError(f"no record has a value for {name!r}; check input.{key}")
