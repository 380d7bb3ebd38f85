"""Cleaning: the steps that rewrite text or leave records and tokens out, and finding duplicates."""

from . import matching
from .alignment import original_offsets
from .clean import clean_text, clean_to_serve, filter_tokenized, token_filters, unwanted_tokens
from .matching.fingerprints import add_fingerprints, list_fingerprints, match_fingerprints
from .normalizing import keeps_ids, normalize_text
from .personal_data import PLACEHOLDERS
from .settings import CleanSettings
from .steps import CLEANING_STEPS
from .steps.duplicates import DECONTAMINATE, DEDUPLICATE, DROP_LEAKS, NEAR_DUPLICATES
from .steps.quality import QUALITY

__all__ = [
    "CLEANING_STEPS",
    "DECONTAMINATE",
    "DEDUPLICATE",
    "DROP_LEAKS",
    "NEAR_DUPLICATES",
    "PLACEHOLDERS",
    "QUALITY",
    "CleanSettings",
    "add_fingerprints",
    "clean_text",
    "clean_to_serve",
    "filter_tokenized",
    "keeps_ids",
    "list_fingerprints",
    "match_fingerprints",
    "matching",
    "normalize_text",
    "original_offsets",
    "token_filters",
    "unwanted_tokens",
]
