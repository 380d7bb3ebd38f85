"""Scanning a part of the input, and reading a chunk into one batch of records."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import storage
from ..core import NONE_FILTERED, Batch, Stats, add_filtered, add_rejects, with_columns
from ..core.arrays import Array, to_numpy, to_row_splits
from ..core.columns import (
    BENCHMARK,
    DRAW,
    FIELD,
    FILE,
    KEPT,
    LABEL,
    LINE,
    RAW,
    SPELLING,
    SPLIT,
    SPLIT_KEY,
    STRATUM,
    TRAIN,
)
from ..errors import InputChangedError
from .columns import for_file, join_texts, label_cells, named_columns, place_columns, text_cells, text_parts
from .fields.applying import apply_fields
from .fields.values import JSON_MARK
from .files.file_ranges import Chunk, FileRange, Scan, Scanner
from .files.input_file import InputFile
from .kept import KeptStats, common_types, convert
from .labels.cells import check_labels, read_several_labels
from .parsed import Parsed
from .source import FOLD, Source
from .splits import Cutoffs, add_draws, assign_splits, by_class
from .weights import add_copies

MOST_FIRST_BATCHES = 100
_SAMPLE_RANGE_BYTES = 1 << 17


class _Loaded(NamedTuple):
    """A range with its bytes. `file` is its index among the chunk's ranges."""

    file: int
    file_range: FileRange
    data: bytes


class _Part(NamedTuple):
    """Ranges that were parsed together. Each reject has its own file and line again."""

    parsed: Parsed
    rejects: pa.RecordBatch
    locate: Callable[[Array], tuple[Array, Array]]
    """Gives the files and the lines in them, for lines of the ranges together."""


def read_chunk(chunk: Chunk, source: Source, cutoffs: Cutoffs | None = None, keeps_filtered: bool = False) -> Batch:
    """Parse a chunk. The batch has the texts, any label and kept columns, and `_split`, `_file` and `_line`.

    Without `cutoffs`, a stratified fraction is cut as any other. With `keeps_filtered` the batch collects the records
    that are left out of it, now and later.
    """
    own = source.members[chunk.source]
    columns, parts = _read_columns(chunk, own)
    stats = Stats()
    for key, name in own.task.optional_keys.items():
        cells = (part.parsed.columns[name] for part in parts if name in part.parsed.columns)
        stats.add(chunk.split, f"with {key}", sum(len(each) - each.null_count for each in cells))
    for name in own.fields:
        stats.add(chunk.split, field_count(own, name), sum(part.parsed.fields_found[name] for part in parts))
    columns[SPLIT] = assign_splits(chunk.split, columns, own, cutoffs or {})
    columns = {name: each for name, each in columns.items() if not name.startswith((FIELD, SPLIT_KEY, DRAW, STRATUM))}
    if chunk.split != BENCHMARK:
        _add_common_columns(columns, source)

    locations = tuple(file_range.location for file_range in chunk.file_ranges)
    batch = Batch(pa.record_batch(columns), tuple(own.task.text_fields), chunk.order, locations=locations, stats=stats)
    batch = add_rejects(batch, pa.concat_batches([part.rejects for part in parts]))
    batch, filtered = replace(batch, filtered=NONE_FILTERED if keeps_filtered else None), Counter[str]()
    for part, (step, found, is_left_out) in [(own, each) for own in parts for each in own.parsed.filtered]:
        filtered[step] += int(is_left_out.sum())
        if keeps_filtered:
            names = [field.text for field in batch.fields]
            texts = [found[name].filter(is_left_out) for name in (names if found.keys() >= set(names) else [RAW])]
            files, lines = part.locate(to_numpy(found[LINE])[is_left_out])
            batch = add_filtered(batch, files, lines, pa.repeat(chunk.split, len(lines)), step, texts)
    batch = _count_records(batch, chunk.split, filtered)
    return add_copies(batch, own) if source.is_weighted else batch


def read_draws(chunk: Chunk, source: Source) -> dict[str, Array]:
    """The draws of each class's records, in a chunk of train's files. Those that a condition takes have none."""
    columns, _ = _read_columns(chunk, source.members[chunk.source])
    records = pa.record_batch({name: columns[name] for name in (DRAW, STRATUM)})
    records = records.filter(columns[SPLIT].is_null()) if SPLIT in columns else records
    return {name: to_numpy(records[DRAW])[rows] for name, rows in by_class(records[STRATUM])}


def field_count(source: Source, field: str) -> str:
    """The name of the count of a source's records that have this field."""
    return f"field {source.title}/{field}"


def _read_columns(chunk: Chunk, source: Source) -> tuple[dict[str, pa.Array], list[_Part]]:
    """A chunk's records, and its parts as they were parsed."""

    def group(each: _Loaded) -> object:
        file_range = each.file_range
        is_linewise = source.formats[file_range.parser].is_linewise(each.data)
        in_folders = for_file(source, TRAIN, file_range.location.path).folder_columns
        return (file_range.parser, file_range.layout, in_folders) if is_linewise else each.file

    loaded = [
        _Loaded(file, file_range, source.formats[file_range.parser].prepare(data))
        for file, (file_range, data) in enumerate(
            zip(chunk.file_ranges, _read_unchanged(chunk.file_ranges), strict=True)
        )
    ]
    runs = [list(run) for _, run in groupby(loaded, group)]
    parts = [_parse_together(run, for_file(source, chunk.split, run[0].file_range.location.path)) for run in runs]
    columns = _join([part.parsed for part in parts], source)
    join_texts(columns, source)
    is_cut = chunk.split == TRAIN and bool(source.shares or source.folds)
    source.task.prepare(columns, needs_split_key=is_cut and not source.split_by)
    if is_cut:
        add_draws(columns, source)
    return columns, parts


def _add_common_columns(columns: dict[str, pa.Array], source: Source) -> None:
    """Give records the label and the kept columns of the whole dataset, in one order. What they lack is null."""
    count, task = len(columns[LINE]), source.task
    if task.label_columns and LABEL not in columns:
        columns[LABEL] = pa.nulls(count, pa.list_(pa.string()) if task.has_several_labels else pa.string())
    if source.folds:
        folds = columns.get(KEPT + FOLD, pa.nulls(count, pa.int64()))
        columns[KEPT + FOLD] = pc.if_else(pc.equal(columns[SPLIT], TRAIN), folds, None)
    for name in (*source.keep, *[FOLD] * bool(source.folds)) if len(source.members) > 1 else ():
        columns[KEPT + name] = columns.pop(KEPT + name, pa.nulls(count))


def _count_records(batch: Batch, split: str, filtered: Counter[str]) -> Batch:
    """Count what was read, in all and from each location. `filtered` counts what was left out on the way."""

    def by_location(files: pa.Array) -> Array:
        return np.bincount(to_numpy(files), minlength=len(batch.locations))

    kept = by_location(batch[FILE])
    labelled = by_location(batch[FILE].filter(batch[LABEL].is_valid())) if LABEL in batch else kept
    stats = Stats(
        location_records=(kept + by_location(batch.rejects["file"])).tolist(),
        unlabelled_locations=np.flatnonzero((kept > 0) & (labelled == 0)).tolist(),
    )
    stats.add(split, "records_read", len(batch.rejects) + filtered.total())
    stats.add(split, "records_rejected", len(batch.rejects))
    if filtered:
        stats.add(split, "records_filtered", filtered.total())
        stats.add_to_histogram(split, "filtered", filtered.items())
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
            if not wants_more(read_chunk(Chunk(0, file.split, (self.scan.file_ranges[-1],), file.source), source)):
                raise EnoughError

    with tempfile.TemporaryDirectory() as spool, suppress(EnoughError):
        source.scan(Sampler(Scan(file), spool, _SAMPLE_RANGE_BYTES))


def _parse_together(run: list[_Loaded], source: Source) -> _Part:
    """Parse neighbouring ranges as one, and give each record and reject back its own file and line."""
    first_file, file_range, _ = run[0]
    texts = [data if data.endswith(b"\n") else data + b"\n" for _, _, data in run[:-1]]
    starts = to_row_splits(np.array([text.count(b"\n") for text in texts], np.int64))
    parsed = source.formats[file_range.parser].parse(b"".join([*texts, run[-1].data]), file_range)

    def locate(lines: Array) -> tuple[Array, Array]:
        files = np.searchsorted(starts, lines, "right") - 1
        return (first_file + files).astype(np.int32), lines - starts[files]

    if place_columns(source, file_range.location.path):
        places = [place_columns(source, each.file_range.location.path) for each in run]
        _add_places(parsed.columns, places, locate(to_numpy(parsed.columns[LINE]))[0] - first_file)
    if RAW not in parsed.columns:
        parsed.columns[RAW] = pc.utf8_ltrim(parsed.columns[text_cells(source)[0]], JSON_MARK)
    apply_fields(parsed, source)
    parsed.reject_rows(source.task.read_batch(parsed.columns))
    if source.task.has_several_labels:
        parsed.reject_rows(read_several_labels(parsed.columns, source))
    elif not source.task.labels_words:
        check_labels(parsed, source.task)
    parsed.columns[FILE], parsed.columns[LINE] = map(pa.array, locate(to_numpy(parsed.columns[LINE])))
    rejects = parsed.rejects()
    rejects = with_columns(rejects, dict(zip(("file", "line"), locate(to_numpy(rejects["line"])), strict=True)))
    return _Part(parsed, rejects, locate)


def _add_places(columns: dict[str, pa.Array], places: list[dict[str, str | None]], files: Array) -> None:
    """Add what each record's path gives. A record's own value goes before that, but not in conditions and templates."""
    for name in places[0]:
        values, own = pa.array([each[name] for each in places], pa.string()).take(files), columns.get(name)
        if own is None or own.null_count == len(own) or name.startswith(FIELD):
            columns[name] = values
            columns.pop(SPELLING + name, None)
        elif own.type == values.type:
            columns[name] = pc.coalesce(own, values)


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
            if len(data) != file_range.size or google_crc32c.value(data) != file_range.crc32c:
                raise InputChangedError(
                    f"{file_range.location.path} changed during the run; run again once it is complete"
                )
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
    optional |= {SPLIT: pa.string()}
    optional |= {SPELLING + KEPT + name: pa.string() for name in source.keep}
    types |= {name: kind for name, kind in optional.items() if any(name in part.columns for part in parts)}

    def column(part: Parsed, name: str, kind: pa.DataType) -> pa.Array:
        if name not in part.columns:
            return pa.nulls(len(part.columns[LINE]), kind)
        return convert(part.columns[name], part.columns.get(SPELLING + name), kind)

    arrays = {name: [column(part, name, kind) for part in parts] for name, kind in types.items()}
    return {name: pa.concat_arrays(each) if len(each) > 1 else each[0] for name, each in arrays.items()}


def first_batches(source: Source, files: list[InputFile], records: int) -> list[Batch]:
    """Small batches from the top of these files: one, and more until they have so many records."""
    batches: list[Batch] = []

    def wants_more(*read: Batch) -> bool:
        batches.extend(read)
        return not batches or (sum(map(len, batches)) < records and len(batches) < MOST_FIRST_BATCHES)

    for file in files:
        if wants_more():
            read_start(file, source, wants_more)
    return batches
