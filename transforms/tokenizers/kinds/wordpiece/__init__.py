"""`kind: wordpiece`: subword pieces learnt from the corpus, as BERT's are."""

from .bert import BertRules
from .kind import WordPiece
from .pieces import PieceMatcher

__all__ = ["BertRules", "PieceMatcher", "WordPiece"]
