"""What the files' names and folders suggest: their splits, the dataset's name, and formats that span files."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import median
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.core.columns import TRAIN
from malmoi.transforms.sources.files.input_file import InputFile, split_suffix
from malmoi.transforms.sources.files.scanning import list_contents
from malmoi.transforms.sources.formats import PLAIN_TEXT
from malmoi.transforms.sources.names import SPLIT_WORDS
from malmoi.transforms.sources.settings import InputSettings

_LANGUAGE = re.compile(r"(?!(txt|md|log|rst|dat|tex|srt|xml|htm|out|bak|old|raw)$)([a-z]{2,3}([-_]\w+)?|source|target)")
_SMALL_FILE_BYTES, _MOST_CLASSES = 16 << 10, 200


def list_by_pattern(patterns: list[str]) -> dict[str, list[InputFile]]:
    """Each pattern's files, with those inside archives, each with its split and its name below the shared folder."""
    names = {file.path: file.name for file in InputSettings(paths=tuple(patterns)).to_source().list_parts()}
    listed = {
        pattern: [
            each
            for file in InputSettings(paths=(pattern,)).to_source().list_parts()
            for each in list_contents(replace(file, name=names[file.path]))
        ]
        for pattern in patterns
    }
    splits = {
        file.path: _split_by_name(file.name) if file.split == TRAIN else file.split
        for files in listed.values()
        for file in files
    }
    if TRAIN not in splits.values():  # the vocabulary is fitted on train
        return listed
    return {pattern: [replace(file, split=splits[file.path]) for file in files] for pattern, files in listed.items()}


def paths_by_split(listed: dict[str, list[InputFile]]) -> dict[str, list[str]]:
    """A pattern or folder whose files share a split stands for them, so that later runs find new files in it."""
    by_split: dict[str, list[str]] = defaultdict(list)
    for pattern, files in listed.items():
        if len({file.split for file in files}) == 1:
            by_split[files[0].split].append(pattern)
            continue
        splits_below = defaultdict(set)
        for file in files:
            for path in _path_and_folders(file):
                splits_below[path].add(file.split)
        takes_all = not any(character in pattern for character in "*?") or os.path.isdir(pattern)
        below = re.fullmatch(r"[^*?]*(/\*\*/[^/]+)", pattern)  # such a glob holds for each folder below its own
        for file in files:
            paths = _path_and_folders(file) if takes_all or below else [file.path]
            path = next(each for each in paths if len(splits_below[each]) == 1)
            path += below[1] if below and path != file.path else ""
            by_split[file.split].append(
                path if storage.is_remote(path) else storage.with_slashes(os.path.relpath(path))
            )
    return {split: list(dict.fromkeys(by_split[split])) for split in SPLIT_WORDS if by_split[split]}


def paths_of(files: list[InputFile], listed: dict[str, list[InputFile]]) -> list[str]:
    """The widest patterns and folders that name only these files."""
    own = {file.path for file in files}
    others = {
        path for each in listed.values() for file in each if file.path not in own for path in _path_and_folders(file)
    }
    paths = []
    for pattern, matched in listed.items():
        if all(file.path in own for file in matched):
            paths.append(pattern)
            continue
        for file in (each for each in matched if each.path in own):
            candidates = _path_and_folders(file) if os.path.isdir(pattern) else [file.path]
            path = next(each for each in candidates if each not in others)
            paths.append(path if storage.is_remote(path) else storage.with_slashes(os.path.relpath(path)))
    return list(dict.fromkeys(paths))


def settings_across_files(files: list[InputFile]) -> dict[str, Any]:
    """The keys for plain text files that are aligned, or that are each a record in the folder of its class."""
    if len(files) < 2 or any(file.format != PLAIN_TEXT for file in files):
        return {}
    stems = Counter(split_suffix(file.path)[0] for file in files)
    if min(stems.values()) > 1 and all(_LANGUAGE.fullmatch(split_suffix(file.path)[1]) for file in files):
        return {"format": "aligned"}
    if lie_in_class_folders(files) and median(file.size for file in files) < _SMALL_FILE_BYTES:
        return {"format": "document", "label": "$folder"}
    return {}


def lie_in_class_folders(files: list[InputFile]) -> bool:
    """Whether the names of the files' folders could be classes."""
    folders = {posixpath.basename(posixpath.dirname(file.path)) for file in files}
    return 2 <= len(folders) <= _MOST_CLASSES and not any(_split_words(name) for name in folders)


def dataset_name(files: list[InputFile]) -> str:
    """Name the dataset after its only file, or after its files' folder, without words such as `train`."""
    folder, tops = files[0].path[: -len(files[0].name)].rstrip("/"), {file.name.partition("/")[0] for file in files}
    stem = posixpath.basename(folder) if len(tops) > 1 else files[0].name.partition(".")[0]
    words = "|".join(SPLIT_WORDS.values())
    return "-".join(re.findall(r"[^\W_]+", re.sub(f"(?i)(?<![a-z])({words})(?![a-z])", "", stem))) or "dataset"


def _split_by_name(name: str) -> str:
    """Guess a file's split from the words in its path, such as `dev` or `test`. The default is train."""
    return next((found[0] for part in reversed(name.split("/")) if (found := _split_words(part))), TRAIN)


def _split_words(name: str) -> list[str]:
    return [split for split, words in SPLIT_WORDS.items() if re.search(f"(?i)(?<![a-z])({words})(?![a-z])", name)]


def _path_and_folders(file: InputFile) -> list[str]:
    """The folders that hold a file, from the one below that which all input shares, and then the file itself."""
    parts = file.path.split("/")
    return ["/".join(parts[:end]) for end in range(len(parts) - file.name.count("/"), len(parts) + 1)]
