"""Scanning each file once, to hash it and cut it into ranges, and grouping the ranges into chunks."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import cast

from ...core.columns import TRAIN
from ...tasks.task import Task
from ..columns import for_file, refuse_ignored_settings
from ..format import Sample
from ..formats.folders.format import SnapshotFormat
from ..names import missing_column, respelt_label
from ..source import Source
from ..weights import check_weights
from .archives import explaining_damage
from .file_ranges import Chunk, FileRange, Scan, Scanner
from .finding import find_files, read_members
from .input_file import InputFile, is_archive
from .stream import HashingReader

_MANY_FILES = 100
_FILES_PER_CHUNK = 200


class Files(Source):
    """The files of `input.paths` and `input.splits`, each read by its format."""

    reads_files = True

    def list_parts(self, excluded: tuple[str, ...] = ()) -> list[InputFile]:
        return find_files(self, excluded)

    def bundle(self, parts: list[InputFile], chunk_bytes: int) -> list[list[InputFile]]:
        """A large file is scanned alone, and small ones together."""
        bundles: list[list[InputFile]] = []
        size = chunk_bytes
        for file in parts:
            if size + file.size >= chunk_bytes or not file.is_file or len(bundles[-1]) == _FILES_PER_CHUNK:
                bundles.append([])
                size = 0
            bundles[-1].append(file)
            size += file.size if file.is_file else chunk_bytes
        return bundles

    def scan(self, scanner: Scanner) -> Scan:
        """Hash the scanner's file, and cut it into ranges."""
        file = scanner.scan.file
        if not file.is_file:
            cast(SnapshotFormat, self.formats[file.format]).scan_snapshot(scanner)
            return scanner.finish_copy()
        with file.open() as stream:
            raw = HashingReader(stream)
            if is_archive(file.path):
                _scan_members(raw, scanner, self)
            else:
                for_file(self, file.split, file.path).formats[file.format].scan(raw, scanner)
            scanner.scan.sha256 = raw.finish()
        scanner.flush()
        scanner.scan.file_ranges.sort(key=lambda each: each.location.path)  # an archive's files come in any order
        if not scanner.scan.file_ranges and file.group[:1] in ((), (file.path,)):
            scanner.warn("holds no records")
        return scanner.scan


def _scan_members(raw: HashingReader, scanner: Scanner, source: Source) -> None:
    with explaining_damage(scanner.scan.file):
        for member in read_members(scanner.scan.file, raw, source):
            scanner.member, before = member, scanner.ranges_added
            with member.open() as stream:
                for_file(source, member.split, member.path).formats[member.format].scan(HashingReader(stream), scanner)
            if scanner.ranges_added == before:
                scanner.warn("holds no records")
    scanner.member = None


def hash_file(file: InputFile) -> Scan:
    """A scan with the file's hash, and no ranges."""
    with file.open() as stream:
        return Scan(file, HashingReader(stream).finish())


def list_contents(file: InputFile) -> list[InputFile]:
    """The file, or the files in it if it is an archive. Those cannot be opened."""
    if not (file.is_file and is_archive(file.path)):
        return [file]
    with file.open() as stream, explaining_damage(file):
        return list(read_members(file, HashingReader(stream), Files(task=Task())))


def sample_file(file: InputFile, encoding: str) -> Sample:
    """Read the first records of a file, or of an archive's first, for `malmoi init`, which has no settings yet."""
    source = Files(task=Task(), format_keys={"encoding": encoding})
    if not file.is_file:
        return cast(SnapshotFormat, source.formats[file.format]).sample_snapshot(file)
    with file.open() as stream, explaining_damage(file):
        raw = HashingReader(stream)
        for member in read_members(file, raw, source) if is_archive(file.path) else ():
            return sample_file(member, encoding)
        return source.formats[file.format].sample(raw, file)


def check_scans(scans: Iterable[Scan], source: Source) -> None:
    """Refuse settings that fit none of a source's files."""
    for member, own in _by_source(scans, source):
        _check_settings(own, member)
        _check_label_columns(own, member)


def plan_chunks(
    scans: Iterable[Scan], source: Source, chunk_bytes: int, group_of: Callable[[Scan], object] = lambda scan: None
) -> list[Chunk]:
    """Make a chunk of each range, in the corpus's order; but where a split has many files, small ones share a chunk.

    Files of different groups share none.
    """
    chunks = list[Chunk]()
    for member, own in _by_source(scans, source):
        files = Counter[str]()
        for scan in own:
            files[scan.file.split] += len({file_range.location.path for file_range in scan.file_ranges}) or 1
        for (split, _), group in groupby(own, lambda scan: (scan.file.split, group_of(scan))):
            file_ranges = [file_range for scan in group for file_range in scan.file_ranges]
            packs = _share_chunks(file_ranges, chunk_bytes) if files[split] > _MANY_FILES else zip(file_ranges)
            for packed in packs:
                chunks.append(Chunk(len(chunks), split, packed, member.title))
    return chunks


def _by_source(scans: Iterable[Scan], source: Source) -> Iterator[tuple[Source, list[Scan]]]:
    by_title = defaultdict(list)
    for scan in sorted(scans, key=lambda scan: (scan.file.path, scan.file.split)):
        by_title[scan.file.source].append(scan)
    return ((member, by_title[title]) for title, member in source.members.items())


def _share_chunks(file_ranges: list[FileRange], chunk_bytes: int) -> Iterator[tuple[FileRange, ...]]:
    """Group small ranges into chunks.

    A group ends when it is full, or after a range chosen by its hash. So adding a file changes only the groups near it,
    and the others stay in the token cache.
    """
    pack: list[FileRange] = []
    size = 0
    for file_range in file_ranges:
        is_full = size + file_range.size > chunk_bytes or len(pack) == 5 * _FILES_PER_CHUNK
        if pack and (is_full or (len(pack) > 16 and zlib.crc32(pack[-1].sha256.encode()) % _FILES_PER_CHUNK == 0)):
            yield tuple(pack)
            pack, size = [], 0
        pack.append(file_range)
        size += file_range.size
    if pack:
        yield tuple(pack)


def _check_settings(scans: list[Scan], source: Source) -> None:
    """Refuse what fits none of the files, now that the scans have shown their formats and the archives' contents."""
    examples = {file_range.parser: file_range.location.path for scan in scans[::-1] for file_range in scan.file_ranges}
    if examples and not source.format:
        refuse_ignored_settings(source, examples)
    paths = {file_range.location.path for scan in scans if scan.file.split == TRAIN for file_range in scan.file_ranges}
    check_weights(source, paths.union(scan.file.path for scan in scans if not is_archive(scan.file.path)))


def _check_label_columns(scans: list[Scan], source: Source) -> None:
    """Refuse a table that has the label under another name, or any table if none has the label.

    Otherwise a file may lack it, as test sets often do. The job judges that once it has read all records.
    """
    places = {file_range.location.place for scan in scans for file_range in scan.file_ranges}
    lacking = {place: names for scan in scans for place, names in scan.columns_without_label.items() if place in places}
    for place, columns in lacking.items():
        if len(lacking) == len(places) or respelt_label(columns, source.task.label_columns[0]):
            raise missing_column(place, source.task.label_columns[0], columns)
