"""The registry of tokenizer kinds."""

from typing import Any

from ..vocabulary.vocabulary import Vocabulary
from .kind import TokenizerKind
from .kinds.bpe import Bpe
from .kinds.custom import Custom
from .kinds.jaso import Jaso
from .kinds.morph.kind import Morph
from .kinds.pretrained.kind import Pretrained
from .kinds.syllable import Syllable
from .kinds.unigram import Unigram
from .kinds.word import Word
from .kinds.wordpiece.kind import WordPiece

_KINDS: list[TokenizerKind[Any]] = [
    Word(),
    Morph(),
    Syllable(),
    Jaso(),
    WordPiece(),
    Bpe(),
    Unigram(),
    Pretrained(),
    Custom(),
]
TOKENIZER_KINDS = {kind.name: kind for kind in _KINDS}


def kind_of_vocabulary(vocabulary: Vocabulary) -> TokenizerKind[Any] | None:
    """The kind that trained the vocabulary; None if it holds whole tokens."""
    return next((kind for kind in _KINDS if kind.has_trained(vocabulary)), None)
