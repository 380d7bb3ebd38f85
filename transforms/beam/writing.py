"""Shuffling and writing as Beam transforms."""

import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam

from .. import storage
from ..core import Batch, with_provenance
from ..core.columns import (
    FILE,
    KEPT,
    OFFSET_MAPPING,
    SOURCE_FILE,
    SOURCE_LINE,
    SPECIAL_TOKENS_MASK,
    TEXT,
    TOKENS,
    Column,
)
from ..errors import UserError
from ..sinks.shards import Shard, ShardPlan, plan_shards, write_shard
from ..sinks.shuffling import count_records, draw_places, number_records, sort_by_place
from ..sinks.sink import OutputSettings
from ..sinks.spool import Spooled, spool_rows, spool_streams
from .graph import Route, columns_of, routes_to
from .grouping import Grouping, GroupRows
from .keying import KeyBatches, Keyed, UpdateBatches
from .record_batches import BatchTransform, as_batches
from .sequences import Pad, padding_of
from .steps import ArrowRows, Barrier, Gather, Step
from .vocabulary import Encode


@dataclass(eq=False)
class Shuffle(BatchTransform):
    """Shuffles each split's rows, into an order that the seed and the rows alone decide.

    Batches -> batches of the same rows, which `WriteShards` writes in the new order. Each of `grouping`'s partitions
    must fit in a worker's memory.
    """

    seed: int
    grouping: Grouping = field(default_factory=Grouping)
    is_numbered: bool = False
    """Whether each row's `_record` is its record's index in its whole split already, as it is in the job."""
    gives_order = True

    def expand_batches(self, rows: beam.PCollection) -> beam.PCollection:
        if not self.is_numbered:
            keyed = rows | KeyBatches()
            before = keyed | Step(_count_records, output=Any) | Gather() | Step(_count_earlier_records, output=Keyed)
            rows = (keyed, before) | UpdateBatches(_number_records)
        placed = rows | Step(draw_places, self.seed, self.grouping.partitions, output=ArrowRows)
        return placed | GroupRows(self.grouping, sort_by_place, Batch)


@dataclass(eq=False)
class WriteShards(beam.PTransform):
    """Writes rows as shards of equal size below `settings.path`, in order or shuffled by `settings.shuffle_seed`.

    Batches with `input_ids` -> a `Shard` for each shard. Rows wait in files until all are counted. Given `pad`, they
    wait unpadded and are padded as they are written, which is quicker than padding first. A `spool` folder is the
    caller's to remove. `splits` get shards even if they are empty.
    """

    settings: OutputSettings = field(default_factory=OutputSettings)
    pad: Pad | None = None
    spool: str | None = None
    splits: tuple[str, ...] = ()
    packed_length: int = 0
    """If set, it takes documents and does the work of `Pack` too, so that tokens wait in files once and not twice."""

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        settings = self.settings.updated(one_hot=True) if self.pad and self.pad.one_hot else self.settings
        spool = self.spool or storage.join(storage.absolute(settings.path), f".spool-{uuid.uuid4().hex}")
        batches = as_batches(rows)
        if settings.provenance or settings.tokens or settings.offsets or settings.special_tokens_mask:
            batches |= Step(_add_asked_columns, settings)
        if settings.shuffle_seed is not None:
            if self.packed_length:
                raise UserError("WriteShards cannot shuffle the rows that it packs itself; put Pack before it")
            batches |= Shuffle(settings.shuffle_seed)
        columns, pad = columns_of(rows), self.pad
        if self.packed_length:
            spooled = batches | Step(spool_streams, spool, columns, output=Any)
        else:
            spooled = batches | Step(spool_rows, spool, columns, output=Any)
        padding = pad.arguments(rows) if pad else ()
        sizing = _sized_pad(rows, pad).arguments(rows) if settings.one_hot else padding
        shards = (
            spooled
            | Barrier(_plan_shards, settings, self.splits, self.packed_length, bool(pad), *sizing)
            | Step(_write_shard, storage.absolute(settings.path), settings, columns, *padding, output=Any)
        )
        return shards if self.spool else shards | Gather() | Step(_remove_spool, spool, output=Any)


def _sized_pad(rows: beam.PCollection, own: Pad | None) -> Pad:
    """The padding with the vocabulary, which together tell how many ids there are."""
    earlier = Route(each for route in routes_to(rows) for each in route)
    pad, encode = own or earlier.last(Pad) or Pad(), earlier.last(Encode)
    return replace(pad, vocabulary=encode.vocabulary) if pad.vocabulary is None and encode else pad


def _count_records(keyed: Keyed) -> tuple[int, int, int, dict[str, int]]:
    key, batch = keyed
    return batch.order, batch.part, key, dict(count_records(batch))


def _count_earlier_records(counted: list[tuple[int, int, int, dict[str, int]]]) -> Iterator[Keyed]:
    before = Counter[str]()
    for _, _, key, counts in sorted(counted, key=lambda each: each[:3]):
        yield key, dict(before)
        before.update(counts)


def _number_records(copies: list[Batch], before: list[dict[str, int]]) -> Iterator[Batch]:
    for rows, counts in zip(copies, before, strict=True):
        yield number_records(rows, counts)


def _add_asked_columns(rows: Batch, settings: OutputSettings) -> Batch:
    """Add the provenance if it is asked for, and refuse to write without a column that only an earlier one can add."""
    names = {name.removeprefix(KEPT) for name in rows.names}
    is_taken = not names.isdisjoint([SOURCE_FILE.name, SOURCE_LINE.name])
    if settings.provenance and FILE in names and rows.locations and not is_taken:
        rows = with_provenance(rows)
    hints = {
        "provenance": (
            {SOURCE_FILE.name},
            "start from ReadCorpus, keep no column named source or line, and put no Pack or Shuffle between",
        ),
        "tokens": ({TOKENS.name}, "give Encode keep_tokens=True"),
        "offsets": ({OFFSET_MAPPING.name, TEXT.offsets}, "give CleanText and Tokenize offsets=True"),
        "special_tokens_mask": ({SPECIAL_TOKENS_MASK.name}, "give Arrange special_tokens_mask=True"),
    }
    for key, (columns, hint) in hints.items():
        if getattr(settings, key) and columns.isdisjoint(rows.names):
            raise UserError(f"WriteShards cannot write {key}, as the rows lack it; {hint}")
    return rows


def _plan_shards(
    spooled: list[Spooled],
    settings: OutputSettings,
    splits: tuple[str, ...],
    packed_length: int,
    pads: bool,
    *pad_arguments: Any,
) -> list[ShardPlan]:
    padding = padding_of(*pad_arguments) if pad_arguments else None
    size = padding.embedding_size if padding else 0
    return list(plan_shards(spooled, settings, splits, padding if pads else None, packed_length, size))


def _write_shard(
    plan: ShardPlan, folder: str, settings: OutputSettings, columns: tuple[Column, ...], *padding: Any
) -> Shard:
    return write_shard(plan, folder, settings, columns, padding_of(*padding) if padding else None)


def _remove_spool(shards: list[Shard], spool: str) -> Iterator[Shard]:
    storage.delete_folder(spool)
    yield from shards
