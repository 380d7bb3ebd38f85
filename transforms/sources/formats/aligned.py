"""`format: aligned`: files that differ only in their suffix, read line by line. The suffixes are the columns."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice, zip_longest

from ...core.columns import LABEL
from ...errors import UserError
from ..columns import optional_cells, wanted_columns
from ..files.file_ranges import Scanner
from ..files.input_file import InputFile, is_archive, split_suffix
from ..files.stream import HashingReader, TextStream
from ..format import SAMPLE_RECORDS, Encoding, Format, Sample
from ..names import find_columns
from .json.format import spool_lines


class Aligned(Format):
    encoding: Encoding = "utf-8"

    description = "one language of aligned lines"

    def group_files(self, files: list[InputFile]) -> list[InputFile]:
        groups = defaultdict(list)
        for file in files:
            if is_archive(file.path):
                raise UserError(f"{file.path}: aligned files cannot be read side by side in an archive; unpack it")
            groups[file.split, _stem(file.path)].append(file.path)
        grouped = [replace(file, group=tuple(groups[file.split, _stem(file.path)])) for file in files]
        for file in grouped:
            if len(set(map(_suffix, file.group))) < max(len(file.group), 2):
                raise UserError(
                    f"{file.path} needs a partner in its split that differs only in its suffix, as a.ko and a.en do, "
                    "and each suffix only once; check input.paths and input.splits"
                )
        return grouped

    def scan(self, raw: HashingReader, scanner: Scanner) -> None:
        file = scanner.file
        suffixes = list(map(_suffix, file.group))
        if file.path != file.group[0]:
            return
        for ours, theirs in wanted_columns(self.source).items():
            if ours == LABEL and not find_columns([*suffixes, *self.source.folder_columns], theirs):
                scanner.note_lack_of_label(suffixes)
            elif ours not in optional_cells(self.source) and not find_columns(suffixes, theirs):
                raise UserError(
                    f"{_stem(file.path)} has no file with the suffix {theirs!r}; set input.text, and any "
                    f"input.target or input.keep, to one of {', '.join(suffixes)}"
                )
        to_json = json.JSONEncoder(ensure_ascii=False).encode
        spool_lines(map(to_json, _records(file, raw, self.encoding)), scanner)

    def sample(self, raw: HashingReader, file: InputFile) -> Sample:
        return Sample.of_records(list(islice(_records(file, raw, self.encoding), SAMPLE_RECORDS)), format=self.name)


def _suffix(path: str) -> str:
    return split_suffix(path)[1]


def _stem(path: str) -> str:
    return split_suffix(path)[0]


def _records(file: InputFile, raw: HashingReader, encoding: str) -> Iterator[dict[str, str]]:
    """A record for each line. Blank lines at the very end are none, as editors add and drop those unseen."""
    suffixes, blank = list(map(_suffix, file.group)), 0
    with ExitStack() as stack:
        streams = []
        for each in (replace(file, path=path, size=1) for path in file.group):
            stored = raw if each.path == file.path else HashingReader(stack.enter_context(each.open()))
            streams.append(TextStream(each, stored, encoding))
        for number, lines in enumerate(zip_longest(*(stream.lines() for stream in streams)), 1):
            if not any(line and line.strip() for line in lines):
                blank += 1
                continue
            if None in lines:
                longer = next(path for path, line in zip(file.group, lines, strict=True) if line)
                raise UserError(
                    f"{longer}, line {number}: {file.group[lines.index(None)]} has ended before it. Aligned files must "
                    "have the same number of lines; find where they part, and mend it"
                )
            yield from [dict.fromkeys(suffixes, "")] * blank
            yield dict(zip(suffixes, lines, strict=True))
            blank = 0
