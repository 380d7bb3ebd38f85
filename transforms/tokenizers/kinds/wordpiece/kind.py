"""`kind: wordpiece`. It splits texts into BERT's words, and cuts those into pieces after training."""

import json
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from pydantic_core import to_json

from ....cleaning.cleaner import Cleaner
from ....core import Tokens
from ....core.arrays import Array
from ....settings import Integer, IsVerbatim
from ....vocabulary.rules import VocabularyRules
from ....vocabulary.vocabulary import SpecialTokens, Vocabulary
from ...huggingface import (
    BERT_INPUTS,
    BERT_SPECIALS,
    CONFIG_JSON,
    TOKENIZER_JSON,
    VOCAB_TXT,
    added_tokens,
    bert_tokenizer_json,
)
from ...sampling import LONGEST_WORD
from ...trie import Trie
from ..trained import Trained
from .bert import BertRules
from .pieces import PieceMatcher, character_spans, cut_at_morphemes, split_into_words
from .training import count_characters, train_pieces


class WordPiece(Trained):
    limit_alphabet: Annotated[Integer, Field(ge=1)] | None = None
    wordpieces_prefix: Annotated[str, Field(pattern=r"^\S+$"), IsVerbatim()] = "##"
    lowercase: bool = False
    strip_accents: bool = False
    handle_chinese_chars: bool = True
    clean_text: bool = True

    @property
    def bert_rules(self) -> BertRules:
        return BertRules(self.clean_text, self.handle_chinese_chars, self.strip_accents, self.lowercase)

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        return split_into_words(texts, self.bert_rules)

    def _spans(self, texts: pa.StringArray, tokens: Tokens, wanted: Array) -> tuple[Array, Array]:
        """Give the span of each character rather than each token, since the pieces are not known yet."""
        return character_spans(texts, self.bert_rules, True if wanted.all() else wanted[tokens.indices])

    def cut_at_morphemes(self, texts: pa.StringArray) -> Tokens:
        return cut_at_morphemes(texts, self.morph.split(texts, offsets=True), self.bert_rules)

    def count_characters(self, counts: pa.RecordBatch) -> Counter[str]:
        return count_characters(counts)

    def train(self, counts: pa.RecordBatch, characters: Counter[str], rules: VocabularyRules) -> pa.RecordBatch:
        return train_pieces(counts, characters, rules, self.wordpieces_prefix, self.limit_alphabet)

    def mark(self, special_tokens: SpecialTokens) -> SpecialTokens:
        return special_tokens.model_copy(update={"wordpiece_prefix": self.wordpieces_prefix})

    @classmethod
    def to_pieces(cls, tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
        return _matcher(vocabulary).split_words(replace(tokens, spans=None), tokens.spans)

    def join(self, tokens: list[str]) -> str:
        return " ".join(tokens).replace(f" {self.wordpieces_prefix}", "")

    def export(self, vocabulary: Vocabulary, cleaner: Cleaner) -> dict[str, bytes]:
        pieces, clean = vocabulary.tokens.to_pylist(), cleaner.normalization
        config = {
            # BertTokenizer builds a normalizer of its own, without NFC. This class takes the file as it is.
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": BERT_INPUTS,
            "do_lower_case": self.lowercase or clean.lowercase,
            "strip_accents": self.strip_accents,
            "tokenize_chinese_chars": self.handle_chinese_chars,
            "additional_special_tokens": vocabulary.spell(vocabulary.special_tokens.reserved[len(BERT_SPECIALS) :]),
            "split_special_tokens": True,
            **dict(zip(BERT_SPECIALS, pieces, strict=False)),
        }
        bert = json.loads(bert_tokenizer_json(pieces, config | {"clean_text": self.clean_text}, self.wordpieces_prefix))
        if clean.normalize != "none":  # the library's NFKC would not spare chat jamo, so NFC is the nearest it has
            bert["normalizer"] = {"type": "Sequence", "normalizers": [{"type": "NFC"}, bert["normalizer"]]}
        bert["added_tokens"] += added_tokens(vocabulary, cleaner.placeholders)
        vocab = "".join(f"{piece}\n" for piece in pieces).encode()
        return {TOKENIZER_JSON: to_json(bert), CONFIG_JSON: to_json(config, indent=2), VOCAB_TXT: vocab}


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
