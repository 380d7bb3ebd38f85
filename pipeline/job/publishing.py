"""The last stage: check the gates, and make a version the latest, be it new or one that exists already."""

from malmoi.transforms import storage
from malmoi.transforms.core.columns import TEXT
from malmoi.transforms.errors import UserError

from ..versions.drift import Drift
from ..versions.gates import failed_gates
from ..versions.manifest import VOCABULARY, Manifest
from ..versions.publishing import announce, publish_version, read_unchanged_log
from ..versions.statistics import Statistics
from ..versions.verifying import find_problems
from .appending.summaries import TOTAL
from .checks.gates import fail
from .checks.rows import unguarded_warnings
from .describing import export_tokenizers, make_manifest, make_statistics, small_files
from .job import Job
from .layout import Layout
from .plan import Plan
from .write.stage import Written


def reuse(job: Job, plan: Plan, version: str) -> Manifest | None:
    """Announce an existing version. One that is damaged or fails a gate is left to be built again."""
    versions, folder = plan.versions, plan.versions.folder(version)
    with versions.lock():
        if not (manifest := versions.manifest(version)) or find_problems(folder, shards_too=False):
            return None
        gates = plan.gates.only_given() if manifest.is_accepted else plan.gates
        latest = None if plan.log.is_backfill(manifest.date) else _read_latest(job, plan, version)
        if failed_gates(gates, manifest.splits, latest and Drift.between(latest, (manifest, Statistics.read(folder)))):
            return None  # building gives the samples for the report
        announce(read_unchanged_log(versions, plan.expected_heads, version), manifest, plan.date)
    job.warn(manifest.warnings)
    return manifest


def publish(job: Job, plan: Plan, layout: Layout, written: Written) -> Manifest:
    plan.check_input_unchanged()
    manifest = make_manifest(job, plan, layout, written)
    statistics = make_statistics(written, job.workspace.located(manifest.preprocessor).encoder.tokenizer)
    statistics.tokens_per_character = plan.expansion.tokens_per_character if plan.expansion else {}
    latest = _read_latest(job, plan, manifest.version)
    drift = latest and Drift.between(latest, (manifest, statistics)).readable(written.vocabularies[TEXT.name])
    _check_gates(plan, layout, written, manifest, latest and latest[1], drift)
    job.warn(unguarded_warnings(plan.config, manifest, drift))

    exported, notes = export_tokenizers(plan.config, written.vocabularies)
    manifest = manifest.model_copy(update={"warnings": job.warnings, "tokenizer_notes": notes})
    files = small_files(plan, manifest, statistics, written.vocabularies, exported, drift)
    for name in (encoder.folder + VOCABULARY for encoder in manifest.preprocessor.vocabulary_encoders):
        files[name] = storage.read(job.workspace.path(name))
    files |= {TOTAL: written.summary.to_json()} if written.summary else {}
    manifest = publish_version(plan.versions, manifest, files, plan.expected_heads)
    if plan.base and not manifest.has_shared_files:
        _link_equal_files(files, plan.versions.folder(plan.base.version), plan.versions.folder(manifest.version))
    return manifest


def _check_gates(
    plan: Plan, layout: Layout, written: Written, manifest: Manifest, before: Statistics | None, drift: Drift | None
) -> None:
    """Fail on the gates of the new files, which name them, and on any others of the whole splits."""
    night, totals = layout.night, written.result.totals
    of_new = night.failures(manifest, written.result.of_new_files, before) if night else {}
    named = {failure.gate for failure in of_new}
    if failures := [
        *of_new,
        *(each for each in failed_gates(plan.gates, manifest.splits, drift) if each.gate not in named),
    ]:
        fail(plan, failures, manifest.splits, totals, drift, of_new)


def _read_latest(job: Job, plan: Plan, version: str) -> tuple[Manifest, Statistics] | None:
    """The latest version, to measure drift from, if there is one and it is another.

    If it cannot be read, the run warns, or stops if it has `gates.max_drift` to check.
    """
    try:
        if (latest := plan.versions.latest()) and latest != version:
            folder = plan.versions.folder(latest)
            is_known = plan.latest and plan.latest.version == latest
            return plan.latest if plan.latest and is_known else Manifest.read(folder), Statistics.read(folder)
    except UserError as error:
        if plan.config.gates.max_drift is not None:
            raise
        job.warn([f"drift is not checked, as {error}"])
    return None


def _link_equal_files(files: dict[str, bytes], earlier: str, folder: str) -> None:
    """A pretrained tokenizer's files may be far larger than a night's shards."""
    for name, data in files.items():
        if storage.exists(path := storage.join(earlier, name)) and storage.read(path) == data:
            storage.link(path, storage.join(folder, name))
