"""Stored versions: their manifests, and publishing, checking, tagging and pruning them."""

from .folder import VERSION_ID, Versions, locate, scratch_folder
from .inputs import list_input
from .manifest import FORMAT_VERSION, STATISTICS, VOCABULARY, Input, Manifest, Sample, SplitCounts, Statistics
from .pruning import find_prunable, prune
from .publishing import ParentMovedError, abandon, absent_files, clear_after_kill, publish_version, remove_leftovers
from .verifying import find_problems

__all__ = [
    "FORMAT_VERSION",
    "STATISTICS",
    "VERSION_ID",
    "VOCABULARY",
    "Input",
    "Manifest",
    "ParentMovedError",
    "Sample",
    "SplitCounts",
    "Statistics",
    "Versions",
    "abandon",
    "absent_files",
    "clear_after_kill",
    "find_problems",
    "find_prunable",
    "list_input",
    "locate",
    "prune",
    "publish_version",
    "remove_leftovers",
    "scratch_folder",
]
