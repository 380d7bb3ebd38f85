"""Scanning each file once, to hash it and cut it into pieces, and grouping the pieces into chunks."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from ...core.columns import TRAIN
from ..corpus import CorpusSettings
from ..format import Sample
from ..formats import FORMATS
from ..ignored_settings import refuse_ignored_settings
from ..names import missing_column, respelt_label
from ..weights import check_weights
from .archives import explaining_damage
from .finding import read_members
from .input_file import InputFile, is_archive
from .pieces import Chunk, Piece, Scan, Scanner
from .stream import HashingReader

_MANY_FILES = 100
_FILES_PER_CHUNK = 200


def scan_with(scanner: Scanner, settings: CorpusSettings) -> Scan:
    """Hash the scanner's file, and cut it into pieces."""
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
    with explaining_damage(scanner.scan.file):
        for member in read_members(scanner.scan.file, raw, settings):
            scanner.member, before = member, scanner.pieces_added
            with member.open() as stream:
                FORMATS[member.format].scan(HashingReader(stream), scanner, settings)
            if scanner.pieces_added == before:
                scanner.warn("holds no records")
    scanner.member = None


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
    _check_settings(ordered, settings)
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


def _check_settings(scans: list[Scan], settings: CorpusSettings) -> None:
    """Refuse what fits none of the files, now that the scans have shown their formats and the archives' contents."""
    examples = {piece.parser: piece.source.path for scan in scans[::-1] for piece in scan.pieces}
    if examples and not settings.format:
        refuse_ignored_settings(settings, examples)
    paths = {piece.source.path for scan in scans if scan.file.split == TRAIN for piece in scan.pieces}
    check_weights(settings, paths.union(scan.file.path for scan in scans if not is_archive(scan.file.path)))


def _check_label_columns(scans: list[Scan], settings: CorpusSettings) -> None:
    """Refuse a table that has the label under another name, or any table if none has the label.

    Otherwise a file may lack it, as test sets often do. The job judges that once it has read all records.
    """
    places = {piece.source.place for scan in scans for piece in scan.pieces}
    lacking = {place: names for scan in scans for place, names in scan.columns_without_label.items() if place in places}
    for place, columns in lacking.items():
        if len(lacking) == len(places) or respelt_label(columns, settings.label_columns[0]):
            raise missing_column(place, settings.label_columns[0], columns)
