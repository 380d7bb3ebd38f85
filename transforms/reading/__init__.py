"""Reading files into batches of records: finding them, cutting them into chunks, and parsing each chunk."""

from .columns import place_columns
from .contents import Content, judge, wordiness
from .corpus import CorpusSettings
from .files import find_files
from .format import Sample
from .formats import DEFAULT_FORMAT, FORMATS
from .formats.class_labels import HUGGING_FACE
from .formats.json import NO_FIELD
from .input_file import InputFile, extension_of, split_suffix
from .joining import hold_sentences
from .kept import KeptCensus, common_types, settle_kept
from .labels import LabelCensus, Labels, decide_labels, take_census
from .names import LABEL_NAMES, SPLIT_WORDS, TEXT_NAMES, loose
from .parsed import TOTALS_AND_UNITS
from .pieces import Chunk, Scan
from .records import read_chunk, read_start
from .scanning import bundle_files, hash_file, list_contents, plan_chunks, sample_file, scan_file
from .settings import InputSettings
from .weights import WEIGHTS, weight_of, weighted_pattern, weights_inside

__all__ = [
    "DEFAULT_FORMAT",
    "FORMATS",
    "HUGGING_FACE",
    "LABEL_NAMES",
    "NO_FIELD",
    "SPLIT_WORDS",
    "TEXT_NAMES",
    "TOTALS_AND_UNITS",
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
    "hold_sentences",
    "judge",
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
    "weights_inside",
    "wordiness",
]
