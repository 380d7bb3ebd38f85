"""What the kinds share that learn their pieces from the corpus."""

from functools import lru_cache
from typing import Self, cast

import pyarrow as pa
from pydantic import model_validator
from tokenizers import AddedToken
from tokenizers import Tokenizer as Library

from ...cleaning.cleaner import Cleaner
from ...core import CHUNK_BYTES, Batch, Tokens
from ...settings import Names
from ...vocabulary.rules import Trainer
from ...vocabulary.vocabulary import Vocabulary
from ..sampling import thin_out
from ..subwords.library import FEW_BYTES, encode_texts
from ..tokenizer import Analyzer, Tokenizer


class Trained(Tokenizer):
    """Splits texts into words, which are counted, and cuts those into pieces once the vocabulary is trained.

    A subclass is the vocabulary's `Trainer`.
    """

    special_tokens: Names = ()
    morphemes: bool = False
    analyzer: Analyzer = "mecab"

    ignored = {"clean": ("stopwords", "min_token_length"), "vocabulary": ("oov", "oov_buckets")}
    is_subword = True

    @classmethod
    def to_pieces(cls, tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
        """Cut words into a trained vocabulary's pieces, just before their ids are looked up."""
        raise NotImplementedError

    def to_library(self, vocabulary: Vocabulary) -> Library:
        """The library's tokenizer that does what `split` and `to_pieces` do together."""
        raise NotImplementedError

    def split_by_library(self, texts: pa.StringArray, cleaner: Cleaner, vocabulary: Vocabulary) -> Tokens | None:
        if texts.nbytes > FEW_BYTES:
            return None
        library = _library(self, vocabulary, cleaner.placeholders)
        return encode_texts(library, vocabulary.tokens, texts, offsets=False).compact()

    def cut_at_morphemes(self, texts: pa.StringArray) -> Tokens:
        """The words to train on with `morphemes`: cut again wherever a morpheme starts inside them."""
        raise NotImplementedError

    def sample(self, counts: pa.RecordBatch) -> pa.RecordBatch:
        return thin_out(counts)

    def tokenize(self, batch: Batch, cleaner: Cleaner, offsets: bool = False, for_counting: bool = True) -> Batch:
        for field in batch.text_fields("text") if for_counting and self.morphemes else ():
            batch = batch.with_columns({field.counted: self.cut_at_morphemes(self._texts(batch, field)[0]).column()})
        return super().tokenize(batch, cleaner, offsets)

    @property
    def trainer(self) -> Trainer:
        return cast(Trainer, self)

    @property
    def morph(self) -> Tokenizer:
        return Tokenizer.model_validate({"kind": "morph", "analyzer": self.analyzer})

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("tokenizers", *(self.morph.libraries if self.morphemes else ()))

    @property
    def chunk_bytes(self) -> int:
        return self.morph.chunk_bytes if self.morphemes else CHUNK_BYTES

    def check_installed(self) -> None:
        self.morph.check_installed()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.changed(["analyzer"]) and not self.morphemes:
            raise ValueError(f"analyzer is used by {self.kind} only with morphemes: true")
        return self


@lru_cache(maxsize=16)
def _library(tokenizer: Trained, vocabulary: Vocabulary, placeholders: tuple[str, ...]) -> Library:
    library = tokenizer.to_library(vocabulary)
    library.add_tokens([AddedToken(each, normalized=False) for each in placeholders])
    return library
