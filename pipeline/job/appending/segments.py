"""Dividing the input into segments, and telling which of them the latest version has as they are."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, groupby

from malmoi.transforms.core.columns import BENCHMARK
from malmoi.transforms.sources.files.file_ranges import Scan
from malmoi.transforms.sources.files.input_file import InputFile

from ...versions.identity import describe_inputs, digest
from ...versions.manifest import Input, Segment, segment_of
from ..plan import Plan

_MANY_FILES = 100
_SEGMENT_BYTES, _SEGMENT_FILES = 64 << 20, 1000


class StaleSegmentsError(Exception):
    """These segments turned out to need their files read. The run starts again, with tokens from the cache."""

    def __init__(self, numbers: Iterable[int], must_rewrite: bool = False) -> None:
        self.stale = dict.fromkeys(numbers, must_rewrite)


@dataclass(frozen=True)
class Draft:
    """A segment of the version to be."""

    number: int
    scans: list[Scan]
    content: str
    former: Segment | None
    """The latest version's segment with these very files. Its shards stay, unless comparing changes a verdict."""
    is_read: bool
    """Whether its files are tokenized in this run, or at least loaded from the cache."""


def key_of(file: InputFile | Input) -> tuple[str, str, str]:
    return file.source, file.split, file.path


def usable_segments(plan: Plan, stale: Mapping[int, bool]) -> dict[int, Segment]:
    """The segments that the run may keep, by number: those of the base whose files are all there.

    `stale` tells of those that must be read whether they must be written again too.
    """
    if not plan.base or plan.force:
        return {}
    broken = set(map(segment_of, plan.base.absent_files(plan.versions.folder(plan.base.version))))
    return {each.number: each for each in plan.base.segments if not stale.get(each.number) and each.name not in broken}


def unread_scans(plan: Plan, usable: Collection[int], must_read: Collection[int]) -> dict[InputFile, Scan]:
    """The hashes of the files that need no reading, as all of their segment's have the size and time that they had.

    Near duplicates and decontamination compare the texts themselves, and so need every file.
    """
    if not plan.base or plan.config.comparison.by_keys:
        return {}
    files, by_segment = {key_of(file): file for file in plan.files if file.is_file}, defaultdict(list)
    for each in plan.base.inputs:
        file = files.get(key_of(each))
        is_same = file and (file.size, file.modified) == (each.bytes, each.modified)
        by_segment[each.segment].append(Scan(file, each.sha256) if file and is_same else None)
    unchanged = (own for number, own in by_segment.items() if number in usable and number not in must_read and all(own))
    return {scan.file: scan for own in unchanged for scan in own if scan}


def draft_segments(plan: Plan, usable: dict[int, Segment], unread: Collection[InputFile]) -> list[Draft]:
    """A file stays in the segment that it had, and a new one gets a new segment at the end."""
    earlier = plan.reproduces or plan.base
    numbers = {key_of(each): each.segment for each in earlier.inputs} if earlier else {}
    if plan.reproduces:  # whose files may lie elsewhere now
        numbers = {key_of(scan.file): number for scan, number in zip(plan.scans, numbers.values(), strict=True)}
    by_number, new = defaultdict[int, list[Scan]](list), list[Scan]()
    for scan in (each for each in plan.scans if each.file.split != BENCHMARK):
        (new if (number := numbers.get(key_of(scan.file))) is None else by_number[number]).append(scan)
    first_free = max((each.number for each in earlier.segments), default=-1) + 1 if earlier else 0
    by_number.update(zip(count(first_free), _group_new_files(new)))

    drafts = []
    for number, own in sorted(by_number.items()):
        content = digest([describe_inputs(plan.config, own), [scan.file.path for scan in own]])[:16]
        former = usable[number] if number in usable and usable[number].content == content else None
        is_read = not any(scan.file in unread for scan in own)
        drafts.append(Draft(number, own, content, former, is_read))
    if stale := [each.number for each in drafts if not (each.former or each.is_read)]:
        raise StaleSegmentsError(stale)
    return drafts


def _group_new_files(scans: list[Scan]) -> Iterator[list[Scan]]:
    """A segment for each file, or each set of aligned ones; but where there are many, small ones share a segment."""
    for _, of_split in groupby(sorted(scans, key=lambda scan: scan.file.split), lambda scan: key_of(scan.file)[:2]):
        units = defaultdict(list)
        for scan in of_split:
            units[scan.file.group or scan.file.path].append(scan)
        group, size = list[Scan](), 0
        for unit in units.values():
            group, size = group + unit, size + sum(scan.file.size for scan in unit)
            if len(units) <= _MANY_FILES or size >= _SEGMENT_BYTES or len(group) >= _SEGMENT_FILES:
                yield group
                group, size = [], 0
        if group:
            yield group
