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
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from ....cleaning.cleaner import Cleaner
from ....core import Tokens
from ....core.arrays import Array, to_numpy
from ....core.strings import code_points
from ....errors import UserError
from ....settings import Integer, IsVerbatim
from ....vocabulary.rules import VocabularyRules
from ....vocabulary.vocabulary import SpecialTokens, Vocabulary
from ...huggingface import (
    BERT_INPUTS,
    BERT_SPECIALS,
    CONFIG_JSON,
    TOKENIZER_JSON,
    VOCAB_TXT,
    Export,
    bert_tokenizer_json,
)
from ...normalizers import subword_cleaning
from ...sampling import LONGEST_WORD, MAX_PIECES, Sample
from ...trie import Trie
from ..trained import Trained
from .pieces import INSIDE_WORD, BertRules, PieceMatcher, character_spans, cut_at_morphemes, split_into_words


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
        """Count the words' characters. One that does not start its word is counted as `INSIDE_WORD + character`."""
        row_splits, codes = code_points(counts["token"])
        keys = 2 * codes.astype(np.intp) + 1
        keys[row_splits[:-1]] -= 1
        totals = np.bincount(keys, np.repeat(to_numpy(counts["count"]), np.diff(row_splits)))
        found = Counter(
            {INSIDE_WORD * (key % 2) + chr(key // 2): int(totals[key]) for key in np.flatnonzero(totals).tolist()}
        )
        del found[INSIDE_WORD]
        return found

    def train(self, counts: pa.RecordBatch, characters: Counter[str], rules: VocabularyRules) -> pa.RecordBatch:
        """Learn the pieces, and estimate their counts. The alphabet comes first, and the rest in the order learnt."""
        reserved, settings, sample = [*rules.head, *rules.placeholders], rules.settings, Sample.of(counts)
        size, prefix = min(settings.max_size or MAX_PIECES, MAX_PIECES), self.wordpieces_prefix
        alphabet, continuations = _alphabet(characters, prefix, self.limit_alphabet, size - len(reserved))
        library = Tokenizer(models.WordPiece(unk_token=settings.oov_token))
        library.pre_tokenizer = pre_tokenizers.CharDelimiterSplit("\t")
        trainer = trainers.WordPieceTrainer(
            vocab_size=size,
            min_frequency=int(np.ceil(settings.min_frequency / sample.scale)),
            # Left to itself the trainer numbers symbols in a hash table's order, and breaks ties by those numbers.
            special_tokens=[*reserved, *alphabet, *continuations],
            limit_alphabet=0,
            continuing_subword_prefix=prefix,
            show_progress=False,
        )
        library.train_from_iterator(sample.texts("\t"), trainer)
        ids = library.get_vocab()
        pieces = pa.array(sorted(ids, key=ids.get), pa.string())
        return pa.record_batch({"token": pieces, "count": _count_pieces(pieces, prefix, *sample)})

    def mark(self, special_tokens: SpecialTokens) -> SpecialTokens:
        return special_tokens.model_copy(update={"wordpiece_prefix": self.wordpieces_prefix})

    @classmethod
    def to_pieces(cls, tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
        return _matcher(vocabulary).split_words(replace(tokens, spans=None), tokens.spans)

    def to_library(self, vocabulary: Vocabulary) -> Tokenizer:
        """No text spells a reserved token: the unknown one has no spelling here, and the others are left out."""
        special_tokens = vocabulary.special_tokens
        ids = {piece: index for piece, index in vocabulary.ids.items() if index not in special_tokens.reserved}
        model = models.WordPiece(
            ids | {"": special_tokens.unknown_id},
            unk_token="",
            continuing_subword_prefix=special_tokens.wordpiece_prefix,
            max_input_chars_per_word=LONGEST_WORD,
        )
        library = Tokenizer(model)
        library.normalizer = normalizers.BertNormalizer(**vars(self.bert_rules))
        library.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        return library

    def join(self, tokens: list[str]) -> str:
        return " ".join(tokens).replace(f" {self.wordpieces_prefix}", "")

    def export(self, vocabulary: Vocabulary, cleaner: Cleaner) -> Export:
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
        own = {"clean_text": self.clean_text, "do_lower_case": self.lowercase}  # the steps do the cleaning's lowercase
        bert = json.loads(bert_tokenizer_json(pieces, config | own, self.wordpieces_prefix))
        steps, placeholders, note = subword_cleaning(vocabulary, cleaner)
        if steps:
            bert["normalizer"] = {"type": "Sequence", "normalizers": [*steps, bert["normalizer"]]}
        bert["added_tokens"] += placeholders
        vocab = "".join(f"{piece}\n" for piece in pieces).encode()
        return Export({TOKENIZER_JSON: to_json(bert), CONFIG_JSON: to_json(config, indent=2), VOCAB_TXT: vocab}, note)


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


def _alphabet(characters: Counter[str], prefix: str, limit: int | None, space: int) -> tuple[list[str], list[str]]:
    """Choose the one-character pieces: the characters, and their prefixed forms for use inside a word."""
    totals = Counter[str]()
    for key, count in characters.items():
        totals[key[-1]] += count
    alphabet = sorted(sorted(totals, key=lambda letter: (-totals[letter], letter))[:limit])
    continuations = [prefix + letter for letter in alphabet if INSIDE_WORD + letter in characters]
    if len(alphabet) + len(continuations) > space:
        raise UserError(
            f"the corpus's alphabet alone takes {len(alphabet) + len(continuations)} ids, and vocabulary.max_size "
            f"leaves {space}; raise it, or set tokenizer.limit_alphabet to keep only the commonest characters"
        )
    return alphabet, continuations


def _count_pieces(pieces: pa.StringArray, prefix: str, words: pa.StringArray, weights: Array) -> Array:
    """Count how often each piece is used when these words, with these weights, are cut into pieces."""
    edges, codes = code_points(pc.utf8_ltrim(words, INSIDE_WORD))
    row_splits, ids, _, _ = Trie(pieces, prefix, LONGEST_WORD).split(codes, edges[:-1], edges[1:])
    return np.bincount(ids + 1, np.repeat(weights, np.diff(row_splits)), len(pieces) + 1)[1:].round().astype(np.int64)
