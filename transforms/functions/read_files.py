"""The files that users' functions read. Their hashes are part of a version's id, and of its cached tokens."""

import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache

_ABSENT = "absent"
_by_program: dict[Hashable, dict[str, str]] = defaultdict(dict)
_lock = threading.Lock()


def note_files(program: Hashable, paths: Iterable[str]) -> None:
    """Remember that a program's processes have read these files, as they are now."""
    with _lock:
        known = _by_program[program]
        known.update({path: hash_path(path) for path in paths if path not in known})


def noted_files(program: Hashable) -> dict[str, str]:
    with _lock:
        return dict(_by_program[program])


def forget_if_changed(program: Hashable) -> bool:
    """Whether a file has changed since the program read it, so that its processes may hold what is stale."""
    with _lock:
        if has_changed := not are_unchanged(_by_program[program]):
            _by_program[program].clear()
        return has_changed


def are_unchanged(hashes: Mapping[str, str]) -> bool:
    return all(hash_path(path) == digest for path, digest in hashes.items())


def names_and_hashes(hashes: Mapping[str, str]) -> list[tuple[str, str]]:
    """What a version's id takes from these files, which is the same wherever the project lies."""
    return sorted((os.path.basename(path), digest) for path, digest in hashes.items() if digest != _ABSENT)


def hash_path(path: str) -> str:
    """A hash of a file's content, or of the names in a folder."""
    try:
        status = os.stat(path)
        return _hash(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
    except OSError:
        return _ABSENT


@lru_cache(maxsize=10_000)
def _hash(path: str, stamp: tuple[int, ...]) -> str:
    if os.path.isdir(path):
        return hashlib.sha256(os.fsencode("/".join(sorted(os.listdir(path))))).hexdigest()
    if not os.path.isfile(path):
        return _ABSENT
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
