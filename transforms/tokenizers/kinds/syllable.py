"""`kind: syllable`: each character is a token, spaces included."""

import pyarrow as pa

from ...cleaning.settings import CleanSettings
from ...core import Tokens
from ...settings import Settings
from ...vocabulary.vocabulary import Vocabulary
from ..huggingface import word_level_files
from ..kind import TokenizerKind
from ..splitting import respell


class Syllable(TokenizerKind[Settings]):
    name = "syllable"
    settings = Settings
    ignored = {"clean": ("min_token_length",)}

    def split(self, texts: pa.StringArray, settings: Settings, offsets: bool) -> Tokens:
        return respell(texts, str, offsets).tokens()

    def join(self, tokens: list[str], settings: Settings) -> str:
        return "".join(tokens)

    def export(self, vocabulary: Vocabulary, settings: Settings, clean: CleanSettings) -> dict[str, bytes]:
        return word_level_files(vocabulary, clean, separators=None)
