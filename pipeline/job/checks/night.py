"""Judging a night: a run with the latest version's settings, on other data. A rate over all data would hide it."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from malmoi.transforms.core.columns import BENCHMARK, TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.file_ranges import Scan

from ...versions.drift import Drift, label_counts
from ...versions.gates import Failure, failed_drift, failed_rates, failed_size, is_meant_unlabelled
from ...versions.manifest import Manifest, SplitCounts, Statistics
from ..appending.segments import key_of
from ..plan import Plan
from ..results import Totals
from .foreign_text import describe_foreign_text
from .gates import fail

_NOT_COMPARED = ("gates", "cache", "about")
_LIKE_A_DATE = re.compile(r"\d{4}([-/]?)\d\d\1\d\d")
MANY_FILES, _FILES_NAMED = 100, 3
_FEWEST_RECORDS = 10
_SHRUNK = 0.5
_MANY_NEW_CLASSES = 10


@dataclass(frozen=True)
class Night:
    plan: Plan
    latest: Manifest
    scans: list[Scan]

    @classmethod
    def of(cls, plan: Plan) -> "Night | None":
        """None if the run is no night, or repeats a version."""
        if (
            plan.rebuilds
            or plan.reproduces
            or not plan.latest
            or _settings(plan.latest.requested) != _settings(plan.requested.as_requested())
        ):
            return None
        return cls(plan, plan.latest, [scan for scan in plan.scans if scan.file.split != BENCHMARK])

    @cached_property
    def groups(self) -> dict[tuple[str, str, str], str]:
        """The name under which each new file is judged: its own path, unless there are many."""
        known = {(each.source, each.split, each.sha256) for each in self.latest.inputs}
        changed = {scan.file for scan in self.scans if (scan.file.source, scan.file.split, scan.sha256) not in known}
        aligned = {file.group for file in changed}  # the first of these has the records of all
        new = [
            file
            for file in (scan.file for scan in self.scans)
            if (file.group in aligned and file.path == file.group[0] if file.group else file in changed)
        ]
        counts = Counter(file.split for file in new)
        return {
            key_of(file): f"the {counts[file.split]:,} new files of {file.split}"
            if counts[file.split] > MANY_FILES
            else file.path + f" ({file.split})" * (file.split != TRAIN)
            for file in new
        }

    def named(self, split: str | None = None) -> str:
        """The new files, for a message."""
        names = list(dict.fromkeys(name for key, name in self.groups.items() if split in (None, key[1])))
        more = f" and {len(names) - _FILES_NAMED:,} more" * (len(names) > _FILES_NAMED)
        return ", ".join(names[:_FILES_NAMED]) + more or TRAIN

    def failures(
        self, manifest: Manifest, of_groups: Mapping[str, Totals], before: Statistics | None
    ) -> dict[Failure, Totals]:
        """The gates that the night fails, each with the totals of the files that fail it."""
        found: dict[Failure, Totals] = {}
        for split in dict.fromkeys(key[1] for key in self.groups):
            totals = {name: of_groups.get(name, Totals()) for key, name in self.groups.items() if key[1] == split}
            found |= self._failures_of_split(split, totals, manifest, before if split == TRAIN else None)
        then, now = (each.splits.get(TRAIN, SplitCounts()).records_kept for each in (self.latest, manifest))
        is_judged = then >= _FEWEST_RECORDS and not (self.plan.accept or self.plan.gates.is_given("min_records"))
        if is_judged and now < _SHRUNK * then:
            message = f"train has only {now:,} records, and {then:,} in {self.latest.version}"
            found[Failure("size_collapse", self.named(TRAIN), message)] = Totals.merge(list(of_groups.values()))
        return found

    def _failures_of_split(
        self, split: str, alone: Mapping[str, Totals], manifest: Manifest, before: Statistics | None
    ) -> dict[Failure, Totals]:
        """Those of each new file; and of the new files together, where no one of them is to blame."""
        gates, together, where = self.plan.gates, Totals.merge(list(alone.values())), self.named(split)
        needs_labels = not is_meant_unlabelled(split, manifest.splits[split])
        found: dict[Failure, Totals] = {}
        for name, totals in alone.items() if len(alone) > 1 else ():
            if (counts := _counts(totals)).records_read >= _FEWEST_RECORDS:
                found |= dict.fromkeys(failed_rates(gates, name, counts, needs_labels), totals)
                found |= dict.fromkeys(self._foreign_text(name, totals, together, before) if before else (), totals)
        failures = list(failed_rates(gates, where, _counts(together), needs_labels))
        failures += failed_size(gates, where, _counts(together)) if split == TRAIN else ()
        failures += self._drift(where, manifest, together, before) if before else ()
        blamed = {each.gate for each in found}
        return found | {each: together for each in failures if each.gate not in blamed}

    def _drift(self, where: str, manifest: Manifest, new: Totals, before: Statistics) -> Iterator[Failure]:
        counts = new.counts_of(TRAIN)
        alone = manifest.model_copy(
            update={"splits": {TRAIN: SplitCounts(records_kept=counts["records_kept"], tokens=counts["tokens"])}}
        )
        drift = Drift.between((self.latest, before), (alone, Statistics(histograms=new.histograms)))
        yield from failed_drift(self.plan.gates, where, drift)
        if self.plan.accept or min(drift.records) < _FEWEST_RECORDS:
            return
        histograms = [before.histograms.get(TRAIN, {}).get("labels", Counter()), new.histogram(TRAIN, "labels")]
        then, now = label_counts([self.latest, manifest], histograms)
        known = {*then, *(self.latest.label_names or ())}
        unknown = {name: count for name, count in now.items() if name not in known}
        is_flood = len(unknown) > len(known) or 2 * sum(unknown.values()) > now.total()
        if then and len(unknown) >= _MANY_NEW_CLASSES and is_flood:
            message = (
                f"it brings {len(unknown):,} new classes, to the {len(known):,} of {drift.since}; check its columns"
            )
            yield Failure("new_classes", where, message)
        elif drift.has_sharp_label_drift and not self.plan.gates.is_given("max_drift"):
            message = f"its labels are at a distance of {drift.label_distance:.2f} from those of {drift.since}"
            yield Failure("sharp_drift", where, message)
        yield from self._foreign_text(where, new, new, before)

    def _foreign_text(self, where: str, own: Totals, all_new: Totals, before: Statistics) -> Iterator[Failure]:
        has_enough = self.latest.splits.get(TRAIN, SplitCounts()).records_kept >= _FEWEST_RECORDS
        is_judged = has_enough and not (self.plan.accept or self.plan.gates.is_given("max_drift"))
        if is_judged and (message := describe_foreign_text(own, all_new, self.latest, before)):
            yield Failure("sharp_drift", where, message)


@contextmanager
def judging(night: Night | None, gate: str) -> Iterator[None]:
    """Surrounds a check that blames the config or the input. A night's settings have worked, so it fails a gate."""
    try:
        yield
    except UserError as error:
        if not night or night.plan.accept:
            raise
        where, named, message = str(error).partition(": ")
        if not (named and any(where.startswith(key[2]) for key in night.groups)):
            where, message = night.named(), str(error)
        fail(night.plan, [Failure(gate, where, message)], {}, Totals())


def _counts(totals: Totals) -> SplitCounts:
    """Of all splits that are cut from some files."""
    counts = sum(totals.counts.values(), Counter[str]())
    filtered = sum((totals.histogram(split, "filtered") for split in totals.counts), Counter[str]())
    numbers: dict[str, Any] = {name: count for name, count in counts.items() if name in SplitCounts.model_fields}
    return SplitCounts(**numbers, filtered=filtered)


def _settings(requested: Mapping[str, Any]) -> str:
    """The settings that make a run a night. A scheduler may have filled a date in itself."""
    own = {name: each for name, each in requested.items() if name not in _NOT_COMPARED}
    for section, key in (("output", "path"), ("vocabulary", "forget")):
        own[section] = {name: each for name, each in own.get(section, {}).items() if name != key}
    return _LIKE_A_DATE.sub("", json.dumps({name: each for name, each in own.items() if each}, sort_keys=True))
