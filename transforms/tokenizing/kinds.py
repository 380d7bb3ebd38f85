"""The table of tokenizer kinds."""

from typing import Any

from ..vocabulary import Vocabulary
from .bpe import Bpe
from .custom import Custom
from .jaso import Jaso
from .kind import TokenizerKind
from .morph import Morph
from .pretrained import Pretrained
from .syllable import Syllable
from .unigram import Unigram
from .word import Word
from .wordpiece import WordPiece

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
