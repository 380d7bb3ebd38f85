"""Making a version exist: its small files, then the manifest, then LATEST."""

import hashlib
from collections.abc import Iterable

from malmoi.transforms import storage
from malmoi.transforms.errors import MalmoiError
from malmoi.transforms.storage import StoredFile

from .folder import Versions
from .manifest import MANIFEST, Manifest


class ParentMovedError(MalmoiError):
    """Another run extended the vocabulary first."""


def absent_files(folder: str, files: Iterable[StoredFile]) -> list[str]:
    """The paths of those files that are missing from the folder, or have another size."""
    sizes = {file.path: file.size for file in storage.list_files(folder)}
    return [file.path for file in files if sizes.get(storage.join(folder, file.path)) != file.bytes]


def publish_version(
    versions: Versions, manifest: Manifest, files: dict[str, bytes], expected_latest: list[str | None]
) -> Manifest:
    """Write the driver's `files`, then the manifest, then LATEST. So far `manifest` lists only the workers' files.

    If `expected_latest` names versions, LATEST must still be one of them, or one id could get two tokens.
    """
    folder = versions.folder(manifest.version)
    stored = [StoredFile(name, len(data), hashlib.sha256(data).hexdigest()) for name, data in files.items()]
    whole = manifest.model_copy(update={"files": sorted([*manifest.files, *stored], key=lambda file: file.path)})
    with versions.lock():
        if expected_latest and versions.latest() not in [*expected_latest, manifest.version]:
            raise ParentMovedError(
                f"another run published {versions.latest()} while this one extended {manifest.parent}, and both could "
                "give one id to different tokens; run again on top of that version"
            )
        if absent := absent_files(folder, manifest.files):
            raise MalmoiError(
                f"{storage.join(folder, absent[0])} is not as a worker wrote it; the driver and all workers must "
                "see the same output.path, and nothing else may change it"
            )
        for name, data in files.items():
            storage.write(storage.join(folder, name), data)
        storage.write(storage.join(folder, MANIFEST), whole.model_dump_json(indent=1).encode())
        versions.set_latest(manifest.version)
    return whole


def remove_leftovers(folder: str, before: float) -> None:
    """The partial files of a killed run. Newer ones belong to a run that is still writing."""
    for file in storage.list_files(folder):
        if file.path.endswith(storage.PARTIAL_SUFFIX) and file.modified < before:
            storage.delete(file.path)


def clear_after_kill(versions: Versions, cache: str, before: float) -> None:
    """The partial files that lie outside any version's folder."""
    remove_leftovers(cache, before)
    with versions.lock():  # LATEST and the tags are written under it
        for file in storage.match(storage.join(storage.escape(versions.root), f".*{storage.PARTIAL_SUFFIX}")):
            storage.delete(file.path)


def abandon(versions: Versions, version: str) -> None:
    with versions.lock():
        if not versions.has(version):
            storage.delete_folder(versions.folder(version))
