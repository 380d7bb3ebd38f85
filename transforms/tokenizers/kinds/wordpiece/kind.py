"""WordPiece's entry of `TOKENIZER_KINDS`. It splits texts into words, and cuts those into pieces after training."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....cleaning.settings import CleanSettings
from ....core import Tokens
from ....core.arrays import Array
from ....vocabulary.rules import Trainer
from ....vocabulary.vocabulary import Vocabulary
from ...sampling import LONGEST_WORD
from ...trie import Trie
from ..trained import Trained
from .export import wordpiece_files
from .pieces import PieceMatcher, character_spans, cut_at_morphemes, split_into_words
from .settings import WordPieceSettings
from .training import WordPieceTrainer


class WordPiece(Trained[WordPieceSettings]):
    name = "wordpiece"
    settings = WordPieceSettings

    def split(self, texts: pa.StringArray, settings: WordPieceSettings, offsets: bool) -> Tokens:
        return split_into_words(texts, settings.bert_rules)

    def spans(
        self, texts: pa.StringArray, tokens: Tokens, wanted: Array, settings: WordPieceSettings
    ) -> tuple[Array, Array]:
        """Give the span of each character rather than each token, since the pieces are not known yet."""
        return character_spans(texts, settings.bert_rules, True if wanted.all() else wanted[tokens.indices])

    def tokens_to_count(self, texts: pa.StringArray, settings: WordPieceSettings) -> Tokens | None:
        if not settings.morphemes:
            return None
        return cut_at_morphemes(texts, self.find_morphemes(texts, settings), settings.bert_rules)

    def trainer(self, settings: WordPieceSettings) -> Trainer:
        return WordPieceTrainer(settings)

    def has_trained(self, vocabulary: Vocabulary) -> bool:
        return vocabulary.special_tokens.wordpiece_prefix is not None

    def to_pieces(self, tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
        return _matcher(vocabulary).split_words(replace(tokens, spans=None), tokens.spans)

    def join(self, tokens: list[str], settings: WordPieceSettings) -> str:
        return " ".join(tokens).replace(f" {settings.wordpieces_prefix}", "")

    def export(self, vocabulary: Vocabulary, settings: WordPieceSettings, clean: CleanSettings) -> dict[str, bytes]:
        return wordpiece_files(vocabulary, settings, clean)


@lru_cache(maxsize=16)
def _matcher(vocabulary: Vocabulary) -> PieceMatcher:
    """Build the matcher that cuts words into this vocabulary's pieces."""
    special_tokens = vocabulary.special_tokens
    assert special_tokens.unknown_id is not None and special_tokens.wordpiece_prefix is not None
    is_reserved = np.isin(np.arange(len(vocabulary)), special_tokens.reserved)
    # Reserved tokens are left out of the trie, so that text which spells one is cut like any other.
    spellings = pc.if_else(is_reserved, "", vocabulary.tokens)
    return PieceMatcher(
        vocabulary.tokens, special_tokens.unknown_id, Trie(spellings, special_tokens.wordpiece_prefix, LONGEST_WORD)
    )
