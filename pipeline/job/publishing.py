"""The last stage: check the gates, and make a version the latest, be it new or one that exists already."""

from malmoi.transforms import storage
from malmoi.transforms.core.columns import TEXT
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.file_ranges import Scan

from ..versions.drift import Drift
from ..versions.gates import failed_gates
from ..versions.huggingface import render_pointer
from ..versions.manifest import VOCABULARY, Manifest, Statistics
from ..versions.publishing import check_latest_is, publish_version
from ..versions.verifying import find_problems
from .checks.gates import fail
from .checks.rows import unguarded_warnings
from .describing import make_manifest, make_statistics, small_files
from .job import Job
from .plan import Plan
from .write.stage import Written


def reuse(job: Job, plan: Plan, version: str) -> Manifest | None:
    """Make an existing version the latest. One that is damaged or fails a gate is left to be built again."""
    versions, folder = plan.versions, plan.versions.folder(version)
    with versions.lock():
        if not (manifest := versions.manifest(version)) or find_problems(folder, shards_too=False):
            return None
        if failed_gates(plan.config, manifest.splits, _drift_from_latest(job, plan, manifest, Statistics.read(folder))):
            return None  # building gives the samples for the report
        check_latest_is(versions, plan.expected_latest, version)
        versions.set_latest(version, render_pointer(manifest, version))
    job.warn(manifest.warnings)
    return manifest


def publish(job: Job, plan: Plan, scans: list[Scan], written: Written) -> Manifest:
    plan.check_input_unchanged()
    manifest = make_manifest(job, plan, scans, written)
    statistics = make_statistics(written, job.workspace.located(manifest.preprocessor).encoder.tokenizer)
    drift = _drift_from_latest(job, plan, manifest, statistics)
    drift = drift and drift.readable(written.vocabularies[TEXT.name])
    if failures := failed_gates(plan.config, manifest.splits, drift):
        fail(plan, manifest.version, failures, manifest.splits, written.result.totals, drift)
    job.warn(unguarded_warnings(plan.config, manifest, drift))

    manifest = manifest.model_copy(update={"warnings": job.warnings})
    files = small_files(plan, manifest, statistics, written.vocabularies, drift)
    for name in (encoder.folder + VOCABULARY for encoder in manifest.preprocessor.vocabulary_encoders):
        files[name] = storage.read(job.workspace.path(name))
    return publish_version(plan.versions, manifest, files, plan.expected_latest)


def _drift_from_latest(job: Job, plan: Plan, manifest: Manifest, statistics: Statistics) -> Drift | None:
    """The drift from the latest version, if there is one and it is another.

    If that version cannot be read, the run warns, or stops if it has `gates.max_drift` to check.
    """
    try:
        if (latest := plan.versions.latest()) and latest != manifest.version:
            folder = plan.versions.folder(latest)
            return Drift.between((Manifest.read(folder), Statistics.read(folder)), (manifest, statistics))
    except UserError as error:
        if plan.config.gates.max_drift is not None:
            raise
        job.warn([f"drift is not checked, as {error}"])
    return None
