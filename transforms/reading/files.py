"""Patterns -> the input files, each with its split, format and compression."""

import os
import posixpath
import re
from dataclasses import dataclass
from itertools import takewhile
from typing import IO

from .. import storage
from ..errors import UserError
from .settings import Format, InputSettings

_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_UNREADABLE = {".xlsx", ".xls", ".ods", ".zip", ".tar", ".tgz", ".xz", ".7z", ".rar", ".pdf", ".docx", ".hwp"}
_NOT_DATA = re.compile(r"[._].*|~\$.*|(?:README|LICEN[CS]E)(?:\.md|\.txt)?|thumbs\.db|desktop\.ini", re.IGNORECASE)
_TABLES = {"csv", "tsv"}
_STRUCTURED = {*_TABLES, "jsonl", "json", "parquet", "squad"}
_FORMATS_THAT_USE = {
    "delimiter": _TABLES,
    "quoting": _TABLES,
    "columns": _TABLES,
    "records": {"json", "squad"},
    "document_separator": {"text"},
    "encoding": {"text", *_STRUCTURED} - {"parquet"},
    "text": _STRUCTURED,
    "label": _STRUCTURED,
}


@dataclass(frozen=True)
class InputFile:
    """`name` is the path below the folder that all input shares, so it is the same wherever the corpus lies."""

    path: str
    name: str
    size: int
    modified: float
    split: str
    format: Format

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(posixpath.splitext(self.path.lower())[1])

    @property
    def is_parquet(self) -> bool:
        return (format_by_extension(self.path) if self.format == "squad" else self.format) == "parquet"

    def open(self) -> IO[bytes]:
        try:
            return storage.open_read(self.path)
        except (FileNotFoundError, PermissionError) as error:
            raise UserError(f"{self.path} cannot be read: {error.strerror}") from None


def format_by_extension(path: str) -> Format:
    stem, extension = posixpath.splitext(path.lower())
    if extension in _COMPRESSIONS:
        extension = posixpath.splitext(stem)[1]
    if extension in _UNREADABLE:
        raise UserError(f"{path}: malmoi does not read {extension} files; unpack it, or save it as text, CSV or JSON")
    return _FORMATS.get(extension, "text")


def find_files(settings: InputSettings, excluded: tuple[str, ...] = ()) -> list[InputFile]:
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
        extension_format = format_by_extension(file.path)
        name = os.fsencode(file.path[shared:]).decode(errors="replace")
        files.append(InputFile(file.path, name, file.size, file.modified, split, settings.format or extension_format))
    _refuse_ignored_settings(settings, files)
    return files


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
    """Hidden files, markers such as _SUCCESS, and a corpus's read-me and licence are not data."""
    depth = len(storage.join(folder, ""))
    return [
        file
        for file in storage.list_files(folder)
        if not any(_NOT_DATA.fullmatch(part) for part in file.path[depth:].split("/"))
    ]


def _refuse_ignored_settings(settings: InputSettings, files: list[InputFile]) -> None:
    formats = {file.format for file in files}
    for key in settings.changed(_FORMATS_THAT_USE):
        if not formats & _FORMATS_THAT_USE[key]:
            raise UserError(
                f"input.{key} does not apply to {files[0].path}, which is read as {files[0].format}; "
                "set input.format if that is wrong, or remove the setting"
            )
    for key in settings.changed(["text_pair", "keep", "split_by"]):
        for file in files:
            if file.format == "text":
                raise UserError(f"input.{key} needs columns, but {file.path} is read as text; set input.format")
