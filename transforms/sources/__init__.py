"""Reading the input into batches of records: listing it, cutting it into chunks, and parsing each chunk."""

from .columns import place_columns
from .contents import Content, judge, wordiness
from .corpus import CorpusSettings
from .files.file_ranges import Chunk, Scan
from .files.finding import find_files
from .files.input_file import InputFile, extension_of, split_suffix
from .files.scanning import hash_file, list_contents, plan_chunks, sample_file
from .format import Sample
from .formats import DEFAULT_FORMAT, FORMATS
from .formats.class_labels import HUGGING_FACE
from .formats.json import NO_FIELD
from .joining import hold_sentences
from .kept import KeptStats, common_types, settle_kept
from .labels import Labels, LabelStats, count_labels, decide_labels
from .names import LABEL_NAMES, SPLIT_WORDS, TEXT_NAMES, loose
from .parsed import TOTALS_AND_UNITS
from .records import read_chunk, read_start, scan_part
from .registry import SOURCES
from .settings import InputSettings
from .weights import WEIGHTS, weight_of, weighted_pattern, weights_inside

__all__ = [
    "DEFAULT_FORMAT",
    "FORMATS",
    "HUGGING_FACE",
    "LABEL_NAMES",
    "NO_FIELD",
    "SOURCES",
    "SPLIT_WORDS",
    "TEXT_NAMES",
    "TOTALS_AND_UNITS",
    "WEIGHTS",
    "Chunk",
    "Content",
    "CorpusSettings",
    "InputFile",
    "InputSettings",
    "KeptStats",
    "LabelStats",
    "Labels",
    "Sample",
    "Scan",
    "common_types",
    "count_labels",
    "decide_labels",
    "extension_of",
    "find_files",
    "hash_file",
    "hold_sentences",
    "judge",
    "list_contents",
    "loose",
    "place_columns",
    "plan_chunks",
    "read_chunk",
    "read_start",
    "sample_file",
    "scan_part",
    "settle_kept",
    "split_suffix",
    "weight_of",
    "weighted_pattern",
    "weights_inside",
    "wordiness",
]
