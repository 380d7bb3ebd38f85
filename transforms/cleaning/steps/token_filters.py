"""The steps that leave tokens out: stop words, and short ones."""

from importlib.resources import files
from typing import Annotated, Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from ... import storage
from ...core.arrays import Array, to_numpy
from ...errors import UserError
from ...settings import Integer, IsPath
from ..normalizing import Normalization
from ..oniguruma import escape
from ..step import TokenFilter

_BUILT_IN = ("english", "korean")


def _refuse_yaml_values(words: Any) -> Any:
    if isinstance(words, list) and any(word is None or isinstance(word, bool) for word in words):
        raise ValueError("YAML reads true, false and null as values; put such words in quotes")
    return words or ()


class Stopwords(Normalization, TokenFilter):
    """Its words are a list, a file or a built-in list."""

    stopwords: Annotated[
        tuple[str, ...] | str, BeforeValidator(_refuse_yaml_values), IsPath(unless=lambda value, _: value in _BUILT_IN)
    ] = ()

    def with_files_loaded(self) -> Self:
        return self.updated(stopwords=_words(self.stopwords))

    def unwanted(self, tokens: pa.StringArray, forms: pa.StringArray) -> Array:
        words = pa.array(list(map(self.normalize_text, _words(self.stopwords))), pa.string())
        return to_numpy(pc.or_(pc.is_in(forms, words), pc.is_in(tokens, words)))

    def unwanted_pattern(self, character: str) -> str:
        words = map(self.normalize_text, _words(self.stopwords))
        return "|".join(escape(word) for word in words if word.split() == [word]) or "(?!)"


class MinTokenLength(TokenFilter):
    min_token_length: Annotated[Integer, Field(ge=1)] = 1

    def unwanted(self, tokens: pa.StringArray, forms: pa.StringArray) -> Array:
        return to_numpy(pc.utf8_length(forms)) < self.min_token_length

    def unwanted_pattern(self, character: str) -> str:
        return f"{character}{{1,{self.min_token_length - 1}}}"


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
