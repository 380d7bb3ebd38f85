"""What the kinds share that learn their pieces from the corpus."""

from typing import TypeVar

import pyarrow as pa

from ...core import CHUNK_BYTES, Tokens
from ...settings import Names
from ..kind import TokenizerKind
from .morph.kind import Morph
from .morph.settings import AnalyzerSettings, MorphSettings

_MORPH = Morph()


class TrainedSettings(AnalyzerSettings):
    special_tokens: Names = ()
    morphemes: bool = False


S = TypeVar("S", bound=TrainedSettings)


class Trained(TokenizerKind[S]):
    """Splits texts into words, which are counted, and cuts those into pieces once the vocabulary is trained."""

    ignored = {"clean": ("stopwords", "min_token_length"), "vocabulary": ("oov", "oov_buckets")}
    is_subword = True

    def check(self, settings: S) -> None:
        if settings.changed(["analyzer"]) and not settings.morphemes:
            raise ValueError(f"analyzer is used by {self.name} only with morphemes: true")

    def check_installed(self, settings: S) -> None:
        _MORPH.check_installed(_for_analyzer(settings))

    def libraries(self, settings: S) -> tuple[str, ...]:
        return ("tokenizers", *(_MORPH.libraries(_for_analyzer(settings)) if settings.morphemes else ()))

    def chunk_bytes(self, settings: S) -> int:
        return _MORPH.chunk_bytes(_for_analyzer(settings)) if settings.morphemes else CHUNK_BYTES

    def find_morphemes(self, texts: pa.StringArray, settings: S) -> Tokens:
        return _MORPH.split(texts, _for_analyzer(settings), offsets=True)


def _for_analyzer(settings: TrainedSettings) -> MorphSettings:
    return MorphSettings(analyzer=settings.analyzer)
