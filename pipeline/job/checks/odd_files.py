"""Refusing a file whose records are all rejected, or all lack their label. A rate over its split would hide it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from malmoi.transforms.core import Batch, Stats
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.core.columns import FILE
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.sources.formats.json.lines import NO_FIELD
from malmoi.transforms.sources.records import field_count
from malmoi.transforms.sources.source import Source

from ...config.model import Config
from ..results import OddRange

_FEW_FILES = 0.01
"""Up to this fraction of a split's files may be odd, if each holds one record, and so counts as no more than that."""


def list_odd_ranges(batch: Batch) -> Iterator[OddRange]:
    stats, rejects = batch.stats, batch.rejects
    kept = set(np.unique(to_numpy(batch[FILE])).tolist()) if len(rejects) else set()
    for file, first, count in zip(*np.unique(to_numpy(rejects["file"]), True, return_counts=True), strict=True):
        if file not in kept and count >= stats.location_records[file]:
            yield OddRange(batch.order, batch.locations[file].place, int(count), rejects["reason"][first].as_py()[:300])
    for file in stats.unlabelled_locations:
        yield OddRange(batch.order, batch.locations[file].place, stats.location_records[file], None)


def refuse_missing_fields(chunks: list[Chunk], odd: list[OddRange]) -> None:
    """Blame the config rather than the data if no JSON record of a split has a field."""
    lacking = [file_range for file_range in odd if (file_range.reason or "").startswith(NO_FIELD)]
    file_ranges = Counter(chunk.split for chunk in chunks for _ in chunk.file_ranges)
    for split, count in Counter(chunks[each.chunk].split for each in lacking).items():
        if count == file_ranges[split]:
            first = next(each for each in lacking if chunks[each.chunk].split == split)
            raise UserError(
                f"no record of {split} has the named field; set input.text or the key that names it, or input.records "
                f"if the records are an array under a key\n  {first.place}: the first {first.reason}"
            )


def refuse_unknown_fields(source: Source, stats: Stats) -> None:
    """Any JSON record may lack a field that a condition or template reads. But if all do, its name is wrong."""
    for name in source.fields:
        if not any(counts[field_count(source, name)] for counts in stats.counts.values()):
            place = f"the source {source.title}" if source.title else "the input"
            raise UserError(f"no record of {place} has the field {name!r}; check its conditions, templates and splits")


def refuse_odd_files(config: Config, gate: str, limit: float | None, chunks: list[Chunk], odd: list[OddRange]) -> None:
    """`gate` is that on rejected records or on those without a label. A whole split may lack its labels."""
    file_ranges = Counter(
        (chunk.split, file_range.location.place) for chunk in chunks for file_range in chunk.file_ranges
    )
    files, by_file, is_rejected = (
        Counter(split for split, _ in file_ranges),
        defaultdict(list),
        gate == "max_rejected_rate",
    )
    for file_range in odd if limit not in (None, 1) else ():
        if bool(file_range.reason) == is_rejected:
            by_file[chunks[file_range.chunk].split, file_range.place].append(file_range)
    whole = {file: own for file, own in by_file.items() if len(own) == file_ranges[file]}
    counts = Counter(split for split, _ in whole)
    for (split, place), own in whole.items():
        records = sum(file_range.records for file_range in own)
        if counts[split] < files[split] and (records > 1 or counts[split] > _FEW_FILES * files[split]):
            lacks = f"lacks its label {', '.join(map(repr, config.chosen_task.label_columns))}"
            what = f"is rejected. The first: {own[0].reason}" if is_rejected else lacks
            raise UserError(
                f"{place}: every record {what}. Mend the file or leave it out, or set gates.{gate}: null to go on"
            )
