"""Beam transforms over Arrow record batches, and their settings.

Names are imported on first use, so that code which runs no pipeline never pays for importing Beam.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .cleaning.ptransforms import CleanText as CleanText
    from .cleaning.ptransforms import Deduplicate as Deduplicate
    from .cleaning.settings import CleanSettings as CleanSettings
    from .reading.ptransforms import ListRejects as ListRejects
    from .reading.ptransforms import ReadCorpus as ReadCorpus
    from .reading.settings import InputSettings as InputSettings
    from .sequences.ptransforms import Arrange as Arrange
    from .sequences.ptransforms import Pack as Pack
    from .sequences.ptransforms import Pad as Pad
    from .sequences.settings import SequenceSettings as SequenceSettings
    from .tokenizing.ptransforms import Tokenize as Tokenize
    from .tokenizing.settings import TokenizerSettings as TokenizerSettings
    from .vocabulary.ptransforms import BuildVocabulary as BuildVocabulary
    from .vocabulary.ptransforms import CountTokens as CountTokens
    from .vocabulary.ptransforms import Encode as Encode
    from .vocabulary.settings import VocabularySettings as VocabularySettings
    from .vocabulary.vocabulary import Vocabulary as Vocabulary
    from .writing.ptransforms import Shuffle as Shuffle
    from .writing.ptransforms import WriteShards as WriteShards
    from .writing.settings import OutputSettings as OutputSettings

_MODULES = {
    "ReadCorpus": "reading.ptransforms",
    "ListRejects": "reading.ptransforms",
    "InputSettings": "reading.settings",
    "CleanText": "cleaning.ptransforms",
    "Deduplicate": "cleaning.ptransforms",
    "CleanSettings": "cleaning.settings",
    "Tokenize": "tokenizing.ptransforms",
    "TokenizerSettings": "tokenizing.settings",
    "CountTokens": "vocabulary.ptransforms",
    "BuildVocabulary": "vocabulary.ptransforms",
    "Encode": "vocabulary.ptransforms",
    "VocabularySettings": "vocabulary.settings",
    "Vocabulary": "vocabulary.vocabulary",
    "Arrange": "sequences.ptransforms",
    "Pack": "sequences.ptransforms",
    "Pad": "sequences.ptransforms",
    "SequenceSettings": "sequences.settings",
    "Shuffle": "writing.ptransforms",
    "WriteShards": "writing.ptransforms",
    "OutputSettings": "writing.settings",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
