"""What Beam transforms are made of: steps, barriers, grouping and staging. Importing it imports Beam."""

from . import beam_internals
from .context import WorkerContext, library_versions, worker_context
from .grouping import Grouping, GroupRows
from .keying import KeyBatches, Keyed, UpdateBatches
from .staging import Slice, Staged, by_split, read_slices, slice_files, stage
from .steps import Barrier, Gather, Restart, Start, Step, WorkItems

__all__ = [
    "Barrier",
    "Gather",
    "GroupRows",
    "Grouping",
    "KeyBatches",
    "Keyed",
    "Restart",
    "Slice",
    "Staged",
    "Start",
    "Step",
    "UpdateBatches",
    "WorkItems",
    "WorkerContext",
    "beam_internals",
    "by_split",
    "library_versions",
    "read_slices",
    "slice_files",
    "stage",
    "worker_context",
]
