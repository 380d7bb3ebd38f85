"""Choosing what to delete of a dataset, and deleting it."""

import posixpath
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from malmoi.transforms import storage

from .folder import VERSION_ID, Versions
from .huggingface import render_pointer
from .log import Log
from .manifest import MANIFEST, SHARED, DamagedError, Manifest, segment_of
from .publishing import ABANDONED_SECONDS, is_being_built
from .verifying import find_problems


@dataclass(frozen=True)
class Prunable:
    kind: Literal["version", "shards", "leftovers", "cache"]
    path: str
    bytes: int


def find_prunable(versions: Versions, keep: int, cache: bool) -> list[Prunable]:
    """Old versions, and what killed and failed runs left. Folders that are not ours are never listed.

    Leftovers stay for a day, for a person to look at. `cache` takes them at once, since they may hold records.
    """
    _check_whole(versions)
    published, logged = versions.all(), Log.read(versions).entries
    kept = _protected(versions, also=list(published)[::-1][:keep])
    found = []
    for parent in (versions.root, versions.scratch("work"), versions.scratch("failed", versions.name)):
        for name, files in _folders(parent).items():
            path, size = storage.join(parent, name), sum(file.size for file in files)
            is_old = max(file.modified for file in files) < time.time() - ABANDONED_SECONDS
            if parent != versions.root:
                is_left = is_old or (cache and parent != versions.scratch("work"))
            elif not VERSION_ID.fullmatch(name) or name in kept:
                continue
            elif name in published:
                found.append(Prunable("version", path, size))
                continue
            else:  # one that the log has is what a killed prune left
                is_left = is_old or ((cache or name in logged) and not is_being_built(versions, name))
            found += [Prunable("leftovers", path, size)] if is_left else []
    doomed = {each.path for each in found}
    staying = [manifest for name, manifest in published.items() if versions.folder(name) not in doomed]
    if files := _unused_shared_files(versions, staying):
        found.append(Prunable("shards", storage.join(versions.root, SHARED), sum(file.size for file in files)))
    if cache and (files := storage.list_files(versions.scratch("cache"))):
        found.append(Prunable("cache", versions.scratch("cache"), sum(file.size for file in files)))
    return found


def prune(versions: Versions, chosen: list[Prunable]) -> list[Prunable]:
    """Delete the chosen folders, and give those deleted. A version stays if it has since become needed."""
    with versions.lock():
        # After a kill, the pointer for `load_dataset` may name a version that is about to go.
        if (log := Log.read(versions)).latest:
            versions.set_latest(log.latest, render_pointer(Manifest.read(versions.folder(log.latest)), log.latest))
            log.write()
    deleted = []
    for each in chosen:
        parent, name = posixpath.split(each.path)
        if each.kind == "shards":
            with versions.lock():
                for file in _unused_shared_files(versions, list(versions.all().values())):
                    storage.delete(file.path)
        elif parent == versions.root:
            with versions.lock():
                was_published = each.kind == "leftovers" and versions.has(name)
                if was_published or name in _protected(versions) or is_being_built(versions, name):
                    continue
                # The manifest goes first, so that no version is seen with files missing.
                storage.delete(storage.join(each.path, MANIFEST))
                storage.delete_folder(each.path)
        else:
            storage.delete_folder(each.path)
        deleted.append(each)
    return deleted


def _unused_shared_files(versions: Versions, manifests: list[Manifest | None]) -> list[storage.FileInfo]:
    """The shared files that none of these versions has, and no run is writing. A damaged manifest may need any."""
    if not all(manifests):
        return []
    folder = storage.join(versions.root, SHARED)
    used = {storage.join(folder, file.path) for each in manifests if each for file in each.files}
    by_writer = defaultdict(list)
    for file in storage.list_files(folder):
        if file.path not in used and (segment := segment_of(file.path)):
            by_writer[segment.partition("-")[2]].append(file)
    return [file for writer, files in by_writer.items() if not is_being_built(versions, writer) for file in files]


def _check_whole(versions: Versions) -> None:
    """Refuse to prune while an old version may be the one that a tag means, or that a repair needs."""
    for tag, version in versions.tags().items():
        if not versions.has(version) and not storage.list_files(versions.folder(version)):
            raise DamagedError(
                f"the tag {tag} names {version}, which is no version of {versions.root}; tag the right version again, "
                f"or run: malmoi tag {versions.root} {tag} --delete"
            )
    for version in sorted(_protected(versions)):
        if problems := find_problems(versions.folder(version), shards_too=False):
            raise DamagedError(
                f"{versions.folder(version)} is damaged: {problems[0]}. Building it again may need a version that "
                "prune would delete, so repair it first; see Repairs in docs/versions.md"
            )


def _protected(versions: Versions, also: Iterable[str] = ()) -> set[str]:
    """The latest and tagged versions, the one with the newest ids, and the ancestors that tell their classes."""
    kept = [
        *filter(None, [versions.latest(), Log.read(versions).newest_descendant()]),
        *versions.tags().values(),
        *also,
    ]
    for version in kept:  # which grows on the way
        manifest = versions.manifest(version)
        if manifest and manifest.needs_parent_for_labels and manifest.parent and manifest.parent not in kept:
            kept.append(manifest.parent)
    return set(kept)


def _folders(parent: str) -> dict[str, list[storage.FileInfo]]:
    folders = defaultdict(list)
    for file in storage.list_files(parent):
        name, inside, _ = file.path[len(parent) + 1 :].partition("/")
        if inside:
            folders[name].append(file)
    return folders
