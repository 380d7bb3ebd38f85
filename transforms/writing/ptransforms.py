"""Shuffling and writing as Beam transforms."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam

from .. import storage
from ..plumbing.grouping import Grouping, GroupRows
from ..plumbing.staging import Staged, stage
from ..plumbing.steps import Barrier, Gather, Step
from ..sequences.ptransforms import Pad, padding_of
from .settings import OutputSettings
from .shards import Shard, ShardPlan, plan_shards, write_shard
from .shuffling import draw_places, sort_by_place


@dataclass(eq=False)
class Shuffle(beam.PTransform):
    """The job's arranged rows -> the same rows in an order that the seed alone decides."""

    seed: int
    grouping: Grouping

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        return rows | Step(draw_places, self.seed, self.grouping.partitions) | GroupRows(self.grouping, sort_by_place)


@dataclass(eq=False)
class WriteShards(beam.PTransform):
    """Batches with `input_ids` -> shards of equal size below `settings.path`, in order; gives a `Shard` for each.

    Rows wait in files until all are counted. Given `pad`, they wait unpadded and are padded as they are written, which
    is quicker than padding first. A `staging` folder is the caller's to remove. `splits` get shards even if empty.
    """

    settings: OutputSettings = field(default_factory=OutputSettings)
    pad: Pad | None = None
    staging: str | None = None
    splits: tuple[str, ...] = ()

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        folder = storage.absolute(self.settings.path)
        staging = self.staging or storage.join(folder, f".staging-{uuid.uuid4().hex}")
        padding = self.pad.arguments if self.pad else ()
        shards = (
            batches
            | Step(stage, staging, output=Any)
            | Barrier(_plan_shards, self.settings, self.splits, *padding)
            | Step(_write_shard, folder, self.settings, *padding, output=Any)
        )
        return shards if self.staging else shards | Gather() | Step(_remove_staging, staging, output=Any)


def _plan_shards(
    staged: list[Staged], settings: OutputSettings, splits: tuple[str, ...], *padding: Any
) -> Iterator[ShardPlan]:
    return plan_shards(staged, settings, splits, padding_of(*padding) if padding else None)


def _write_shard(plan: ShardPlan, folder: str, settings: OutputSettings, *padding: Any) -> Shard:
    return write_shard(plan, folder, settings, padding_of(*padding) if padding else None)


def _remove_staging(shards: list[Shard], staging: str) -> Iterator[Shard]:
    storage.delete_folder(staging)
    yield from shards
