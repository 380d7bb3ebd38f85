"""The table of cleaning steps, in the order in which they apply."""

from typing import Any

from ..step import CleaningStep
from .deduplicate import Deduplication
from .drop_matching import DropMatching
from .functions import Functions
from .min_token_length import MinTokenLength
from .min_tokens import MinTokens
from .normalize import Normalize
from .replace import Replace
from .sentences import SplitSentences
from .stopwords import Stopwords
from .strip_punctuation import StripPunctuation

CLEANING_STEPS: list[CleaningStep[Any]] = [
    SplitSentences(),
    Normalize(),
    Replace(),
    Functions(),
    DropMatching(),
    Deduplication(),
    StripPunctuation(),
    Stopwords(),
    MinTokenLength(),
    MinTokens(),
]
