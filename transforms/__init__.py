"""Beam transforms over Arrow record batches, and their settings.

Names are imported on first use, so that code which runs no pipeline never pays for importing Beam.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .beam.reading import ListRejects as ListRejects
    from .beam.reading import ReadCorpus as ReadCorpus
    from .beam.sequences import Arrange as Arrange
    from .beam.sequences import Pack as Pack
    from .beam.sequences import Pad as Pad
    from .beam.text import CleanText as CleanText
    from .beam.text import Deduplicate as Deduplicate
    from .beam.text import Tokenize as Tokenize
    from .beam.vocabulary import BuildVocabulary as BuildVocabulary
    from .beam.vocabulary import CountTokens as CountTokens
    from .beam.vocabulary import Encode as Encode
    from .beam.writing import Shuffle as Shuffle
    from .beam.writing import WriteShards as WriteShards
    from .cleaning.settings import CleanSettings as CleanSettings
    from .sequences.settings import SequenceSettings as SequenceSettings
    from .sinks.sink import OutputSettings as OutputSettings
    from .sources.settings import InputSettings as InputSettings
    from .tokenizers.tokenizer import TokenizerSettings as TokenizerSettings
    from .vocabulary.settings import VocabularySettings as VocabularySettings
    from .vocabulary.vocabulary import Vocabulary as Vocabulary

_NAMES = {
    "beam.text": ["CleanText", "Deduplicate", "Tokenize"],
    "beam.reading": ["ListRejects", "ReadCorpus"],
    "beam.sequences": ["Arrange", "Pack", "Pad"],
    "beam.vocabulary": ["BuildVocabulary", "CountTokens", "Encode"],
    "beam.writing": ["Shuffle", "WriteShards"],
    "cleaning.settings": ["CleanSettings"],
    "sequences.settings": ["SequenceSettings"],
    "sinks.sink": ["OutputSettings"],
    "sources.settings": ["InputSettings"],
    "tokenizers.tokenizer": ["TokenizerSettings"],
    "vocabulary.settings": ["VocabularySettings"],
    "vocabulary.vocabulary": ["Vocabulary"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
