"""Several sources in one dataset."""

from dataclasses import replace
from itertools import groupby
from typing import Annotated

from ..core.columns import BENCHMARK, TRAIN
from ..errors import UserError
from ..settings import IsDerived
from .files.file_ranges import Scan, Scanner
from .files.input_file import InputFile
from .source import Source


class Mix(Source):
    """Its `task`, `keep` and `splits` are what the records of all its sources have in common."""

    sources: Annotated[dict[str, Source], IsDerived()]

    @property
    def members(self) -> dict[str, Source]:
        return self.sources

    @property
    def libraries(self) -> tuple[str, ...]:
        return tuple(name for each in self.sources.values() for name in each.libraries)

    @property
    def files(self) -> dict[str, tuple[str, ...]]:
        files: dict[str, tuple[str, ...]] = {}
        for split, patterns in (item for each in self.sources.values() for item in each.files.items()):
            files[split] = files.get(split, ()) + patterns
        return {split: patterns for split, patterns in files.items() if split != BENCHMARK}

    @property
    def split_names(self) -> list[str]:
        names = {name for each in self.sources.values() for name in each.split_names} - {BENCHMARK}
        return sorted(names, key=lambda name: (name != TRAIN, name))

    def list_parts(self, excluded: tuple[str, ...] = ()) -> list[InputFile]:
        parts = []
        for title, source in self.sources.items():
            for part in source.list_parts(excluded):
                if title and part.split != source.split:
                    raise UserError(
                        f"{part.path} holds the split {part.split}, and the source {title} is all {source.split}; give "
                        "each of its sheets or folders a source of its own"
                    )
                parts.append(replace(part, source=title, name=f"{title}/{part.name}" if title else part.name))
        return parts

    def bundle(self, parts: list[InputFile], chunk_bytes: int) -> list[list[InputFile]]:
        by_source = groupby(parts, lambda part: part.source)
        return [each for title, own in by_source for each in self.sources[title].bundle(list(own), chunk_bytes)]

    def scan(self, scanner: Scanner) -> Scan:
        return self.sources[scanner.file.source].scan(scanner)
