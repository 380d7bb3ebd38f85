"""Counting tokens, ranking them into a vocabulary, and looking up their ids."""

from .counting import count_batch, counted_columns, merge_counts
from .lookup import look_up
from .ranking import Shortlist, build_vocabulary, shortlist
from .rules import Trainer, VocabularyRules
from .settings import LATEST, VocabularySettings
from .vocabulary import ModelInputs, SpecialTokens, Template, Vocabulary

__all__ = [
    "LATEST",
    "ModelInputs",
    "Shortlist",
    "SpecialTokens",
    "Template",
    "Trainer",
    "Vocabulary",
    "VocabularyRules",
    "VocabularySettings",
    "build_vocabulary",
    "count_batch",
    "counted_columns",
    "look_up",
    "merge_counts",
    "shortlist",
]
