"""Telling that a run repeats an earlier one, so that it reuses that one's version or builds the same again."""

from dataclasses import replace

from malmoi.transforms.sources.files.file_ranges import Scan

from ..versions.log import Entry
from ..versions.manifest import DamagedError
from .parent import Parent
from .plan import Plan

_RECENT_VERSIONS = 8


def looks_repeated(plan: Plan) -> bool:
    """Whether a recent version, or one of this date, was built with these settings from files of these sizes."""
    if plan.config.output.append or plan.reproduces or not all(file.is_file for file in plan.files):
        return False
    sizes = [(file.split, file.size) for file in plan.files]
    likely = _candidates(plan) if plan.date else list(plan.log.entries.values())[: -_RECENT_VERSIONS - 1 : -1]
    for manifest in (plan.versions.manifest(entry.version) for entry in likely):
        if manifest and [(each.split, each.bytes) for each in manifest.inputs] == sizes:
            as_then = [Scan(file, each.sha256) for file, each in zip(plan.files, manifest.inputs, strict=True)]
            if manifest.request == plan.with_scans(as_then).request_id:
                return True
    return False


def repeated_version(plan: Plan) -> Entry | None:
    """The version that has this input and these settings already, and is the latest or of this date."""
    parent = plan.parent and plan.parent.manifest.version
    for entry in () if plan.must_run_functions else _candidates(plan):
        takes_any_parent = plan.builds_on_latest or (plan.damage and entry.version == plan.heads.newest)
        is_same = entry.request == plan.request_id and (takes_any_parent or entry.parent == parent)
        if is_same and plan.versions.has(entry.version):
            return entry
    return None


def as_repeat(plan: Plan) -> Plan:
    """The plan with the date and parent of the version that it repeats, if any. One that appends makes a new one."""
    entry = None if plan.config.output.append else repeated_version(plan)
    dated = replace(plan, date=entry.date) if entry else plan
    if plan.damage and dated.version_id != plan.heads.newest:
        raise DamagedError(
            f"{plan.damage}. This run would build on it, and cannot repair it: that takes its own input and "
            "settings, and its parent, which may have been pruned. Restore the file from a copy; or give up the "
            f"ids that came after an older version, with: malmoi rollback {plan.versions.root}"
        )
    if plan.damage or not (entry and plan.builds_on_latest):
        return dated
    try:
        own_parent = Parent.open(plan.versions.folder(entry.version)).own_parent()
    except DamagedError:
        own_parent = Parent.of_damaged(plan.log, entry.version)
        if entry.parent and not own_parent:
            return plan
    return replace(dated.with_parent(own_parent), rebuilds=entry.version)


def _candidates(plan: Plan) -> list[Entry]:
    """The newest first. Without a date, a run may have been killed just before its version became the latest."""
    return [
        entry
        for entry in reversed(plan.log.entries.values())
        if entry.version == plan.heads.latest
        or (entry.version == plan.heads.newest and not (plan.date or entry.date or entry.is_rolled_back))
        or (plan.date in entry.dates and not entry.is_rolled_back)
    ]
