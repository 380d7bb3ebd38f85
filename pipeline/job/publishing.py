"""The last stage: make a version the latest, be it one that exists already or the one that was just written."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from malmoi.transforms import storage
from malmoi.transforms.reading import Scan

from ..versions import VOCABULARY, Manifest, Versions, abandon, absent_files, publish_version, remove_leftovers
from .describing import make_manifest, small_files
from .gates import check_gates
from .job import Job
from .plan import Plan
from .writing import Written


def reuse(job: Job, plan: Plan, scans: list[Scan]) -> Manifest | None:
    """Make the version of this input and these settings the latest, if it exists, is whole, and meets the gates."""
    versions, version = plan.versions, plan.latest if plan.repeats_latest(scans) else plan.version_id(scans)
    if job.force or not version:
        return None
    with versions.lock():
        manifest = Manifest.read(versions.folder(version)) if versions.has(version) else None
        if not manifest or absent_files(versions.folder(version), manifest.files):
            return None
        check_gates(manifest.splits, plan.config.gates, {})
        versions.set_latest(version)
    job.warn(manifest.warnings)
    return manifest


@contextmanager
def building(versions: Versions, version: str) -> Iterator[str]:
    """Give a version's folder to write into, and remove what was written if the run fails before it publishes."""
    try:
        yield versions.folder(version)
    except BaseException:
        with suppress(Exception):  # it must not hide why the run failed
            abandon(versions, version)
        raise


def publish(job: Job, plan: Plan, scans: list[Scan], written: Written) -> Manifest:
    plan.check_input_unchanged()
    manifest = make_manifest(job, plan, scans, written)
    files = small_files(plan, manifest, written) | {VOCABULARY: storage.read(job.workspace.path(VOCABULARY))}
    remove_leftovers(plan.versions.folder(manifest.version), before=job.started)
    expected_latest = [plan.latest] if plan.requested.vocabulary.extend else []
    return publish_version(plan.versions, manifest, files, expected_latest)
