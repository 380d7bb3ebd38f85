"""Reading files into batches of records: finding them, cutting them into chunks, and parsing each chunk."""

from .files import find_files
from .format import Sample
from .formats import FORMATS
from .formats.json import NO_FIELD
from .input_file import InputFile
from .kept import KeptCensus, common_types, settle_kept
from .labels import LabelCensus, Labels, decide_labels, label_warnings, take_census
from .names import loose
from .pieces import Chunk, Scan
from .records import read_chunk, read_start
from .scanning import bundle_files, hash_file, plan_chunks, sample_file, scan_file
from .settings import InputSettings

__all__ = [
    "FORMATS",
    "NO_FIELD",
    "Chunk",
    "InputFile",
    "InputSettings",
    "KeptCensus",
    "LabelCensus",
    "Labels",
    "Sample",
    "Scan",
    "bundle_files",
    "common_types",
    "decide_labels",
    "find_files",
    "hash_file",
    "label_warnings",
    "loose",
    "plan_chunks",
    "read_chunk",
    "read_start",
    "sample_file",
    "scan_file",
    "settle_kept",
    "take_census",
]
