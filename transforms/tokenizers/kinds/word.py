"""`kind: word`: the runs of text between white space."""

import pyarrow as pa

from ...cleaning.settings import CleanSettings
from ...core import Tokens
from ...settings import Settings
from ...vocabulary.vocabulary import Vocabulary
from ..huggingface import word_level_files
from ..kind import TokenizerKind
from ..splitting import split_words

_SPACES = r"\s\x1c-\x1f"
"""What `str.split` takes for white space, for the regular expressions of the tokenizers library."""


class Word(TokenizerKind[Settings]):
    name = "word"
    settings = Settings
    sets_placeholders_apart = False

    def split(self, texts: pa.StringArray, settings: Settings, offsets: bool) -> Tokens:
        return split_words(texts, offsets)

    def export(self, vocabulary: Vocabulary, settings: Settings, clean: CleanSettings) -> dict[str, bytes]:
        return word_level_files(vocabulary, clean, separators=_SPACES)
