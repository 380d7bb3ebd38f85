"""Finding the input's files, each with its split and format."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, lru_cache
from itertools import takewhile
from typing import cast

from ... import storage
from ...core.columns import BENCHMARK, TRAIN
from ...errors import NoInputError, UserError
from ..columns import refuse_ignored_settings
from ..fields.applying import is_ruled_out
from ..formats import FORMATS, ICEBERG, PLAIN_TEXT
from ..formats.folders.datasets import select_saved
from ..formats.folders.format import SnapshotFormat
from ..formats.folders.iceberg import METADATA
from ..source import Source
from ..weights import check_weights
from .archives import Member, list_members, seekable
from .input_file import InputFile, extension_of, is_archive
from .listing import Skip, list_folder, list_matches, stored_folders
from .splits import apart_from_train
from .stream import HashingReader
from .table_folders import HUDI, find_tables, refuse_table_log, table_refusal

_ARCHIVE = "archive"
_UNREADABLE = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".cell"), "save it as .xlsx or CSV"),
    **dict.fromkeys((".7z", ".rar", ".egg", ".alz", ".zip", ".tar"), "unpack it"),
    **dict.fromkeys((".pdf", ".docx", ".hwp", ".hwpx"), "save it as text"),
    **dict.fromkeys((".jpg", ".jpeg", ".png", ".wav", ".mp3", ".mp4", ".pcm"), "leave it out"),
}
# Hidden files, markers such as _SUCCESS, and a corpus's read-me and licence are not data.
_NOT_DATA = re.compile(
    r"[._].*|~\$.*|(?:README|LICEN[CS]E|CC-BY[-A-Z]*[\d.]*\d)(?:\.md|\.txt)?|thumbs\.db|desktop\.ini|lost\+found",
    re.IGNORECASE,
)


def find_files(source: Source, excluded: tuple[str, ...] = ()) -> list[InputFile]:
    """The files of all splits, sorted by path. Those below the `excluded` folders are passed over."""
    if not source.files:
        raise UserError("there is no input; set input.paths or input.splits")
    found: dict[tuple[storage.FileInfo, str], set[str]] = defaultdict(set)
    tables: dict[str, str] = {}
    for split, patterns in source.files.items():
        for pattern in map(storage.absolute, patterns):
            matched, members = _expand_to_archives(pattern, excluded)
            matched, own_tables = _with_tables(matched, pattern)
            tables |= own_tables
            saved = select_saved([file.path for file in matched])
            for file in (each for each in matched if each.path in saved):
                found[file, _split_of(file.path, saved[file.path], split, source)].add(members)
    shared = _shared_folder_length(min(found)[0].path, max(found)[0].path)
    files = []
    for (file, split), globs in sorted(found.items()):
        name = os.fsencode(file.path[shared:]).decode(errors="replace")
        if kind := tables.get(file.path):
            snapshot = cast(SnapshotFormat, source.formats[kind]).current_snapshot(file.path)
            files.append(InputFile(file.path, name, 0, 0, split, kind, is_file=False, snapshot=snapshot))
        elif not is_ruled_out(file.path, source):
            kind = _ARCHIVE if is_archive(file.path) else _format_of(file.path, source)
            inside = () if "" in globs else tuple(sorted(globs))
            found_as = InputFile(file.path, name, file.size, file.modified, split, kind, inside)
            files.append(replace(found_as, is_transcoded=True) if file.is_transcoded else found_as)
    if not files or (TRAIN in {split for _, split in found} and all(file.split != TRAIN for file in files)):
        raise NoInputError(f"input.where rules out every partition folder of the input: {source.where}")
    files = apart_from_train(files, source)
    check_weights(source, [file.path for file in files if file.split == TRAIN])
    examples = {source.format or file.format: file.path for file in files[::-1]}
    if source.format or examples.keys().isdisjoint([_ARCHIVE, PLAIN_TEXT]):  # else only the scan can tell
        refuse_ignored_settings(source, examples)
    return source.formats[source.format].group_files(files) if source.format else files


def _with_tables(files: list[storage.FileInfo], pattern: str) -> tuple[list[storage.FileInfo], dict[str, str]]:
    """A pattern's files, with each table's replaced by its folder; and the format of each of those."""
    tables = find_tables(file.path for file in files)
    for folder, kind in tables.items():
        is_whole = storage.composed(storage.join(folder, "")).startswith(storage.composed(storage.join(pattern, "")))
        if kind == HUDI or not is_whole:
            raise table_refusal(folder, kind, "name its folder in input.paths, and choose rows by input.where")
    if pattern.endswith(METADATA) and len(files) == 1:
        return files, {files[0].path: ICEBERG}
    inside = tuple(storage.join(folder, "") for folder in tables)
    others = [file for file in files if not file.path.startswith(inside)]
    return others + [storage.FileInfo(folder, 0, 0) for folder in tables], tables


def _split_of(path: str, saved_as: str | None, split: str, source: Source) -> str:
    """A file's split, given that of its pattern and any that a `DatasetDict` has it in."""
    if saved_as in (None, split) or split == BENCHMARK:
        return split
    if split != TRAIN or saved_as in source.cuts or not re.fullmatch(r"\w+", saved_as or ""):
        raise UserError(f"{path} is saved as the split {saved_as}; name each split's own folder in input.splits")
    return saved_as or split


def read_members(archive: InputFile, raw: HashingReader, source: Source) -> Iterator[InputFile]:
    """The files to read in an archive, in its own order. Each can be opened until the next is asked for."""
    unmatched = set(archive.members)
    for name, size, opener in list_members(archive, raw):
        refuse_table_log(archive.path, name)
        matching = {glob for glob in archive.members or [""] if _names_member(glob, name)}
        unmatched -= matching
        if not matching or any(_names_member(glob, name) for glob in archive.other_members):
            continue
        path = f"{archive.path}/{name}"
        kind = _format_of(path, source)
        seeks = FORMATS[kind].seeks or FORMATS[_format_of(path)].seeks
        with seekable(opener) if seeks else nullcontext(opener) as chosen:
            yield Member(path, f"{archive.name}/{name}", size, archive.modified, archive.split, kind, opener=chosen)
    if unmatched:
        raise UserError(f"no file matches {min(unmatched)} in {archive.path}; check input.paths and input.splits")


def _names_member(glob: str, name: str) -> bool:
    """Whether a file's name in an archive is this one, matches it, or lies in this folder. "" is the whole archive."""
    if name == glob or any(regex.fullmatch(name) for regex in _regexes(glob)):
        return True
    is_data = not any(part != ".." and _NOT_DATA.fullmatch(part) for part in name.split("/"))
    return is_data and (not glob or name.startswith(storage.join(glob, "")))


@lru_cache(maxsize=100)
def _regexes(glob: str) -> list[re.Pattern[str]]:
    return list(map(storage.glob_to_regex, _readings(glob)))


def _format_of(path: str, source: Source | None = None) -> str:
    """The format that the settings name, or else the extension."""
    extension = extension_of(path)
    known = _formats_by_extension().get(extension)
    if not known and extension in _UNREADABLE:
        raise UserError(
            f"{path}: malmoi does not read such {extension} files; {_UNREADABLE[extension]}. To read only some files, "
            "name them as in corpus/**/*.json or corpus.zip/**/*.json"
        )
    return (source and source.format) or known or PLAIN_TEXT


@cache
def _formats_by_extension() -> dict[str, str]:
    return {extension: name for name, each in FORMATS.items() for extension in each.extensions}


def _expand_to_archives(pattern: str, excluded: tuple[str, ...]) -> tuple[list[storage.FileInfo], str]:
    """The files that a pattern names. If it leads into archives: those, and the rest of the pattern."""
    parts = pattern.split("/")
    for end in range(1, len(parts)):
        if is_archive(parts[end - 1]):
            with suppress(UserError):  # a folder may be named like an archive
                files = _expand("/".join(parts[:end]), excluded)
                if all(is_archive(file.path) for file in files):
                    return files, storage.composed("/".join(parts[end:]))
    return _expand(pattern, excluded), ""


def _readings(pattern: str) -> list[str]:
    """A glob with its brackets taken as they stand, as in `[라벨]날씨/*.txt`, and then as sets of characters."""
    return list(dict.fromkeys([pattern.replace("[", "[[]"), pattern]))


def _shared_folder_length(first: str, last: str) -> int:
    """Partition folders right above the files stay in their names, even if all share them."""
    same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False)))
    return len(re.sub(r"(?<=/)([^/=]+=[^/]*/)+$", "", first[: first.rfind("/", 0, same) + 1]))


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
        raise NoInputError(f"no file matches {pattern}; check input.paths and input.splits")
    return files


def _list_local(pattern: str, is_own: Skip) -> list[storage.FileInfo]:
    def holds_no_input(path: str) -> bool:
        return bool(_NOT_DATA.fullmatch(os.path.basename(path))) or is_own(path)

    if folders := stored_folders(pattern):
        return [file for folder in folders for file in list_folder(folder, holds_no_input)]
    return list_matches(pattern, is_own) or list_matches(storage.join(pattern, "*"), is_own)


def _list_remote(pattern: str) -> list[storage.FileInfo]:
    if files := next(filter(None, map(storage.match, _readings(pattern))), []):
        return files
    depth = storage.join(pattern, "").count("/")
    below = storage.match(storage.join(storage.escape(pattern), "**"))
    files = [file for file in below if not any(map(_NOT_DATA.fullmatch, file.path.split("/")[depth:]))]
    return files or storage.match(storage.join(pattern, "*"))


def _real_path(path: str) -> str:
    """A local folder's path with all links resolved; any other path as it is."""
    return storage.with_slashes(os.path.realpath(path)) if os.path.isdir(path) else path
