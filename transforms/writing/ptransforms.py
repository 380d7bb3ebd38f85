"""Shuffling and writing as Beam transforms."""

import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import pyarrow as pa

from .. import storage
from ..batches import Ledger, with_provenance
from ..batches.columns import FILE, KEPT, OFFSET_MAPPING, SOURCE_FILE, SOURCE_LINE, SPECIAL_TOKENS_MASK, TEXT, TOKENS
from ..errors import UserError
from ..plumbing import Barrier, Gather, Grouping, GroupRows, KeyBatches, Keyed, Staged, Step, UpdateBatches, stage
from ..sequences.ptransforms import Pad, padding_of, stage_streams
from ..vocabulary.ptransforms import as_argument
from .settings import OutputSettings
from .shards import Shard as Shard
from .shards import ShardPlan, plan_shards, write_shard
from .shuffling import count_records, draw_places, number_records, sort_by_place

_UNPACKED = 0


@dataclass(eq=False)
class Shuffle(beam.PTransform):
    """Shuffles each split's rows, into an order that the seed and the rows alone decide.

    Batches -> batches of the same rows, which `WriteShards` writes in the new order. Each of `grouping`'s partitions
    must fit in a worker's memory. The rejects do not go along.
    """

    seed: int
    grouping: Grouping = field(default_factory=Grouping)

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        keyed = rows | KeyBatches()
        before = keyed | Step(_count_records, output=Any) | Gather() | Step(_count_earlier_records, output=Keyed)
        return (keyed, before) | UpdateBatches(_number_records) | ShuffleNumbered(self.seed, self.grouping)


@dataclass(eq=False)
class ShuffleNumbered(beam.PTransform):
    """As `Shuffle`, for rows whose `_record` is their record's index in its whole split."""

    seed: int
    grouping: Grouping

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        return rows | Step(draw_places, self.seed, self.grouping.partitions) | GroupRows(self.grouping, sort_by_place)


@dataclass(eq=False)
class WriteShards(beam.PTransform):
    """Writes rows as shards of equal size below `settings.path`, in order or shuffled by `settings.shuffle_seed`.

    Batches with `input_ids` -> a `Shard` for each shard. Rows wait in files until all are counted. Given `pad`, they
    wait unpadded and are padded as they are written, which is quicker than padding first. A `staging` folder is the
    caller's to remove. `splits` get shards even if they are empty.
    """

    settings: OutputSettings = field(default_factory=OutputSettings)
    pad: Pad | None = None
    staging: str | None = None
    splits: tuple[str, ...] = ()

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        settings = self.settings.updated(one_hot=True) if self.pad and self.pad.one_hot else self.settings
        folder = storage.absolute(settings.path)
        staging = self.staging or storage.join(folder, f".staging-{uuid.uuid4().hex}")
        padding = (self.pad.settings, as_argument(self.pad.vocabulary)) if self.pad else ()
        if settings.provenance or settings.tokens or settings.offsets or settings.special_tokens_mask:
            batches |= Step(_add_asked_columns, settings)
        if settings.shuffle_seed is not None:
            batches |= Shuffle(settings.shuffle_seed)
        shards = (
            batches
            | Step(stage, staging, output=Any)
            | Barrier(_plan_shards, settings, self.splits, _UNPACKED, *padding)
            | Step(_write_shard, folder, settings, *padding, output=Any)
        )
        return shards if self.staging else shards | Gather() | Step(_remove_staging, staging, output=Any)


@dataclass(eq=False)
class PackAndWrite(beam.PTransform):
    """Gives the shards of `Pack` and then `WriteShards`, unshuffled. The tokens wait in files once instead of twice."""

    settings: OutputSettings
    pad: Pad
    staging: str
    splits: tuple[str, ...]

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        padding, length = (self.pad.settings, as_argument(self.pad.vocabulary)), self.pad.settings.limit
        return (
            documents
            | Step(stage_streams, self.staging, output=Any)
            | Barrier(_plan_shards, self.settings, self.splits, length, *padding)
            | Step(_write_shard, storage.absolute(self.settings.path), self.settings, *padding, output=Any)
        )


def _count_records(keyed: Keyed) -> tuple[int, int, int, dict[str, int]]:
    key, rows = keyed
    ledger = Ledger.of(rows)
    return ledger.order, ledger.part, key, dict(count_records(rows))


def _count_earlier_records(counted: list[tuple[int, int, int, dict[str, int]]]) -> Iterator[Keyed]:
    before = Counter[str]()
    for _, _, key, counts in sorted(counted, key=lambda each: each[:3]):
        yield key, dict(before)
        before.update(counts)


def _number_records(copies: list[pa.RecordBatch], before: list[dict[str, int]]) -> Iterator[pa.RecordBatch]:
    for rows, counts in zip(copies, before, strict=True):
        yield number_records(rows, counts)


def _add_asked_columns(rows: pa.RecordBatch, settings: OutputSettings) -> pa.RecordBatch:
    """Add the provenance if it is asked for, and refuse to write without a column that only an earlier one can add."""
    ledger, names = Ledger.of(rows), {name.removeprefix(KEPT) for name in rows.schema.names}
    is_taken = not names.isdisjoint([SOURCE_FILE.name, SOURCE_LINE.name])
    if settings.provenance and FILE in names and ledger.sources and not is_taken:
        rows = with_provenance(rows)
    cures = {
        "provenance": (
            {SOURCE_FILE.name},
            "start from ReadCorpus, keep no column named source or line, and put no Pack or Shuffle between",
        ),
        "tokens": ({TOKENS.name}, "give Encode keep_tokens=True"),
        "offsets": ({OFFSET_MAPPING.name, TEXT.offsets}, "give CleanText and Tokenize offsets=True"),
        "special_tokens_mask": ({SPECIAL_TOKENS_MASK.name}, "give Arrange special_tokens_mask=True"),
    }
    for key, (columns, cure) in cures.items():
        if getattr(settings, key) and columns.isdisjoint(rows.schema.names):
            raise UserError(f"WriteShards cannot write {key}, as the rows lack it; {cure}")
    return rows


def _plan_shards(
    staged: list[Staged],
    settings: OutputSettings,
    splits: tuple[str, ...],
    packed_length: int,
    *pad_arguments: Any,
) -> list[ShardPlan]:
    padding = padding_of(*pad_arguments) if pad_arguments else None
    return list(plan_shards(staged, settings, splits, padding, packed_length))


def _write_shard(plan: ShardPlan, folder: str, settings: OutputSettings, *padding: Any) -> Shard:
    return write_shard(plan, folder, settings, padding_of(*padding) if padding else None)


def _remove_staging(shards: list[Shard], staging: str) -> Iterator[Shard]:
    storage.delete_folder(staging)
    yield from shards
