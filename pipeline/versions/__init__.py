"""Stored versions: their manifests, and publishing, checking, comparing, tagging and pruning them."""

from .drift import Drift, nearest_rank
from .folder import VERSION_ID, Versions, locate, scratch_folder, split_name
from .gates import Failure, failed_gates
from .huggingface import card_header, is_list, loadable_splits
from .identity import content_id, deciding_libraries, describe_tokenizing, digest
from .inputs import list_input
from .manifest import (
    FORMAT_VERSION,
    IN_TRAIN,
    STATISTICS,
    VOCABULARY,
    DamagedError,
    Input,
    Manifest,
    RecordSample,
    Sample,
    SplitCounts,
    Statistics,
    vocabulary_size_key,
)
from .missing import USUAL_NUMBERS, first_free_number
from .pruning import find_prunable, prune
from .publishing import ParentMovedError, building, check_latest_is, clear_after_kill, publish_version, roll_back
from .samples import ShownRow, Word, short_sample, show_row, to_sample
from .verifying import find_problems

__all__ = [
    "FORMAT_VERSION",
    "IN_TRAIN",
    "STATISTICS",
    "USUAL_NUMBERS",
    "VERSION_ID",
    "VOCABULARY",
    "DamagedError",
    "Drift",
    "Failure",
    "Input",
    "Manifest",
    "ParentMovedError",
    "RecordSample",
    "Sample",
    "ShownRow",
    "SplitCounts",
    "Statistics",
    "Versions",
    "Word",
    "building",
    "card_header",
    "check_latest_is",
    "clear_after_kill",
    "content_id",
    "deciding_libraries",
    "describe_tokenizing",
    "digest",
    "failed_gates",
    "find_problems",
    "find_prunable",
    "first_free_number",
    "is_list",
    "list_input",
    "loadable_splits",
    "locate",
    "nearest_rank",
    "prune",
    "publish_version",
    "roll_back",
    "scratch_folder",
    "short_sample",
    "show_row",
    "split_name",
    "to_sample",
    "vocabulary_size_key",
]
