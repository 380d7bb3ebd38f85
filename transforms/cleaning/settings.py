"""The `clean` section."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from ..reading.settings import Regex
from ..settings import Integer, Settings

BUILT_IN_STOPWORDS = ("english", "korean")


class CleanSettings(Settings):
    """What happens to text before it is tokenized, and which tokens are left out."""

    normalize: Literal["NFC", "NFKC", "none"] = "NFC"
    lowercase: bool = False
    drop_matching: Regex | None = None
    sentences: Annotated[str, Field(pattern=r"^[a-z]{2,3}$")] | None = None
    strip_punctuation: bool = False
    stopwords: tuple[str, ...] | str = ()
    min_token_length: Annotated[Integer, Field(ge=1)] = 1
    deduplicate: bool = False

    @field_validator("normalize", mode="before")
    @classmethod
    def _any_case(cls, form: Any) -> Any:
        return "none" if form is None or str(form).lower() == "none" else str(form).upper()

    @field_validator("stopwords", mode="before")
    @classmethod
    def _words_stay_words(cls, words: Any) -> Any:
        if isinstance(words, list) and any(word is None or isinstance(word, bool) for word in words):
            raise ValueError("YAML reads true, false and null as values; put such words in quotes")
        return words or ()
