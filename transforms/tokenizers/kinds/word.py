"""`kind: word`: the runs of text between white space. `kind: syllable`: each character, spaces included."""

import pyarrow as pa

from ...cleaning.cleaner import Cleaner
from ...core import Tokens
from ...vocabulary.vocabulary import Vocabulary
from ..huggingface import Export, word_level_files
from ..splitting import respell, split_words
from ..tokenizer import Tokenizer

_SPACES = r"\s\x1c-\x1f"
"""What `str.split` takes for white space, for the regular expressions of the tokenizers library."""


class Word(Tokenizer):
    sets_placeholders_apart = False

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        return split_words(texts, offsets)

    def export(self, vocabulary: Vocabulary, cleaner: Cleaner) -> Export:
        return word_level_files(vocabulary, cleaner, separators=_SPACES)


class Syllable(Tokenizer):
    ignored = {"clean": ("min_token_length",)}

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        return respell(texts, str, offsets).tokens()

    def join(self, tokens: list[str]) -> str:
        return "".join(tokens)

    def export(self, vocabulary: Vocabulary, cleaner: Cleaner) -> Export:
        return word_level_files(vocabulary, cleaner, separators=None)
