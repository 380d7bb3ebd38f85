"""Cleaning: the steps that rewrite text or leave records and tokens out, and finding duplicates."""

from .alignment import original_offsets
from .clean import clean_text, clean_to_serve, filter_tokenized, token_filters, unwanted_tokens
from .duplicates import DEDUPLICATE, drop_duplicates, list_fingerprints, match_fingerprints
from .matching import Verdict, judge_keys, list_keys
from .normalizing import keeps_ids, normalize_text
from .personal_data import PLACEHOLDERS
from .settings import CleanSettings
from .steps import CLEANING_STEPS
from .steps.decontaminate import DECONTAMINATE
from .steps.near_duplicates import NEAR_DUPLICATES
from .steps.quality import QUALITY

__all__ = [
    "CLEANING_STEPS",
    "DECONTAMINATE",
    "DEDUPLICATE",
    "NEAR_DUPLICATES",
    "PLACEHOLDERS",
    "QUALITY",
    "CleanSettings",
    "Verdict",
    "clean_text",
    "clean_to_serve",
    "drop_duplicates",
    "filter_tokenized",
    "judge_keys",
    "keeps_ids",
    "list_fingerprints",
    "list_keys",
    "match_fingerprints",
    "normalize_text",
    "original_offsets",
    "token_filters",
    "unwanted_tokens",
]
