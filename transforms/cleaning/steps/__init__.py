"""The registry of cleaning steps, in the order in which they apply."""

from typing import Any

from ..step import CleaningStep
from .drop_matching import DropMatching
from .duplicates import Decontaminate, Deduplication, DropLeaks, NearDuplicates
from .functions import Functions
from .lengths import MaxChars, MinChars
from .mask import Mask
from .min_hangul_rate import MinHangulRate
from .min_token_length import MinTokenLength
from .min_tokens import MinTokens
from .normalize import Normalize
from .quality import Quality
from .replace import Replace
from .sentences import SplitSentences
from .stopwords import Stopwords
from .strip_html import StripHtml
from .strip_punctuation import StripPunctuation

CLEANING_STEPS: list[CleaningStep[Any]] = [
    StripHtml(),
    SplitSentences(),
    Normalize(),
    Mask(),
    Replace(),
    Functions(),
    DropMatching(),
    MinChars(),
    MaxChars(),
    MinHangulRate(),
    Quality(),
    Deduplication(),
    NearDuplicates(),
    StripPunctuation(),
    Decontaminate(),
    DropLeaks(),
    Stopwords(),
    MinTokenLength(),
    MinTokens(),
]
