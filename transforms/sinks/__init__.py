"""Shuffling rows, and writing them as shards in each format."""

from .registry import SINKS
from .settings import OutputSettings
from .shards import Shard, ShardPlan, plan_shards, write_shard
from .shuffling import count_records, draw_places, number_records, sort_by_place
from .spool import Slice, Spooled, by_split, read_slices, slice_files, spool_rows, spool_streams

__all__ = [
    "SINKS",
    "OutputSettings",
    "Shard",
    "ShardPlan",
    "Slice",
    "Spooled",
    "by_split",
    "count_records",
    "draw_places",
    "number_records",
    "plan_shards",
    "read_slices",
    "slice_files",
    "sort_by_place",
    "spool_rows",
    "spool_streams",
    "write_shard",
]
