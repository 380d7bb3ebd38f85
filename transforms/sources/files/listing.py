"""Listing local input, so that no file is passed over in silence and none is found twice.

`glob` and `os.walk` skip what they cannot read, and either skip linked folders or go round their loops.
"""

import fnmatch
import glob
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from ...errors import UserError
from ...storage import FileInfo, composed, join

Skip = Callable[[str], bool]
"""Tells the paths that hold no input, and so need not be readable."""


def list_folder(folder: str, skip: Skip) -> list[FileInfo]:
    """Every file below a folder."""
    return _files(path for parent in _walk(folder, skip) for path in _entries(parent) if not skip(path))


def stored_folders(path: str) -> list[str]:
    """The folders that an absolute path names, in whichever normal form they are stored."""
    if os.path.isdir(path) or path.isascii() or glob.has_magic(path):
        return list(filter(os.path.isdir, [path]))
    return list(filter(os.path.isdir, _expand_from_root(path, lambda _: False)))


def list_matches(pattern: str, skip: Skip) -> list[FileInfo]:
    """The files that an absolute path or glob names. `*` and `**` pass over hidden names, as in a shell."""
    return _files([pattern] if os.path.isfile(pattern) else _expand_from_root(pattern, skip))


def _expand_from_root(pattern: str, skip: Skip) -> Iterator[str]:
    drive, rest = os.path.splitdrive(pattern)
    return _expand(f"{drive}/", rest.strip("/").split("/"), skip)


def _expand(folder: str, parts: list[str], skip: Skip) -> Iterator[str]:
    part, *rest = parts
    if part == "**":
        for parent in _walk(folder, lambda path: _is_hidden(path) or skip(path)):
            yield from _expand(parent, rest or ["*"], skip)
        return
    if glob.has_magic(part):
        visible = [path for path in _entries(folder) if part.startswith(".") or not _is_hidden(path)]
        # Brackets that a name really has, as in `[라벨]날씨`, are no set of characters.
        paths = _named(visible, part.replace("[", "[[]")) or _named(visible, part)
    elif _is_there(path := join(folder, part)):
        paths = [path]
    else:
        paths = [] if part.isascii() else _named(_entries(folder), part)
    for path in paths:
        if not rest:
            yield path
        elif _is_folder(path):
            yield from _expand(path, rest, skip)


def _named(paths: list[str], pattern: str) -> list[str]:
    """The paths whose last name matches, in any normal form."""
    return [path for path in paths if fnmatch.fnmatch(composed(os.path.basename(path)), composed(pattern))]


def _walk(top: str, skip: Skip) -> Iterator[str]:
    """Each folder from `top` down, once. Links wait until last, so that a folder is found by its own name if it can."""
    waiting, seen = deque([top]), set()
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        yield folder
        for path in _entries(folder):
            if skip(path) or not _is_folder(path):
                continue
            if not os.path.islink(path):
                waiting.appendleft(path)
            elif not os.path.join(real, "").startswith(os.path.join(os.path.realpath(path), "")):  # else it leads up
                waiting.append(path)


def _files(paths: Iterable[str]) -> list[FileInfo]:
    """The files among these paths, sorted, but for those that a link only finds a second time."""
    statuses = {path: _status(path) for path in paths}
    folders: dict[str, str] = {}  # a real folder -> the one name under which its files are read
    for folder in sorted(set(map(os.path.dirname, statuses)), key=lambda each: (os.path.realpath(each) != each, each)):
        folders.setdefault(os.path.realpath(folder), folder)
    named = set(folders.values())
    files = {
        path: status
        for path, status in statuses.items()
        if os.path.dirname(path) in named and not stat.S_ISDIR(status.st_mode)
    }
    for path, status in files.items():
        if not stat.S_ISREG(status.st_mode):
            raise UserError(f"{path} is a pipe, socket or device, not a file; move it, or name the input more narrowly")
    links = set(filter(os.path.islink, files))
    originals = {os.path.realpath(path) for path in files if path not in links} if links else set()
    return [
        FileInfo(path, status.st_size, status.st_mtime)
        for path, status in sorted(files.items())
        if path not in links or os.path.realpath(path) not in originals
    ]


def _entries(folder: str) -> list[str]:
    try:
        return [join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError as error:
        raise _unreadable(folder, error) from None


def _is_there(path: str) -> bool:
    try:
        return bool(os.lstat(path))
    except FileNotFoundError:
        return False
    except OSError as error:
        raise _unreadable(path, error) from None


def _status(path: str) -> os.stat_result:
    try:
        return os.stat(path)
    except OSError as error:
        raise _unreadable(path, error) from None


def _is_folder(path: str) -> bool:
    return stat.S_ISDIR(_status(path).st_mode)


def _is_hidden(path: str) -> bool:
    return os.path.basename(path).startswith(".")


def _unreadable(path: str, error: OSError) -> UserError:
    what = f"is a link to {os.readlink(path)}, which cannot" if os.path.islink(path) else "cannot"
    return UserError(f"{path} {what} be read: {error.strerror}. It may hold input; mend it, or move it away")
