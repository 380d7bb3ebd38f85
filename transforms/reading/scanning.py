"""The one serial pass over each file, and the chunks that its pieces make."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from . import json_array, parquet, table, text
from .files import InputFile
from .header import missing_column
from .pieces import Chunk, Piece, Scan, Scanner
from .settings import InputSettings
from .stream import HashingReader, TextStream

_TEXT_SCANS = {
    "text": text.scan,
    "csv": table.scan,
    "tsv": table.scan,
    "jsonl": json_array.scan,
    "json": json_array.scan,
    "squad": json_array.scan,
}
_MANY_FILES = 100
_FILES_A_CHUNK = 200


def scan_file(file: InputFile, settings: InputSettings, spool: str | None, chunk_bytes: int) -> Scan:
    return scan_with(Scanner(Scan(file), settings, spool, chunk_bytes))


def scan_with(scanner: Scanner) -> Scan:
    file, settings = scanner.scan.file, scanner.settings
    with file.open() as stream:
        raw = HashingReader(stream)
        if file.is_parquet:
            scanner.scan.sha256 = raw.finish()
            parquet.scan(stream, scanner)
        else:
            _TEXT_SCANS[file.format](TextStream(file, raw, settings.encoding), scanner)
            scanner.scan.sha256 = raw.finish()
    if not scanner.scan.pieces:
        scanner.warn("holds no records")
    return scanner.scan


def bundle_files(files: list[InputFile], chunk_bytes: int) -> list[list[InputFile]]:
    """Scan tasks: a large file alone, small ones together."""
    bundles: list[list[InputFile]] = []
    size = chunk_bytes
    for file in files:
        if size + file.size >= chunk_bytes or len(bundles[-1]) == _FILES_A_CHUNK:
            bundles.append([])
            size = 0
        bundles[-1].append(file)
        size += file.size
    return bundles


def plan_chunks(scans: Iterable[Scan], settings: InputSettings, chunk_bytes: int) -> list[Chunk]:
    """A chunk a piece, in the corpus's order; but where a split has many files, small ones share a chunk."""
    ordered = sorted(scans, key=lambda scan: (scan.file.path, scan.file.split))
    _check_label_columns(ordered, settings)
    files = Counter(scan.file.split for scan in ordered)
    chunks: list[Chunk] = []
    for split, group in groupby(ordered, lambda scan: scan.file.split):
        pieces = [piece for scan in group for piece in scan.pieces]
        for packed in _pack(pieces, chunk_bytes) if files[split] > _MANY_FILES else ((piece,) for piece in pieces):
            chunks.append(Chunk(len(chunks), split, packed))
    return chunks


def _pack(pieces: list[Piece], chunk_bytes: int) -> Iterator[tuple[Piece, ...]]:
    """Packs end after files picked by their content, so a new file leaves the packs after it as they were cached."""
    pack: list[Piece] = []
    size = 0
    for piece in pieces:
        is_full = size + piece.size > chunk_bytes or len(pack) == 5 * _FILES_A_CHUNK
        if pack and (is_full or (len(pack) > 16 and zlib.crc32(pack[-1].sha256.encode()) % _FILES_A_CHUNK == 0)):
            yield tuple(pack)
            pack, size = [], 0
        pack.append(piece)
        size += piece.size
    if pack:
        yield tuple(pack)


def _check_label_columns(scans: list[Scan], settings: InputSettings) -> None:
    """A whole split may go without labels; one table of a labelled split may not, nor may all."""
    if not settings.label:
        return
    labelled = {scan.file.split for scan in scans if scan.pieces and not scan.columns_without_label}
    for scan in scans:
        if scan.columns_without_label and (not labelled or scan.file.split in labelled):
            raise missing_column(scan.file.path, settings.label, scan.columns_without_label)
