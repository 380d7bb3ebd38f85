"""`clean.stopwords`: leave out the tokens of a list, a file or a built-in list."""

from importlib.resources import files
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import field_validator

from ... import storage
from ...core.arrays import Array, to_numpy
from ...errors import UserError
from ...settings import IsPath
from ..normalizing import NormalizeSettings, normalize_text
from ..step import TokenFilter

_BUILT_IN = ("english", "korean")


class StopwordSettings(NormalizeSettings):
    stopwords: Annotated[tuple[str, ...] | str, IsPath(unless=lambda value, folder: value in _BUILT_IN)] = ()

    @field_validator("stopwords", mode="before")
    @classmethod
    def _refuse_yaml_values(cls, words: Any) -> Any:
        if isinstance(words, list) and any(word is None or isinstance(word, bool) for word in words):
            raise ValueError("YAML reads true, false and null as values; put such words in quotes")
        return words or ()


class Stopwords(TokenFilter[StopwordSettings]):
    name = "stopwords"
    settings = StopwordSettings

    def load(self, settings: StopwordSettings) -> dict[str, Any]:
        return {"stopwords": _words(settings.stopwords)}

    def unwanted(self, tokens: pa.StringArray, forms: pa.StringArray, settings: StopwordSettings) -> Array:
        words = pa.array([normalize_text(word, settings) for word in _words(settings.stopwords)], pa.string())
        return to_numpy(pc.or_(pc.is_in(forms, words), pc.is_in(tokens, words)))


def _words(source: tuple[str, ...] | str) -> tuple[str, ...]:
    if not isinstance(source, str):
        return source
    if source in _BUILT_IN:
        words = files(__package__).joinpath(f"stopwords_{source}.txt").read_text("utf-8").split()
    elif not storage.exists(source):
        raise UserError(f"clean.stopwords: {source} is no file; give a list, a file, {' or '.join(_BUILT_IN)}")
    else:
        words = storage.read_setting("clean.stopwords", source).split()
    return tuple(sorted(set(words)))
