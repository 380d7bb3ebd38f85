"""Judging a night: a run with the latest version's settings, on other data. A rate over all data would hide it."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

from malmoi.transforms.core.columns import BENCHMARK, TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.file_ranges import Scan

from ...versions.drift import Drift
from ...versions.gates import Failure, failed_drift, failed_rates, failed_size, is_meant_unlabelled
from ...versions.manifest import Manifest, SplitCounts
from ...versions.statistics import Statistics
from ..appending.segments import key_of
from ..plan import Plan
from ..results import Totals
from .gates import UNFIT_INPUT, fail
from .labels import odd_labels
from .texts import SAMPLE_HASHES, emptied_parts, foreign_parts, foreign_tokens

_NOT_COMPARED = ("gates", "cache", "about")
_LIKE_A_DATE = re.compile(r"\d{4}([-/]?)\d\d\1\d\d")
MANY_FILES, _FILES_NAMED = 100, 3
_FEWEST_RECORDS, _FEWEST_FOR_TOKENS, _FEWEST_BYTES = 10, 100, 4096
_SHRUNK, _FAR_COMMONER, _DISJOINT = 0.5, 10, 0.97


@dataclass(frozen=True)
class Night:
    plan: Plan
    latest: Manifest
    scans: list[Scan]

    @classmethod
    def of(cls, plan: Plan) -> "Night | None":
        """None if the run is no night, or repeats a version."""
        if not (plan.latest and is_night(plan)):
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
            found |= self._failures_of_split(split, totals, manifest, before)
        unasked = [] if self.plan.accept else [*self._shrunk(manifest), *self._renumbered(manifest)]
        return found | dict.fromkeys(unasked, Totals.merge(list(of_groups.values())))

    def _failures_of_split(
        self, split: str, alone: Mapping[str, Totals], manifest: Manifest, before: Statistics | None
    ) -> dict[Failure, Totals]:
        """Those of each new file; and of the new files together, where no one of them is to blame."""
        gates, together, where = self.plan.gates, Totals.merge(list(alone.values())), self.named(split)
        needs_labels = not is_meant_unlabelled(split, manifest.splits[split])

        def judge(name: str, totals: Totals) -> Iterator[Failure]:
            yield from failed_rates(gates, name, _counts(totals), needs_labels)
            yield from self._odd_texts(split, name, totals, together, before) if before else ()

        found: dict[Failure, Totals] = {}
        for name, totals in alone.items() if len(alone) > 1 else ():
            if totals.total("records_read") >= _FEWEST_RECORDS:
                found |= dict.fromkeys(judge(name, totals), totals)
        failures = list(judge(where, together))
        failures += failed_size(gates, where, _counts(together)) if split == TRAIN else ()
        failures += self._drift(where, manifest, together, before) if before and split == TRAIN else ()
        blamed = {each.gate for each in found}
        first_of_each = {each.gate: each for each in reversed(failures) if each.gate not in blamed}
        return found | dict.fromkeys(reversed(first_of_each.values()), together)

    def _odd_texts(self, split: str, where: str, own: Totals, all_new: Totals, before: Statistics) -> Iterator[Failure]:
        gates, latest = self.plan.gates, self.latest.splits.get(split, SplitCounts())
        now, then, tokens = (
            own.histograms.get(split, {}),
            before.histograms.get(split, {}),
            own.counts_of(split)["tokens"],
        )
        if gates.max_empty_rate is not None:
            yield from (
                Failure("max_empty_rate", where, each) for each in emptied_parts(now, then, gates.max_empty_rate)
            )
        if self.plan.accept or latest.records_kept < _FEWEST_RECORDS:
            return
        if (hashes := now.get(SAMPLE_HASHES)) and hashes.keys() <= self._repeated(then).keys():
            yield Failure("delivered_twice", where, "it has the same texts as a file of the latest version")
        if not gates.is_given("max_drift"):
            # A corpus may mix languages. So a file that is a small part of the night may be so of the latest too.
            factor = max(_FAR_COMMONER, 2 * all_new.counts_of(split)["tokens"] / (tokens or 1))
            odd = chain(
                foreign_parts(now, then, factor),
                foreign_tokens(now, then, tokens, factor * tokens / (latest.tokens or 1)) if split == TRAIN else (),
            )
            yield from (Failure("sharp_drift", where, each) for each in islice(odd, 1))

    def _repeated(self, then: Mapping[str, Counter[str]]) -> Counter[str]:
        """The latest's samples, which no new file may have. A file that was mended or converted has them rightly."""
        now = {(scan.file.path, scan.sha256) for scan in self.scans}
        only_adds = all((each.path, each.sha256) in now for each in self.latest.inputs if each.split != BENCHMARK)
        is_another_day = self.plan.config.reads_one_day and self.plan.date != self.latest.date
        return then.get(SAMPLE_HASHES, Counter()) if only_adds or is_another_day else Counter()

    def _drift(self, where: str, manifest: Manifest, new: Totals, before: Statistics) -> Iterator[Failure]:
        counts = SplitCounts(records_kept=new.counts_of(TRAIN)["records_kept"], tokens=new.counts_of(TRAIN)["tokens"])
        alone = manifest.model_copy(update={"splits": {TRAIN: counts}}), Statistics(histograms=new.histograms)
        drift = Drift.between((self.latest, before), alone)
        yield from failed_drift(self.plan.gates, where, drift)
        if self.plan.accept or min(drift.records) < _FEWEST_RECORDS:
            return
        yield from odd_labels(self.plan.gates, where, drift, (self.latest, before), alone)
        shares_no_token = min(drift.records) >= _FEWEST_FOR_TOKENS and (drift.token_distance or 0) > _DISJOINT
        if shares_no_token and not self.plan.gates.is_given("max_drift"):
            yield Failure("sharp_drift", where, f"it has hardly one of the commonest tokens of {drift.since}")

    def _shrunk(self, manifest: Manifest) -> Iterator[Failure]:
        if self.plan.gates.is_given("min_records"):
            return
        then, now = (each.splits.get(TRAIN, SplitCounts()).records_kept for each in (self.latest, manifest))
        sizes = {key_of(each): each.bytes for each in self.latest.inputs if each.bytes >= _FEWEST_BYTES}
        if then >= _FEWEST_RECORDS and now < _SHRUNK * then:
            message = f"it has only {now:,} records, and {then:,} in {self.latest.version}"
            yield Failure("size_collapse", self.named(TRAIN), message)
            return
        for file in (scan.file for scan in self.scans if scan.file.is_file):
            if file.size < _SHRUNK * (size := sizes.get(key_of(file), 0)):
                yield Failure("size_collapse", file.path, f"it has only {file.size:,} bytes, and had {size:,}")

    def _renumbered(self, manifest: Manifest) -> Iterator[Failure]:
        """With a pretrained tokenizer, a model seems to fit every version."""
        then, now = self.latest.label_names or [], manifest.label_names or []
        if self.plan.config.tokenizer.is_pretrained and any(a != b for a, b in zip(then, now, strict=False)):
            message = f"the classes would get other ids than in {self.latest.version}; set vocabulary.extend: latest"
            yield Failure("new_classes", self.named(), message)


def is_night(plan: Plan) -> bool:
    if not plan.latest or plan.rebuilds or plan.reproduces:
        return False
    return _settings(plan.latest.requested) == _settings(plan.requested.as_requested())


def blame_input(plan: Plan, error: UserError) -> None:
    """If a night's error is about one of its files, fail that file as a gate does. These settings have worked."""
    for path in (file.path for file in plan.files if file.is_file and str(error).startswith(file.path)):
        if is_night(plan) and not plan.accept:
            fail(plan, [Failure(UNFIT_INPUT, path, str(error).removeprefix(path).lstrip(":, "))], {}, Totals())


@contextmanager
def judging(night: Night | None, gate: str = UNFIT_INPUT) -> Iterator[None]:
    """Surrounds a check that blames the config or the input. A night's settings have worked, so it fails a gate."""
    try:
        yield
    except UserError as error:
        if not night or night.plan.accept:
            raise
        named = (key[2] for key in night.groups if str(error).startswith(key[2]))
        where = next(named, night.named())
        message = str(error).removeprefix(where).lstrip(":, ")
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
