"""Choosing what to delete of a dataset, and deleting it."""

import posixpath
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from malmoi.transforms import storage

from .folder import VERSION_ID, Versions
from .manifest import MANIFEST, DamagedError
from .publishing import ABANDONED_SECONDS, is_being_built
from .verifying import find_problems


@dataclass(frozen=True)
class Prunable:
    kind: Literal["version", "leftovers", "cache"]
    path: str
    bytes: int


def find_prunable(versions: Versions, keep: int, cache: bool) -> list[Prunable]:
    """Old versions, and what killed and failed runs left over a day ago. Folders that are not ours are never listed."""
    _check_whole(versions)
    published = versions.all()
    kept = _protected(versions, also=list(published)[::-1][:keep])
    found = []
    for parent in (versions.root, versions.scratch("work"), versions.scratch("failed", versions.name)):
        for name, files in _folders(parent).items():
            path, size = storage.join(parent, name), sum(file.size for file in files)
            if parent == versions.root and name in published:
                is_ours = VERSION_ID.fullmatch(name) and name not in kept
                found += [Prunable("version", path, size)] if is_ours else []
            elif parent != versions.root or (VERSION_ID.fullmatch(name) and name not in kept):
                is_old = max(file.modified for file in files) < time.time() - ABANDONED_SECONDS
                found += [Prunable("leftovers", path, size)] if is_old else []
    if cache and (files := storage.list_files(versions.scratch("cache"))):
        found.append(Prunable("cache", versions.scratch("cache"), sum(file.size for file in files)))
    return found


def prune(versions: Versions, chosen: list[Prunable]) -> list[Prunable]:
    """Delete the chosen folders, and give those deleted. A version stays if it has since become needed."""
    deleted = []
    for each in chosen:
        parent, name = posixpath.split(each.path)
        if parent == versions.root:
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
    """The latest and the tagged versions, and the ancestors that they need for their classes."""
    kept = [*filter(None, [versions.latest()]), *versions.tags().values(), *also]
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
