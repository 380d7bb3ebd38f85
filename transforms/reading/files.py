"""Finding the input's files, each with its split and format."""

import os
import re
from itertools import takewhile

from .. import storage
from ..errors import UserError
from .corpus import CorpusSettings
from .formats import DEFAULT_FORMAT, FORMATS
from .input_file import InputFile, extension_of

_UNREADABLE = {".xlsx", ".xls", ".ods", ".zip", ".tar", ".tgz", ".xz", ".7z", ".rar", ".pdf", ".docx", ".hwp"}
_NOT_DATA = re.compile(r"[._].*|~\$.*|(?:README|LICEN[CS]E)(?:\.md|\.txt)?|thumbs\.db|desktop\.ini", re.IGNORECASE)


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
    files = storage.match(pattern) or _folder_files(pattern) or storage.match(storage.join(pattern, "*"))
    is_matched, own = bool(files), tuple(storage.join(folder, "") for folder in excluded)
    files = [file for file in files if not file.path.startswith(own)]
    if is_matched and not files:
        raise UserError(f"{pattern} lies in a dataset's own folder or the cache; change output.path, name or cache")
    if not files:
        raise UserError(f"no file matches {pattern}; check input.paths and input.splits")
    return files


def _folder_files(folder: str) -> list[storage.FileInfo]:
    """The files below a folder, but for hidden ones, markers such as _SUCCESS, and a read-me or licence."""
    depth = len(storage.join(folder, ""))
    return [
        file
        for file in storage.list_files(folder)
        if not any(_NOT_DATA.fullmatch(part) for part in file.path[depth:].split("/"))
    ]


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
