"""Failing, before any work, input that came twice, or whose version was rolled back."""

from collections import defaultdict
from collections.abc import Iterator

from malmoi.transforms.core.columns import TRAIN
from malmoi.transforms.sources.files.file_ranges import Scan

from ...versions.gates import Failure
from ...versions.log import SHORT_HASH
from ..appending.segments import key_of
from ..plan import Plan
from ..repeating import repeated_version
from ..results import Totals
from .gates import fail
from .night import MANY_FILES, Night


def check_delivery(plan: Plan) -> None:
    repeated = repeated_version(plan)
    if plan.accept or (repeated and (not plan.date or plan.date in repeated.dates)):
        return
    night = Night.of(plan)
    for entry in () if repeated else plan.log.entries.values():
        if entry.is_rolled_back and entry.request == plan.request_id:
            message = f"this input and these settings gave {entry.version}, which was rolled back"
            fail(plan, [Failure("rolled_back", night.named() if night else plan.config.name, message)], {}, Totals())
    if night:
        files = [scan for scan in night.scans if scan.file.size and not scan.file.group]
        if failures := [
            *_rolled_back_files(night),
            *_twins_in_the_input(night, files),
            *_twins_of_another_day(night, files),
        ]:
            fail(plan, failures, {}, Totals())


def _rolled_back_files(night: Night) -> Iterator[Failure]:
    """Where input accumulates, the next night would bring back what a rollback took out."""
    undone = {short: entry.version for entry in night.plan.log.entries.values() for short in entry.undone_inputs}
    for scan in night.scans:
        if key_of(scan.file) in night.groups and (version := undone.get(scan.sha256[:SHORT_HASH])):
            yield Failure("rolled_back", scan.file.path, f"it came with {version}, which was rolled back")


def _twins_in_the_input(night: Night, files: list[Scan]) -> Iterator[Failure]:
    """Among many files, such as one for each document, some are the same by chance."""
    known, paths = {each.path for each in night.latest.inputs}, defaultdict(list)
    arrived = [scan for scan in files if scan.file.path not in known and scan.file_ranges]
    for scan in sorted(files, key=lambda scan: scan.file.path not in known):
        paths[scan.file.source, scan.file.split, scan.sha256].append(scan.file.path)
    for scan in arrived if len(arrived) <= MANY_FILES else ():
        if (first := paths[scan.file.source, scan.file.split, scan.sha256][0]) != scan.file.path:
            yield Failure("delivered_twice", scan.file.path, f"it has the same bytes as {first}")


def _twins_of_another_day(night: Night, files: list[Scan]) -> Iterator[Failure]:
    """With a file a day, the twin is no longer input. A daily snapshot may repeat some files, but not all."""
    plan, train = night.plan, {scan.sha256: scan.file.path for scan in files if scan.file.split == TRAIN}
    alike = [name for name, entry in plan.log.entries.items() if entry.request == plan.request_id][-1:]
    for earlier in filter(None, [*map(plan.versions.manifest, alike), night.latest]) if train and plan.date else ():
        theirs = {each.sha256: each.path for each in earlier.inputs if each.split == TRAIN}
        is_stale = all(theirs.get(sha256, path) != path for sha256, path in train.items())
        if is_stale and earlier.date not in (None, plan.date):
            sha256, path = next(iter(train.items()))
            yield Failure("delivered_twice", path, f"it has the same bytes as {theirs[sha256]}, of {earlier.date}")
            return
