"""Reading files into batches of records: finding them, cutting them into chunks, and parsing each chunk."""

from .columns import place_columns
from .contents import Content, judge, wordiness
from .corpus import CorpusSettings
from .files import find_files
from .format import Sample
from .formats import DEFAULT_FORMAT, FORMATS
from .formats.json import NO_FIELD
from .input_file import InputFile, extension_of, split_suffix
from .kept import KeptCensus, common_types, settle_kept
from .labels import LabelCensus, Labels, decide_labels, label_warnings, take_census
from .names import LABEL_NAMES, TEXT_NAMES, loose
from .pieces import Chunk, Scan
from .records import read_chunk, read_start
from .scanning import bundle_files, hash_file, list_contents, plan_chunks, sample_file, scan_file
from .settings import InputSettings
from .weights import WEIGHTS, weight_of, weighted_pattern

__all__ = [
    "DEFAULT_FORMAT",
    "FORMATS",
    "LABEL_NAMES",
    "NO_FIELD",
    "TEXT_NAMES",
    "WEIGHTS",
    "Chunk",
    "Content",
    "CorpusSettings",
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
    "extension_of",
    "find_files",
    "hash_file",
    "judge",
    "label_warnings",
    "list_contents",
    "loose",
    "place_columns",
    "plan_chunks",
    "read_chunk",
    "read_start",
    "sample_file",
    "scan_file",
    "settle_kept",
    "split_suffix",
    "take_census",
    "weight_of",
    "weighted_pattern",
    "wordiness",
]
