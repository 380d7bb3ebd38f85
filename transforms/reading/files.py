"""Finding the input's files, each with its split and format."""

import os
import re
from itertools import takewhile

from .. import storage
from ..errors import UserError
from .corpus import CorpusSettings
from .formats import DEFAULT_FORMAT, FORMATS
from .input_file import InputFile, extension_of
from .listing import Skip, list_folder, list_matches

_UNREADABLE = {".xlsx", ".xls", ".ods", ".zip", ".tar", ".tgz", ".xz", ".7z", ".rar", ".pdf", ".docx", ".hwp"}
# Hidden files, markers such as _SUCCESS, and a corpus's read-me and licence are not data.
_NOT_DATA = re.compile(
    r"[._].*|~\$.*|(?:README|LICEN[CS]E)(?:\.md|\.txt)?|thumbs\.db|desktop\.ini|lost\+found", re.IGNORECASE
)


def find_files(settings: CorpusSettings, excluded: tuple[str, ...] = ()) -> list[InputFile]:
    """The files of all splits, sorted by path. Those below the `excluded` folders are passed over."""
    if not settings.files:
        raise UserError("there is no input; set input.paths or input.splits")
    found = sorted(
        {
            (file, split)
            for split, patterns in settings.files.items()
            for pattern in patterns
            for file in _expand(storage.absolute(pattern), excluded)
        }
    )
    shared = _shared_folder_length(found[0][0].path, found[-1][0].path)
    files = []
    for file, split in found:
        extension_format = _format_by_extension(file.path)
        name = os.fsencode(file.path[shared:]).decode(errors="replace")
        files.append(InputFile(file.path, name, file.size, file.modified, split, settings.format or extension_format))
    _refuse_ignored_settings(settings, files)
    return files


def _format_by_extension(path: str) -> str:
    extension = extension_of(path)
    known = next((name for name, each in FORMATS.items() if extension in each.extensions), None)
    if not known and extension in _UNREADABLE:
        raise UserError(f"{path}: malmoi does not read {extension} files; unpack it, or save it as text, CSV or JSON")
    return known or DEFAULT_FORMAT


def _shared_folder_length(first: str, last: str) -> int:
    same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False)))
    return first.rfind("/", 0, same) + 1


def _expand(pattern: str, excluded: tuple[str, ...]) -> list[storage.FileInfo]:
    """The files that a path, folder or glob names, without those below the `excluded` folders."""
    own = tuple(storage.join(each, "") for folder in excluded for each in (folder, _real_path(folder)))

    def is_own(path: str) -> bool:
        return storage.join(_real_path(path), "").startswith(own) or path.startswith(own)

    files = _list_remote(pattern) if storage.is_remote(pattern) else _list_local(pattern, is_own)
    is_matched, files = bool(files), [file for file in files if not is_own(file.path)]
    if not files and (is_matched or is_own(pattern)):
        raise UserError(f"{pattern} lies in a dataset's own folder or the cache; change output.path, name or cache")
    if not files:
        raise UserError(f"no file matches {pattern}; check input.paths and input.splits")
    return files


def _list_local(pattern: str, is_own: Skip) -> list[storage.FileInfo]:
    if os.path.isdir(pattern):
        return list_folder(pattern, lambda path: bool(_NOT_DATA.fullmatch(os.path.basename(path))) or is_own(path))
    return list_matches(pattern, is_own) or list_matches(storage.join(pattern, "*"), is_own)


def _list_remote(pattern: str) -> list[storage.FileInfo]:
    if files := storage.match(pattern):
        return files
    depth, below = len(storage.join(pattern, "")), storage.list_files(pattern)
    files = [file for file in below if not any(map(_NOT_DATA.fullmatch, file.path[depth:].split("/")))]
    return files or storage.match(storage.join(pattern, "*"))


def _real_path(path: str) -> str:
    """A local folder's path with all links resolved; any other path as it is."""
    return os.path.realpath(path) if os.path.isdir(path) else path


def _refuse_ignored_settings(settings: CorpusSettings, files: list[InputFile]) -> None:
    used = {key for name in {file.format for file in files} for key in FORMATS[name].keys}
    for key in settings.changed(dict.fromkeys(key for each in FORMATS.values() for key in each.keys)):
        if key not in used:
            raise UserError(
                f"input.{key} does not apply to {files[0].path}, which is read as {files[0].format}; "
                "set input.format if that is wrong, or remove the setting"
            )
    for key in settings.changed(["text_pair", "keep", "split_by"]):
        for file in files:
            if not FORMATS[file.format].has_columns:
                raise UserError(
                    f"input.{key} needs columns, but {file.path} is read as {file.format}; set input.format"
                )
