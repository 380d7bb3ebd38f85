"""One run's work folder."""

import threading
import uuid
from dataclasses import dataclass
from functools import lru_cache

from malmoi.transforms import storage
from malmoi.transforms.tokenizers import TokenizerSettings
from malmoi.transforms.vocabulary import Vocabulary

from ..config import Config, TextEncoder
from ..versions import VOCABULARY, scratch_folder

_loading = threading.Lock()


@dataclass(frozen=True)
class Workspace:
    """A run's work folder, and the folder of the token cache."""

    folder: str
    cache: str

    @classmethod
    def new(cls, config: Config) -> "Workspace":
        folder = scratch_folder(config.output.path, "work", uuid.uuid4().hex)
        if isinstance(config.cache, str):
            return cls(folder, config.cache)
        return cls(folder, scratch_folder(config.output.path, "cache") if config.cache else f"{folder}/tokens")

    def path(self, *names: str) -> str:
        return storage.join(self.folder, *names)

    def tokenizer(self, encoder: TextEncoder) -> TokenizerSettings:
        """The settings with which workers take the tokenizer's files from the work folder, and so need no hub."""
        return encoder.reading_from(self.path("tokenizer"))

    def vocabulary(self, folder: str = "") -> Vocabulary:
        """The run's vocabulary, or that of an encoder's `folder`, once it is stored. Each process reads it once."""
        with _loading:
            return _read_vocabulary(self.path(folder + VOCABULARY))


@lru_cache(maxsize=4)
def _read_vocabulary(path: str) -> Vocabulary:
    return Vocabulary.from_parquet(storage.read(path))
