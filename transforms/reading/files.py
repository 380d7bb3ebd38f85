"""Finding the input's files, each with its split and format."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import takewhile

from .. import storage
from ..batches.columns import LABEL, TEXT
from ..errors import UserError
from .archives import Member, list_members, seekable
from .columns import wanted_columns
from .corpus import CorpusSettings
from .formats import DEFAULT_FORMAT, FORMATS
from .input_file import InputFile, extension_of, is_archive
from .listing import Skip, list_folder, list_matches
from .stream import HashingReader
from .weights import check_weights

_ARCHIVE = "archive"
_UNREADABLE = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".cell"), "save it as .xlsx or CSV"),
    **dict.fromkeys((".7z", ".rar", ".egg", ".alz", ".zip", ".tar"), "unpack it"),
    **dict.fromkeys((".pdf", ".docx", ".hwp", ".hwpx"), "save it as text"),
    **dict.fromkeys((".jpg", ".jpeg", ".png", ".wav", ".mp3", ".mp4", ".pcm"), "leave it out"),
}
# Hidden files, markers such as _SUCCESS, and a corpus's read-me and licence are not data.
_NOT_DATA = re.compile(
    r"[._].*|~\$.*|(?:README|LICEN[CS]E)(?:\.md|\.txt)?|thumbs\.db|desktop\.ini|lost\+found", re.IGNORECASE
)


def find_files(settings: CorpusSettings, excluded: tuple[str, ...] = ()) -> list[InputFile]:
    """The files of all splits, sorted by path. Those below the `excluded` folders are passed over."""
    if not settings.files:
        raise UserError("there is no input; set input.paths or input.splits")
    found: dict[tuple[storage.FileInfo, str], set[str]] = defaultdict(set)
    for split, patterns in settings.files.items():
        for pattern in patterns:
            matched, members = _expand_to_archives(storage.absolute(pattern), excluded)
            for file in matched:
                found[file, split].add(members)
    shared = _shared_folder_length(min(found)[0].path, max(found)[0].path)
    files = []
    for (file, split), globs in sorted(found.items()):
        name = os.fsencode(file.path[shared:]).decode(errors="replace")
        kind = _ARCHIVE if is_archive(file.path) else _format_of(file.path, settings)
        files.append(
            InputFile(
                file.path, name, file.size, file.modified, split, kind, () if "" in globs else tuple(sorted(globs))
            )
        )
    check_weights(settings, files)
    if not any(file.format == _ARCHIVE for file in files):
        refuse_ignored_settings(settings, files)
    return FORMATS[settings.format].group_files(files) if settings.format else files


def read_members(archive: InputFile, raw: HashingReader, settings: CorpusSettings) -> Iterator[InputFile]:
    """The files to read in an archive, in its own order. Each can be opened until the next is asked for."""
    globs, is_empty = [storage.glob_to_regex(each) for glob in archive.members for each in _readings(glob)], True
    for name, size, opener in list_members(archive, raw):
        is_data = not any(part != ".." and _NOT_DATA.fullmatch(part) for part in name.split("/"))
        is_below = is_data and any(name.startswith(storage.join(glob, "")) for glob in archive.members)
        if not (
            is_below or name in archive.members or any(glob.fullmatch(name) for glob in globs) if globs else is_data
        ):
            continue
        path, is_empty = f"{archive.path}/{name}", False
        kind = _format_of(path, settings)
        seeks = FORMATS[kind].seeks or FORMATS[_format_of(path)].seeks
        with seekable(opener) if seeks else nullcontext(opener) as chosen:
            yield Member(path, f"{archive.name}/{name}", size, archive.modified, archive.split, kind, opener=chosen)
    if is_empty and archive.members:
        raise UserError(f"no file matches {archive.members[0]} in {archive.path}; check input.paths and input.splits")


def _format_of(path: str, settings: CorpusSettings | None = None) -> str:
    """The format that the settings name, or else the extension."""
    extension = extension_of(path)
    known = next((name for name, each in FORMATS.items() if extension in each.extensions), None)
    if not known and extension in _UNREADABLE:
        raise UserError(
            f"{path}: malmoi does not read such {extension} files; {_UNREADABLE[extension]}. To read only some files, "
            "name them as in corpus/**/*.json or corpus.zip/**/*.json"
        )
    return (settings and settings.format) or known or DEFAULT_FORMAT


def _expand_to_archives(pattern: str, excluded: tuple[str, ...]) -> tuple[list[storage.FileInfo], str]:
    """The files that a pattern names. If it leads into archives: those, and the rest of the pattern."""
    parts = pattern.split("/")
    for end in range(1, len(parts)):
        if is_archive(parts[end - 1]):
            with suppress(UserError):  # a folder may be named like an archive
                files = _expand("/".join(parts[:end]), excluded)
                if all(is_archive(file.path) for file in files):
                    return files, unicodedata.normalize("NFC", "/".join(parts[end:]))
    return _expand(pattern, excluded), ""


def _readings(pattern: str) -> list[str]:
    """A glob with its brackets taken as they stand, as in `[라벨]날씨/*.txt`, and then as sets of characters."""
    return list(dict.fromkeys([pattern.replace("[", "[[]"), pattern]))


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
    if files := next(filter(None, map(storage.match, _readings(pattern))), []):
        return files
    depth, below = len(storage.join(pattern, "")), storage.list_files(pattern)
    files = [file for file in below if not any(map(_NOT_DATA.fullmatch, file.path[depth:].split("/")))]
    return files or storage.match(storage.join(pattern, "*"))


def _real_path(path: str) -> str:
    """A local folder's path with all links resolved; any other path as it is."""
    return os.path.realpath(path) if os.path.isdir(path) else path


def refuse_ignored_settings(settings: CorpusSettings, files: list[InputFile]) -> None:
    """Refuse a key that no format of these files has, and a column that their formats cannot have."""
    formats = [FORMATS[name] for name in {file.format for file in files}]
    keys = dict.fromkeys(key for each in FORMATS.values() for key in each.keys)
    unused = [key for key in settings.changed(keys) if not any(key in each.keys for each in formats)]
    wanted = wanted_columns(settings)
    if not any(each.has_columns for each in formats):
        unused = [key for key in unused if key != "join" or isinstance(settings.text, str)]
        named = settings.changed(["messages", "label", "token_labels", "spans"])
        unused += named * (LABEL in wanted or "messages" in named) + ["text"] * (
            wanted.get(TEXT.text, "text") != "text"
        )
    if unused:
        raise UserError(
            f"input.{unused[0]} does not apply to {files[0].path}, which is read as {files[0].format}; "
            "set input.format if that is wrong, or remove the setting"
        )
    others = [
        name
        for ours, name in wanted.items()
        if ours not in (TEXT.text, LABEL, *settings.task.optional_cells(vars(settings)))
    ]
    for file in files:
        if others and not FORMATS[file.format].has_columns:
            keys_named = settings.changed(["text_pair", "target", "keep", "split_by", "text"])
            raise UserError(
                f"input.{keys_named[0]} needs columns, but {file.path} is read as {file.format}; set input.format"
            )
        if TEXT.text not in wanted and FORMATS[file.format].has_columns:
            raise UserError(f"input.text names no column of {file.path}; give one beside $file or $folder")
