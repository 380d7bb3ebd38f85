"""Which split a file or a sheet belongs to."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from ... import storage
from ...core.columns import BENCHMARK, TRAIN
from ...errors import UserError
from ..files.input_file import InputFile, is_archive
from ..names import split_of_sheet
from ..source import Source


def apart_from_train(files: list[InputFile], source: Source) -> list[InputFile]:
    """These sorted files, with each sheet in the split that it is named for, and nothing of another split in train."""
    files = [each for _, same in groupby(files, lambda file: file.path) for each in _by_sheets(list(same), source)]
    others = defaultdict(list)
    for file in files:
        if file.split != TRAIN and not file.sheets:
            others[_identity(file)].append(file)
    kept = []
    for file in files:
        claims = others.get(_identity(file), []) if others and file.split == TRAIN else []
        if all(is_archive(claim.path) and claim.members for claim in claims):
            kept.append(replace(file, other_members=tuple(glob for claim in claims for glob in claim.members)))
    if TRAIN in source.files and not any(file.split == TRAIN for file in kept):
        raise UserError(
            "train has only files that belong to other splits, and those are never in train; check input.splits, "
            "where a number such as test: 0.1 cuts a split from train"
        )
    return sorted(kept, key=lambda file: (file.path, file.split))


def _identity(file: InputFile) -> str:
    return file.path if storage.is_remote(file.path) else os.path.realpath(file.path)


def _by_sheets(listed: list[InputFile], source: Source) -> Iterator[InputFile]:
    """Given a file once for each split that lists it, yield it once for each split that its sheets belong to.

    A sheet that is named for none stays in the file's own split, which is train if there are several.
    """
    file = min(listed, key=lambda each: each.split != TRAIN)
    titles = [] if is_archive(file.path) else source.formats[file.format].list_sheets(file)
    if len(titles) < 2 or file.split == BENCHMARK or not any(map(split_of_sheet, titles)):
        yield from listed
        return
    by_split = defaultdict(list)
    for title in titles:
        by_split[_configured(split_of_sheet(title), source) or file.split].append(title)
    for split, own in by_split.items():
        if split in source.cuts:
            raise UserError(
                f"{file.path} has the sheet {own[0]!r}, and input.splits cuts {split} from train too; remove that "
                "fraction, or set input.sheet to the one sheet to read"
            )
        if split != TRAIN or file.split == TRAIN:
            yield replace(file, split=split, sheets=tuple(own))


def _configured(split: str | None, source: Source) -> str | None:
    """The config's own name for a split, such as `dev` for validation."""
    return split and next((name for name in source.split_names if split_of_sheet(name) == split), split)
