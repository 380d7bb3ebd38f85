"""Scanning a part of the input, and reading a chunk into one batch of records."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .. import storage
from ..core import Batch, Stats, add_rejects, with_columns
from ..core.arrays import Array, to_numpy, to_row_splits
from ..core.columns import FILE, KEPT, LABEL, LINE, RAW, SPELLING, SPLIT, SPLIT_KEY, TEXT, TRAIN
from ..errors import MalmoiError
from .columns import join_texts, label_cells, named_columns, place_columns, text_parts
from .files.file_ranges import Chunk, FileRange, Scan, Scanner
from .files.input_file import InputFile
from .kept import KeptStats, common_types, convert
from .labels.cells import check_labels, read_several_labels
from .parsed import TOTALS_AND_UNITS, Parsed
from .source import Source
from .splits import assign_splits
from .weights import add_copies

_SAMPLE_RANGE_BYTES = 1 << 17


class _Loaded(NamedTuple):
    """A range with its bytes. `file` is its index among the chunk's ranges."""

    file: int
    file_range: FileRange
    data: bytes


def read_chunk(chunk: Chunk, source: Source) -> Batch:
    """Parse a chunk. The batch has the texts, any label and kept columns, and `_split`, `_file` and `_line`."""

    def group(each: _Loaded) -> object:
        is_linewise = source.formats[each.file_range.parser].is_linewise(each.data)
        return (each.file_range.parser, each.file_range.layout) if is_linewise else each.file

    loaded = [
        _Loaded(file, file_range, source.formats[file_range.parser].prepare(data))
        for file, (file_range, data) in enumerate(
            zip(chunk.file_ranges, _read_unchanged(chunk.file_ranges), strict=True)
        )
    ]
    parts = [_parse_together(list(run), source) for _, run in groupby(loaded, group)]
    columns = _join([parsed for parsed, _ in parts], source)
    join_texts(columns, source)
    stats = Stats()
    for key, name in source.task.optional_keys.items():
        if name in columns:
            stats.add(chunk.split, f"with {key}", len(columns[name]) - columns[name].null_count)
    source.task.prepare(columns, needs_split_key=chunk.split == TRAIN and bool(source.shares) and not source.split_by)
    columns[SPLIT] = assign_splits(chunk.split, columns, source)
    columns.pop(SPLIT_KEY, None)

    locations = tuple(file_range.location for file_range in chunk.file_ranges)
    batch = Batch(
        pa.record_batch(columns), tuple(source.task.text_fields), chunk.order, locations=locations, stats=stats
    )
    batch = add_rejects(batch, pa.concat_batches([rejects for _, rejects in parts]))
    batch = _count_records(batch, chunk.split, sum(parsed.totals_and_units for parsed, _ in parts))
    return add_copies(batch, source) if source.weights else batch


def _count_records(batch: Batch, split: str, totals: int) -> Batch:
    """Count what was read, in all and from each location. `totals` is the number of rows of totals and units."""

    def by_location(files: pa.Array) -> Array:
        return np.bincount(to_numpy(files), minlength=len(batch.locations))

    kept = by_location(batch[FILE])
    labelled = by_location(batch[FILE].filter(batch[LABEL].is_valid())) if LABEL in batch else kept
    stats = Stats(
        location_records=(kept + by_location(batch.rejects["file"])).tolist(),
        unlabelled_locations=np.flatnonzero((kept > 0) & (labelled == 0)).tolist(),
    )
    stats.add(split, "records_read", len(batch.rejects) + totals)
    stats.add(split, "records_rejected", len(batch.rejects))
    if totals:
        stats.add(split, "records_filtered", totals)
        stats.add_to_histogram(split, "filtered", [(TOTALS_AND_UNITS, totals)])
    return batch.count("records_read").add_stats(stats)


def scan_part(part: InputFile, source: Source, spool: str | None, chunk_bytes: int) -> Scan:
    """Hash a part of the input and cut it into ranges. Those that are no byte range of a file are copied to `spool`."""
    return source.scan(Scanner(Scan(part), spool, chunk_bytes))


def read_start(file: InputFile, source: Source, wants_more: Callable[[Batch], bool]) -> None:
    """Read a file in small batches, and no further than `wants_more` asks, which is given each."""

    class EnoughError(Exception):
        pass

    @dataclass
    class Sampler(Scanner):
        def add(self, data: bytes, parser: str, first_line: int, offset: int | None = None, layout: str = "") -> None:
            super().add(data, parser, first_line, offset, layout)
            self.flush()
            if not wants_more(read_chunk(Chunk(0, file.split, (self.scan.file_ranges[-1],)), source)):
                raise EnoughError

    with tempfile.TemporaryDirectory() as spool, suppress(EnoughError):
        source.scan(Sampler(Scan(file), spool, _SAMPLE_RANGE_BYTES))


def _parse_together(run: list[_Loaded], source: Source) -> tuple[Parsed, pa.RecordBatch]:
    """Parse neighbouring ranges as one, and give each record and reject back its own file and line."""
    first_file, file_range, _ = run[0]
    texts = [data if data.endswith(b"\n") else data + b"\n" for _, _, data in run[:-1]]
    starts = to_row_splits(np.array([text.count(b"\n") for text in texts], np.int64))
    parsed = source.formats[file_range.parser].parse(b"".join([*texts, run[-1].data]), file_range)

    def locate(lines: Array) -> tuple[Array, Array]:
        files = np.searchsorted(starts, lines, "right") - 1
        return (first_file + files).astype(np.int32), lines - starts[files]

    if place_columns(source, file_range.location.path):
        places = pa.RecordBatch.from_pylist([place_columns(source, each.file_range.location.path) for each in run])
        places = places.take(locate(to_numpy(parsed.columns[LINE]))[0] - first_file)
        parsed.columns |= dict(zip(places.schema.names, places.columns, strict=True))
    parsed.columns.setdefault(RAW, parsed.columns[TEXT.text])
    parsed.reject_rows(source.task.read_batch(parsed.columns))
    if source.task.has_several_labels:
        parsed.reject_rows(read_several_labels(parsed.columns, source))
    elif not source.task.labels_words:
        check_labels(parsed, source.task)
    parsed.columns[FILE], parsed.columns[LINE] = map(pa.array, locate(to_numpy(parsed.columns[LINE])))
    rejects = parsed.rejects()
    return parsed, with_columns(rejects, dict(zip(("file", "line"), locate(to_numpy(rejects["line"])), strict=True)))


def _read_unchanged(file_ranges: tuple[FileRange, ...]) -> Iterator[bytes]:
    """Each range's bytes. Neighbours in one file are fetched together."""
    for path, group in groupby(file_ranges, lambda file_range: file_range.path):
        together = list(group)
        start, stop = min(each.start for each in together), max(each.start + each.size for each in together)
        try:
            stretch = storage.read(path, start, stop - start)
        except FileNotFoundError:
            stretch = b""
        for file_range in together:
            data = stretch[file_range.start - start : file_range.start - start + file_range.size]
            if hashlib.sha256(data).hexdigest() != file_range.sha256:
                raise MalmoiError(f"{file_range.location.path} changed during the run; run again once it is complete")
            yield data


def _join(parts: list[Parsed], source: Source) -> dict[str, pa.Array]:
    """Join the parts' columns, each in one type. A column that a part lacks is null there."""
    types = {name: pa.null() if name.startswith(KEPT) else pa.string() for name in named_columns(source)}
    if source.task.has_several_labels or source.task.labels_words:
        types = {name: kind for name, kind in types.items() if name not in label_cells(source)}
        types[LABEL] = pa.list_(pa.string())
    types |= common_types((KeptStats.of(part.columns) for part in parts), is_final=False) if source.keep else {}
    types |= {FILE: pa.int32(), LINE: pa.int64(), **source.task.record_columns}
    optional = {part.is_split: pa.bool_() for part in text_parts(source)}
    optional |= {SPELLING + KEPT + name: pa.string() for name in source.keep}
    types |= {name: kind for name, kind in optional.items() if any(name in part.columns for part in parts)}

    def column(part: Parsed, name: str, kind: pa.DataType) -> pa.Array:
        if name not in part.columns:
            return pa.nulls(len(part.columns[LINE]), kind)
        return convert(part.columns[name], part.columns.get(SPELLING + name), kind)

    arrays = {name: [column(part, name, kind) for part in parts] for name, kind in types.items()}
    return {name: pa.concat_arrays(each) if len(each) > 1 else each[0] for name, each in arrays.items()}
