"""Making a version exist, and making one the latest.

Runs that build the same version write the same bytes into the same folder. Each marks that it does, so that none
removes files which another still needs.
"""

import posixpath
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from malmoi.transforms import storage
from malmoi.transforms.errors import MalmoiError

from .folder import Versions
from .huggingface import render_pointer
from .log import Log
from .manifest import FILTERED, MANIFEST, REJECTS, Manifest
from .verifying import find_problems

ABANDONED_SECONDS = 24 * 3600
"""After this long without a write, a run counts as killed."""


class ParentMovedError(MalmoiError):
    """The latest version changed while a run was building on it."""


class Heads(NamedTuple):
    """The versions that a run builds on: the latest, and the one with the newest ids."""

    latest: str | None
    newest: str | None

    @classmethod
    def of(cls, log: Log) -> "Heads":
        return cls(log.latest, log.newest_descendant())


def is_being_built(versions: Versions, version: str) -> bool:
    """Whether a run that is still alive has marked the version."""
    work = versions.scratch("work")
    files = storage.list_files(work)
    alive = {
        file.path.removeprefix(work).split("/")[1] for file in files if file.modified > time.time() - ABANDONED_SECONDS
    }
    return any(storage.exists(_mark(storage.join(work, run), versions, version)) for run in alive)


@contextmanager
def building(versions: Versions, version: str, work_folder: str) -> Iterator[str]:
    """Give a version's folder to write into. The last run to leave it removes whatever was not published."""
    mark = _mark(work_folder, versions, version)
    with versions.lock():
        storage.write(mark, b"building")
    try:
        yield versions.folder(version)
    finally:
        with suppress(Exception), versions.lock():  # a failure here must not hide the run's own result
            storage.delete(mark)
            if not is_being_built(versions, version):
                _remove_unpublished(versions, version)


def publish_version(
    versions: Versions, manifest: Manifest, files: dict[str, bytes], expected: Heads | None
) -> Manifest:
    """Write the driver's `files`, then the manifest, then LATEST. So far `manifest` lists only the workers' files."""
    folder = versions.folder(manifest.version)
    with versions.lock():
        log = read_unchanged_log(versions, expected, manifest.version)
        if absent := manifest.absent_files(folder):
            raise MalmoiError(
                f"{manifest.locate(folder, absent[0])} is not as a worker wrote it; the driver and all workers must "
                "see the same output.path, and nothing else may change it"
            )
        if (existing := versions.manifest(manifest.version)) and not find_problems(folder, shards_too=False):
            # Its files stay as they are, or a kill from here on would leave a manifest that does not match them.
            announce(log, existing, manifest.date)
            return existing
        versions.expect_first_version()
        stored = [storage.write_checksummed(folder, name, data) for name, data in files.items()]
        whole = manifest.model_copy(update={"files": sorted([*manifest.files, *stored], key=lambda file: file.path)})
        log.add(whole, whole.date)  # before the manifest, so that no kill leaves ids that the log does not know
        storage.write(storage.join(folder, MANIFEST), whole.model_dump_json(indent=1).encode())
        announce(log, whole, whole.date)
    return whole


def announce(log: Log, manifest: Manifest, date: str | None) -> None:
    """Note a version as the result for a date, and make it the latest unless that is of a later one."""
    log.add(manifest, date)
    if not log.is_backfill(manifest.date):
        log.versions.set_latest(manifest.version, render_pointer(manifest, manifest.version))


def read_unchanged_log(versions: Versions, expected: Heads | None, version: str) -> Log:
    """The log. If the run has built on some versions, they must still be the newest: else ids could move."""
    log = Log.read(versions)
    for now, before in zip(Heads.of(log), expected, strict=True) if expected else ():
        if now not in (before, version):
            raise ParentMovedError(
                f"{now} became the latest version while this run built on {before}, and the two could give one id to "
                "different tokens; run again on top of that version"
            )
    return log


def clear_after_kill(versions: Versions, cache: str, before: float) -> None:
    """Delete a killed run's partial files from the cache and the dataset's folder. Newer ones are still in use."""
    for file in storage.list_files(cache):
        if file.path.endswith(storage.PARTIAL_SUFFIX) and file.modified < before:
            storage.delete(file.path)
    with versions.lock():  # LATEST and the tags are written under it
        for file in storage.match(storage.join(storage.escape(versions.root), f".*{storage.PARTIAL_SUFFIX}")):
            storage.delete(file.path)


def _mark(work_folder: str, versions: Versions, version: str) -> str:
    return storage.join(work_folder, "building", versions.name, version)


def _remove_unpublished(versions: Versions, version: str) -> None:
    """Delete a version's folder if it has no manifest; else only partial files, and records that it does not list."""
    folder = versions.folder(version)
    if not versions.has(version):
        storage.delete_folder(folder)
    elif manifest := versions.manifest(version):
        of_records = [storage.join(folder, name) for name in (REJECTS, FILTERED)]
        listed = {storage.join(folder, file.path) for file in manifest.files}
        for path in {file.path for file in storage.list_files(folder)} - listed:
            if path.endswith(storage.PARTIAL_SUFFIX) or posixpath.dirname(path) in of_records:
                storage.delete(path)
