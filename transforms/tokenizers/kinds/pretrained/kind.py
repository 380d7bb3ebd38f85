"""`kind: pretrained`: a model's own tokenizer."""

import datetime
import os
import posixpath
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, Self

import pyarrow as pa
from pydantic import Field, JsonValue, model_validator

from .... import storage
from ....cleaning.cleaner import Cleaner
from ....cleaning.normalizing import Normalize, count_decomposed_hangul
from ....cleaning.step import CleaningStep
from ....core import Batch, Stats, Tokens
from ....errors import UserError
from ....settings import IsPath
from ....vocabulary.settings import VocabularySettings
from ....vocabulary.vocabulary import Vocabulary
from ...huggingface import SERVE_OTHERWISE, TOKENIZER_JSON, VOCAB_TXT, Export
from ...tokenizer import Tokenizer
from .files import CHAT_TEMPLATE, TOOLS_TEMPLATE, is_hub_name, read_stored, resolve
from .tokenizer import LoadedTokenizer, pretrained_vocabulary

_FEWEST_RENDERED = 10
_MANY_UNKNOWN = 0.05
_DROPPED, _SPELT, _CHARACTERS_NAMED = "dropped:", "spelt:", 10
_loading = threading.Lock()


class Pretrained(Tokenizer):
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

    ignored = {
        "clean": ("stopwords", "min_token_length"),
        "vocabulary": tuple(
            key for key in VocabularySettings.model_fields if key not in ("reuse", "extend", "expand", "forget")
        ),
    }
    defaults = {"clean": {"normalize": "hangul"}}
    is_subword = is_pretrained = True
    sets_placeholders_apart = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.source:
            raise ValueError("kind pretrained needs source: a hub name, tokenizer.json, vocab.txt or folder")
        return self

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("tokenizers",)

    @property
    def description(self) -> str:
        return f"{super().description} ({posixpath.basename(self.source or '')})"

    def fetch_files(self) -> dict[str, bytes]:
        """The files that it is made from, by name. Workers get them from the job, and the version stores them."""
        files = resolve(self.source or "", self.revision, self.languages)
        if self.chat_template:
            files.pop(TOOLS_TEMPLATE, None)
            files[CHAT_TEMPLATE] = storage.read_setting("tokenizer.chat_template", self.chat_template).encode()
        return files

    def reading_from(self, folder: str) -> Self:
        located = self.model_copy()
        located._stored_in = folder
        return located

    def without_location(self) -> dict[str, Any]:
        """What its files hold decides the tokens, and not where they lie."""
        return self.model_dump(mode="json", exclude={"source", "revision", "chat_template"})

    @property
    def languages(self) -> dict[str, str]:
        return {key: code for key in ("src_lang", "tgt_lang") if (code := getattr(self, key))}

    def load(self) -> LoadedTokenizer:
        """Load it once a process, however many threads ask, and again if its local files have changed."""
        place, languages = self._stored_in or self.source or "", tuple(self.languages.items())
        stamps = () if self._stored_in else _stamps(place)  # stored files never change
        with _loading:
            return _load(place, bool(self._stored_in), self.revision, languages, self.split_special_tokens, stamps)

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        return self.load().split(texts, offsets)

    def tokenize(self, batch: Batch, cleaner: Cleaner, offsets: bool = False, for_counting: bool = True) -> Batch:
        for field in batch.text_fields("text") if len(batch) else ():
            texts = batch[field.text].cast(pa.string()).fill_null("")
            batch = batch.add_stats(Stats(problems=self._count_problems(texts)))
        batch = super().tokenize(batch, cleaner, offsets)
        return replace(batch, has_special_tokens=True) if self.gives_special_tokens else batch

    @property
    def gives_special_tokens(self) -> bool:
        return not self.split_special_tokens

    def _count_problems(self, texts: pa.StringArray) -> Counter[str]:
        """Count what it may serve badly in these texts. `check_problems` and `warnings` get the totals."""
        dropped = self.load().dropped_characters(texts)
        problems = Counter({_DROPPED + character: count for character, count in dropped.most_common(_CHARACTERS_NAMED)})
        if self.split_special_tokens:
            problems.update(_SPELT + token for token in self.load().spelt_specials(texts))
        return problems + Counter(dropped=dropped.total(), decomposed_hangul=count_decomposed_hangul(texts))

    def check_language(self, key: str) -> None:
        """Raise UserError if it marks texts with their language, and this key, such as `src_lang`, is unknown."""
        if self.load().config.get(key, "") is None:
            raise UserError(
                f"{self.source} marks each text with the code of its language, and {key} is unknown; set "
                "tokenizer.src_lang and tokenizer.tgt_lang, such as ko_KR for mBART or kor_Hang for NLLB"
            )

    def check_problems(self, counts: Counter[str]) -> None:
        """Raise UserError if the totals, with the number of `records`, show that the settings are wrong."""
        for token, texts in _spelt_specials(counts).most_common(1):
            if 2 * texts > max(counts["records"], _FEWEST_RENDERED) and not self.is_given("split_special_tokens"):
                raise UserError(
                    f"most texts contain the special token {token!r}, as if a template had rendered them; set "
                    "tokenizer.split_special_tokens to false to give it its id, or to true to cut it up as text"
                )

    def warnings(self, counts: Counter[str]) -> Iterator[str]:
        """Warnings about a finished run, from the totals of its problems and of `tokens` and `oov_tokens`."""
        if texts := counts["decomposed_hangul"]:
            yield f"{texts:,} texts hold decomposed Hangul, unknown to most tokenizers; set clean.normalize: hangul"
        spelt = _spelt_specials(counts)
        if spelt and not self.is_given("split_special_tokens"):
            yield (
                f"{spelt.total():,} texts contain a special token, such as {spelt.most_common(1)[0][0]!r}, which is "
                "cut up as text; set tokenizer.split_special_tokens to false to give it its id, or to true to confirm"
            )
        if counts["dropped"]:
            lost = [name.removeprefix(_DROPPED) for name, _ in counts.most_common() if name.startswith(_DROPPED)]
            yield (
                f"{counts['dropped']:,} characters are lost, such as {', '.join(map(repr, lost[:_CHARACTERS_NAMED]))}: "
                f"{self.source} has neither a token for them nor an unknown token"
            )
        if (rate := counts["oov_tokens"] / (counts["tokens"] or 1)) > _MANY_UNKNOWN:
            yield f"{rate:.1%} of the tokens are unknown to {self.source}; it may not suit this text"

    def export(self, vocabulary: Vocabulary, cleaner: Cleaner) -> Export:
        """No further files, since the version stores the model's own."""
        names = ", ".join(f"clean.{key}" for step in cleaner.steps if step.changes_ids for key in _keys_to_note(step))
        return Export(
            {}, f"is the model's own, without {names}; clean the text first, or {SERVE_OTHERWISE}" if names else None
        )

    def own_vocabulary(self) -> Vocabulary:
        return pretrained_vocabulary(self.load())

    def join(self, tokens: list[str]) -> str:
        library = self.load().library
        ids = [index for index in map(library.token_to_id, tokens) if index is not None]
        return str(library.decode(ids, skip_special_tokens=False))


def _keys_to_note(step: CleaningStep) -> list[str]:
    """The keys that switch a step on. Composing Hangul only mends text, and so gets no note."""
    if isinstance(step, Normalize):
        return ["normalize"] * (step.normalize not in ("none", "hangul")) + ["lowercase"] * step.lowercase
    return [step.name]


def _stamps(source: str) -> tuple[storage.FileInfo, ...]:
    """The sizes and times of a tokenizer's local files."""
    candidates = [source, storage.join(source, TOKENIZER_JSON), storage.join(source, VOCAB_TXT)]
    return tuple(file for path in candidates if os.path.isfile(path) for file in storage.match(path))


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
