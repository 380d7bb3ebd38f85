"""Choosing what to delete of a dataset, and deleting it."""

import posixpath
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from malmoi.transforms import storage

from .folder import VERSION_ID, Versions, scratch_folder
from .manifest import MANIFEST

_ABANDONED_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Prunable:
    kind: Literal["version", "leftovers", "cache"]
    path: str
    bytes: int


def find_prunable(versions: Versions, keep: int, cache: bool) -> list[Prunable]:
    """Old versions, and what killed runs left over a day ago. Folders that are not ours are never touched."""
    output, published = posixpath.dirname(versions.root), [manifest.version for manifest in versions.all()]
    kept = _protected(versions).union(published[::-1][:keep])
    found = []
    for parent in (versions.root, scratch_folder(output, "work")):
        for name, files in _folders(parent).items():
            size, is_ours = sum(file.size for file in files), parent != versions.root or VERSION_ID.fullmatch(name)
            if name in published and name not in kept:
                found.append(Prunable("version", storage.join(parent, name), size))
            elif (
                is_ours and name not in published and max(f.modified for f in files) < time.time() - _ABANDONED_SECONDS
            ):
                found.append(Prunable("leftovers", storage.join(parent, name), size))
    if cache and (files := storage.list_files(scratch_folder(output, "cache"))):
        found.append(Prunable("cache", scratch_folder(output, "cache"), sum(file.size for file in files)))
    return found


def prune(versions: Versions, chosen: list[Prunable]) -> list[Prunable]:
    """What was deleted: a version that was tagged or made the latest in the meantime stays."""
    deleted = []
    for each in chosen:
        with versions.lock():
            if posixpath.basename(each.path) in _protected(versions):
                continue
            if each.kind == "version":  # first, so that no version is ever seen with files missing
                storage.delete(storage.join(each.path, MANIFEST))
        storage.delete_folder(each.path)
        deleted.append(each)
    return deleted


def _protected(versions: Versions) -> set[str | None]:
    return {versions.latest(), *versions.tags().values()}


def _folders(parent: str) -> dict[str, list[storage.FileInfo]]:
    folders = defaultdict(list)
    for file in storage.list_files(parent):
        name, inside, _ = file.path[len(parent) + 1 :].partition("/")
        if inside:
            folders[name].append(file)
    return folders
