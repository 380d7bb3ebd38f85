"""Making a version exist, and making one the latest.

Runs that build the same version write the same bytes into the same folder. Each marks that it does, so that none
removes files which another still needs.
"""

import posixpath
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from malmoi.transforms import storage
from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.storage import StoredFile

from .folder import Versions
from .huggingface import render_pointer
from .manifest import MANIFEST, Manifest
from .verifying import find_problems

ABANDONED_SECONDS = 24 * 3600
"""After this long without a write, a run counts as killed."""


class ParentMovedError(MalmoiError):
    """The latest version changed while a run was building on it."""


def absent_files(folder: str, files: Iterable[StoredFile]) -> list[str]:
    """The paths of those files that are missing from the folder, or have another size."""
    sizes = {file.path: file.size for file in storage.list_files(folder)}
    return [file.path for file in files if sizes.get(storage.join(folder, file.path)) != file.bytes]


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
    versions: Versions, manifest: Manifest, files: dict[str, bytes], expected_latest: list[str | None]
) -> Manifest:
    """Write the driver's `files`, then the manifest, then LATEST. So far `manifest` lists only the workers' files."""
    folder = versions.folder(manifest.version)
    with versions.lock():
        check_latest_is(versions, expected_latest, manifest.version)
        if absent := absent_files(folder, manifest.files):
            raise MalmoiError(
                f"{storage.join(folder, absent[0])} is not as a worker wrote it; the driver and all workers must "
                "see the same output.path, and nothing else may change it"
            )
        if (existing := versions.manifest(manifest.version)) and not find_problems(folder, shards_too=False):
            # Its files stay as they are, or a kill from here on would leave a manifest that does not match them.
            versions.set_latest(manifest.version, render_pointer(existing, manifest.version))
            return existing
        versions.expect_first_version()
        stored = [storage.write_checksummed(folder, name, data) for name, data in files.items()]
        whole = manifest.model_copy(update={"files": sorted([*manifest.files, *stored], key=lambda file: file.path)})
        storage.write(storage.join(folder, MANIFEST), whole.model_dump_json(indent=1).encode())
        versions.set_latest(manifest.version, render_pointer(whole, manifest.version))
    return whole


def check_latest_is(versions: Versions, expected: list[str | None], version: str) -> None:
    """If any versions are `expected`, fail unless the latest is one of them or `version`: else ids could move."""
    if expected and (latest := versions.latest_if_known()) not in [*expected, version]:
        raise ParentMovedError(
            f"{latest} became the latest version while this run built on {expected[0]}, and the two could give one "
            "id to different tokens; run again on top of that version"
        )


def roll_back(versions: Versions, name: str | None) -> tuple[str | None, str]:
    """Make a version or tag the latest; by default the one that was the latest before. Gives the old and new ids."""
    with versions.lock():
        former = versions.latest_if_known() if name else versions.latest()
        if not (version := versions.resolve(name) if name else versions.previous()):
            raise UserError(f"no version of {versions.root} is left that was the latest before {former}; name one")
        folder = versions.folder(version)
        if problems := find_problems(folder, shards_too=False):
            raise UserError(f"{folder} is damaged: {problems[0]}. Name another version, or build this one again")
        versions.set_latest(version, render_pointer(Manifest.read(folder), version), is_rollback=True)
    return former, version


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
    """Delete a version's folder if it has no manifest; else only partial files, and rejects that it does not list."""
    folder = versions.folder(version)
    if not versions.has(version):
        storage.delete_folder(folder)
    elif manifest := versions.manifest(version):
        listed = {storage.join(folder, file.path) for file in manifest.files}
        for path in {file.path for file in storage.list_files(folder)} - listed:
            if path.endswith(storage.PARTIAL_SUFFIX) or posixpath.dirname(path) == storage.join(folder, "rejects"):
                storage.delete(path)
