"""`kind: pretrained`: a model's own tokenizer."""

import datetime
import os
import posixpath
import threading
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field, JsonValue

from .... import storage
from ....core import Tokens
from ....core.arrays import Array
from ....core.strings import utf8
from ....errors import UserError
from ....settings import IsPath, Settings
from ....vocabulary.settings import VocabularySettings
from ....vocabulary.vocabulary import Vocabulary
from ...huggingface import TOKENIZER_JSON, VOCAB_TXT
from ...kind import TokenizerKind
from .files import CHAT_TEMPLATE, TOOLS_TEMPLATE, is_hub_name, read_stored, resolve
from .tokenizer import LoadedTokenizer
from .vocabulary import pretrained_vocabulary

_FEWEST_RENDERED = 10
_MANY_UNKNOWN = 0.05
_DROPPED, _SPELT, _CHARACTERS_NAMED = "dropped:", "spelt:", 10
_loading = threading.Lock()


class PretrainedSettings(Settings):
    source: Annotated[str | None, IsPath(unless=is_hub_name)] = None
    revision: str | None = None
    split_special_tokens: bool = True
    src_lang: str | None = None
    tgt_lang: str | None = None
    chat_template: Annotated[str | None, IsPath()] = None
    template_variables: dict[str, JsonValue] = Field(default={})
    template_date: datetime.date = datetime.date(2026, 1, 1)

    _stored_in: str | None = None
    """The folder that holds the files which the source was resolved into, if it has been."""

    @property
    def languages(self) -> dict[str, str]:
        return {key: code for key in ("src_lang", "tgt_lang") if (code := getattr(self, key))}


class Pretrained(TokenizerKind[PretrainedSettings]):
    name = "pretrained"
    settings = PretrainedSettings
    ignored = {
        "clean": ("stopwords", "min_token_length"),
        "vocabulary": tuple(key for key in VocabularySettings.model_fields if key != "reuse"),
    }
    defaults = {"clean": {"normalize": "hangul"}}
    is_subword = is_pretrained = True
    sets_placeholders_apart = False
    location_keys = ("source", "revision", "chat_template")

    def check(self, settings: PretrainedSettings) -> None:
        if not settings.source:
            raise ValueError("kind pretrained needs source: a hub name, tokenizer.json, vocab.txt or folder")

    def libraries(self, settings: PretrainedSettings) -> tuple[str, ...]:
        return ("tokenizers",)

    def describe(self, settings: PretrainedSettings) -> str:
        return f"{super().describe(settings)} ({posixpath.basename(settings.source or '')})"

    def fetch_files(self, settings: PretrainedSettings) -> dict[str, bytes]:
        files = resolve(settings.source or "", settings.revision, settings.languages)
        if settings.chat_template:
            files.pop(TOOLS_TEMPLATE, None)
            files[CHAT_TEMPLATE] = storage.read_setting("tokenizer.chat_template", settings.chat_template).encode()
        return files

    def reading_from(self, folder: str, settings: PretrainedSettings) -> PretrainedSettings:
        located = settings.model_copy()
        located._stored_in = folder
        return located

    def split(self, texts: pa.StringArray, settings: PretrainedSettings, offsets: bool) -> Tokens:
        return load_pretrained(settings).split(texts, offsets)

    def gives_special_tokens(self, settings: PretrainedSettings) -> bool:
        return not settings.split_special_tokens

    def count_problems(self, texts: pa.StringArray, settings: PretrainedSettings) -> Counter[str]:
        dropped = load_pretrained(settings).dropped_characters(texts)
        problems = Counter({_DROPPED + character: count for character, count in dropped.most_common(_CHARACTERS_NAMED)})
        if settings.split_special_tokens:
            problems.update(_SPELT + token for token in load_pretrained(settings).spelt_specials(texts))
        return problems + Counter(dropped=dropped.total(), decomposed_hangul=int(_has_decomposed_hangul(texts).sum()))

    def check_problems(self, counts: Counter[str], settings: PretrainedSettings) -> None:
        for token, texts in _spelt_specials(counts).most_common(1):
            if 2 * texts > max(counts["records"], _FEWEST_RENDERED) and not settings.is_given("split_special_tokens"):
                raise UserError(
                    f"most texts spell the special token {token!r}, as text does that a template has rendered; set "
                    "tokenizer.split_special_tokens to false to give it its id, or to true to cut it up as text"
                )

    def warnings(self, counts: Counter[str], settings: PretrainedSettings) -> Iterator[str]:
        if texts := counts["decomposed_hangul"]:
            yield f"{texts:,} texts hold decomposed Hangul, unknown to most tokenizers; set clean.normalize: hangul"
        spelt = _spelt_specials(counts)
        if spelt and not settings.is_given("split_special_tokens"):
            yield (
                f"{spelt.total():,} texts spell a special token, such as {spelt.most_common(1)[0][0]!r}, which is cut "
                "up as text; set tokenizer.split_special_tokens to false to give it its id, or to true to confirm"
            )
        if counts["dropped"]:
            lost = [name.removeprefix(_DROPPED) for name, _ in counts.most_common() if name.startswith(_DROPPED)]
            yield (
                f"{counts['dropped']:,} characters are lost, such as {', '.join(map(repr, lost[:_CHARACTERS_NAMED]))}: "
                f"{settings.source} has neither a token for them nor an unknown token"
            )
        if (rate := counts["oov_tokens"] / (counts["tokens"] or 1)) > _MANY_UNKNOWN:
            yield f"{rate:.1%} of the tokens are unknown to {settings.source}; it may not suit this text"

    def own_vocabulary(self, settings: PretrainedSettings) -> Vocabulary:
        return pretrained_vocabulary(load_pretrained(settings))

    def join(self, tokens: list[str], settings: PretrainedSettings) -> str:
        library = load_pretrained(settings).library
        ids = [index for index in map(library.token_to_id, tokens) if index is not None]
        return str(library.decode(ids, skip_special_tokens=False))


def load_pretrained(settings: PretrainedSettings) -> LoadedTokenizer:
    """Load a tokenizer once a process, however many threads ask, and again if its local files have changed."""
    place, languages = settings._stored_in or settings.source or "", tuple(settings.languages.items())
    candidates = [place, storage.join(place, TOKENIZER_JSON), storage.join(place, VOCAB_TXT)]
    stamps = tuple(file for path in candidates if os.path.isfile(path) for file in storage.match(path))
    with _loading:
        return _load(
            place, bool(settings._stored_in), settings.revision, languages, settings.split_special_tokens, stamps
        )


@lru_cache(maxsize=3)
def _load(
    place: str,
    is_stored: bool,
    revision: str | None,
    languages: tuple[tuple[str, str], ...],
    splits_specials: bool,
    stamps: tuple[storage.FileInfo, ...],
) -> LoadedTokenizer:
    files = read_stored(place) if is_stored else resolve(place, revision, dict(languages))
    return LoadedTokenizer(files, splits_specials)


def _spelt_specials(counts: Counter[str]) -> Counter[str]:
    return Counter({name.removeprefix(_SPELT): count for name, count in counts.items() if name.startswith(_SPELT)})


def _has_decomposed_hangul(texts: pa.StringArray) -> Array:
    """Whether a conjoining consonant (U+1100...) stands before a conjoining vowel (U+1140...)."""
    bounds, data = utf8(texts)
    leads = np.flatnonzero(data[:-5] == 0xE1)
    found = leads[(data[leads + 1] == 0x84) & (data[leads + 3] == 0xE1) & (data[leads + 4] == 0x85)]
    return np.isin(np.arange(len(texts)), np.searchsorted(bounds, found, "right") - 1)
