"""Matching records across all batches: equal ones by fingerprints, similar ones by MinHash, and shared n-grams."""

from .fingerprints import (
    FINGERPRINTS,
    add_cleaned_fingerprints,
    add_fingerprints,
    list_fingerprints,
    match_fingerprints,
)
from .keys import Keys, judge_keys
from .minhash import HASHES, are_similar, band_keys, banding, sketches
from .ngrams import holds_short_text, ngram_keys, short_text_keys
from .preambles import find_preambles, sample_texts, without_preambles
from .texts import chat_turns, with_compared_texts
from .verdict import Verdict

__all__ = [
    "FINGERPRINTS",
    "HASHES",
    "Keys",
    "Verdict",
    "add_cleaned_fingerprints",
    "add_fingerprints",
    "are_similar",
    "band_keys",
    "banding",
    "chat_turns",
    "find_preambles",
    "holds_short_text",
    "judge_keys",
    "list_fingerprints",
    "match_fingerprints",
    "ngram_keys",
    "sample_texts",
    "short_text_keys",
    "sketches",
    "with_compared_texts",
    "without_preambles",
]
