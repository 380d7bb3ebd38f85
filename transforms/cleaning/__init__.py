"""Cleaning: the steps that rewrite text or leave records and tokens out, and finding duplicates."""

from . import matching
from .alignment import original_offsets
from .clean import clean_text, clean_to_serve, filter_tokenized, token_filters, unwanted_tokens
from .normalizing import keeps_ids, normalize_text
from .personal_data import PLACEHOLDERS
from .settings import CleanSettings
from .steps import CLEANING_STEPS
from .steps.decontaminate import DECONTAMINATE
from .steps.deduplicate import DEDUPLICATE
from .steps.drop_leaks import DROP_LEAKS
from .steps.near_duplicates import NEAR_DUPLICATES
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
    "clean_text",
    "clean_to_serve",
    "filter_tokenized",
    "keeps_ids",
    "matching",
    "normalize_text",
    "original_offsets",
    "token_filters",
    "unwanted_tokens",
]
