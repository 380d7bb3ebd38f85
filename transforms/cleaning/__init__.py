"""Cleaning: the steps that rewrite text or leave records and tokens out, and finding duplicates."""

from .alignment import original_offsets
from .clean import clean_text, clean_to_serve, filter_tokenized, token_filters, unwanted_tokens
from .duplicates import DEDUPLICATE, drop_duplicates, list_fingerprints, match_fingerprints
from .settings import CleanSettings
from .steps import CLEANING_STEPS

__all__ = [
    "CLEANING_STEPS",
    "DEDUPLICATE",
    "CleanSettings",
    "clean_text",
    "clean_to_serve",
    "drop_duplicates",
    "filter_tokenized",
    "list_fingerprints",
    "match_fingerprints",
    "original_offsets",
    "token_filters",
    "unwanted_tokens",
]
