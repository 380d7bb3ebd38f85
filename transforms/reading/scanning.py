"""Scanning each file once, to hash it and cut it into pieces, and grouping the pieces into chunks."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from .archives import explaining_damage
from .corpus import CorpusSettings
from .files import read_members, refuse_ignored_settings
from .format import Sample
from .formats import FORMATS
from .input_file import InputFile, is_archive
from .names import missing_column
from .pieces import Chunk, Piece, Scan, Scanner
from .stream import HashingReader

_MANY_FILES = 100
_FILES_PER_CHUNK = 200


def scan_file(file: InputFile, settings: CorpusSettings, spool: str | None, chunk_bytes: int) -> Scan:
    """Hash a file and cut it into pieces. Those that are no plain byte range of it are copied to `spool`."""
    return scan_with(Scanner(Scan(file), spool, chunk_bytes), settings)


def scan_with(scanner: Scanner, settings: CorpusSettings) -> Scan:
    """Scan a file with the caller's own `Scanner`."""
    file = scanner.scan.file
    with file.open() as stream:
        raw = HashingReader(stream)
        if is_archive(file.path):
            _scan_members(raw, scanner, settings)
        else:
            FORMATS[file.format].scan(raw, scanner, settings)
        scanner.scan.sha256 = raw.finish()
    scanner.flush()
    scanner.scan.pieces.sort(key=lambda piece: piece.source.path)  # an archive's files come in any order
    if not scanner.scan.pieces and file.group[:1] in ((), (file.path,)):
        scanner.warn("holds no records")
    return scanner.scan


def _scan_members(raw: HashingReader, scanner: Scanner, settings: CorpusSettings) -> None:
    scan = scanner.scan
    one_of_each: dict[str, InputFile] = {}
    unlabelled: tuple[str, tuple[str, ...]] | None = None
    has_labelled = False
    with explaining_damage(scan.file):
        for scanner.member in read_members(scan.file, raw, settings):
            member, before, scan.columns_without_label = scanner.file, scanner.pieces_added, ()
            one_of_each.setdefault(member.format, member)
            with member.open() as stream:
                FORMATS[member.format].scan(HashingReader(stream), scanner, settings)
            if scanner.pieces_added == before:
                scanner.warn("holds no records")
            elif scan.columns_without_label:
                unlabelled = member.path, scan.columns_without_label
            else:
                has_labelled = True
    scanner.member, scan.columns_without_label = None, unlabelled[1] if unlabelled else ()
    if unlabelled and has_labelled:
        raise missing_column(unlabelled[0], settings.label_columns[0], unlabelled[1])
    if one_of_each:
        refuse_ignored_settings(settings, list(one_of_each.values()))


def hash_file(file: InputFile) -> Scan:
    """A scan with the file's hash, and no pieces."""
    with file.open() as stream:
        return Scan(file, HashingReader(stream).finish())


def list_contents(file: InputFile) -> list[InputFile]:
    """The file, or the files in it if it is an archive. Those cannot be opened."""
    if not is_archive(file.path):
        return [file]
    with file.open() as stream, explaining_damage(file):
        return list(read_members(file, HashingReader(stream), CorpusSettings()))


def sample_file(file: InputFile, encoding: str) -> Sample:
    """Read the first records of a file, or of an archive's first, for `malmoi init`, which has no settings yet."""
    with file.open() as stream, explaining_damage(file):
        raw = HashingReader(stream)
        for member in read_members(file, raw, CorpusSettings()) if is_archive(file.path) else ():
            return sample_file(member, encoding)
        return FORMATS[file.format].sample(raw, file, encoding)


def bundle_files(files: list[InputFile], chunk_bytes: int) -> list[list[InputFile]]:
    """Group the files for scanning: a large file alone, and small ones together."""
    bundles: list[list[InputFile]] = []
    size = chunk_bytes
    for file in files:
        if size + file.size >= chunk_bytes or len(bundles[-1]) == _FILES_PER_CHUNK:
            bundles.append([])
            size = 0
        bundles[-1].append(file)
        size += file.size
    return bundles


def plan_chunks(scans: Iterable[Scan], settings: CorpusSettings, chunk_bytes: int) -> list[Chunk]:
    """Make a chunk of each piece, in the corpus's order; but where a split has many files, small ones share a chunk."""
    ordered = sorted(scans, key=lambda scan: (scan.file.path, scan.file.split))
    _check_label_columns(ordered, settings)
    files = Counter[str]()
    for scan in ordered:
        files[scan.file.split] += len({piece.source.path for piece in scan.pieces}) or 1
    chunks: list[Chunk] = []
    for split, group in groupby(ordered, lambda scan: scan.file.split):
        pieces = [piece for scan in group for piece in scan.pieces]
        for packed in (
            _share_chunks(pieces, chunk_bytes) if files[split] > _MANY_FILES else ((piece,) for piece in pieces)
        ):
            chunks.append(Chunk(len(chunks), split, packed))
    return chunks


def _share_chunks(pieces: list[Piece], chunk_bytes: int) -> Iterator[tuple[Piece, ...]]:
    """Group small pieces into chunks.

    A group ends when it is full, or after a piece chosen by its hash. So adding a file changes only the groups near it,
    and the others stay in the token cache.
    """
    pack: list[Piece] = []
    size = 0
    for piece in pieces:
        is_full = size + piece.size > chunk_bytes or len(pack) == 5 * _FILES_PER_CHUNK
        if pack and (is_full or (len(pack) > 16 and zlib.crc32(pack[-1].sha256.encode()) % _FILES_PER_CHUNK == 0)):
            yield tuple(pack)
            pack, size = [], 0
        pack.append(piece)
        size += piece.size
    if pack:
        yield tuple(pack)


def _check_label_columns(scans: list[Scan], settings: CorpusSettings) -> None:
    """Refuse a table that lacks the label column.

    A whole split may lack it, as test sets often do, provided that another split has it.
    """
    if not settings.label_columns:
        return
    labelled = {scan.file.split for scan in scans if scan.pieces and not scan.columns_without_label}
    for scan in scans:
        if scan.columns_without_label and (not labelled or scan.file.split in labelled):
            raise missing_column(scan.file.path, settings.label_columns[0], scan.columns_without_label)
