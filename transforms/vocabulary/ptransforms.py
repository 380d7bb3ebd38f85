"""Counting, ranking and lookup as Beam transforms."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import apache_beam as beam
import pyarrow as pa

from .. import storage
from ..batches import Upstream
from ..batches.columns import TRAIN
from ..errors import UserError
from ..plumbing import Gather, Grouping, GroupRows, Step
from ..tokenizing import TokenizerSettings, encode
from .counting import count_batch, merge_counts
from .ranking import Shortlist, build_vocabulary, shortlist
from .rules import VocabularyRules
from .settings import VocabularySettings
from .vocabulary import Vocabulary


@dataclass(eq=False)
class CountTokens(beam.PTransform):
    """Counts the tokens of these splits.

    Batches with `tokens` -> batches of `token`, `count` and `first` (where it was first seen), with one row a token.
    """

    splits: tuple[str, ...] = (TRAIN,)
    grouping: Grouping = field(default_factory=Grouping)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        counts = batches | Step(count_batch, self.splits, self.grouping.partitions)
        return counts | GroupRows(self.grouping, merge_counts)


@dataclass(eq=False)
class BuildVocabulary(beam.PTransform):
    """Ranks counted tokens into a vocabulary, trains subword pieces on them, or takes a pretrained tokenizer's own.

    The output of `CountTokens` -> one `Vocabulary`. `tokenizer` defaults to the settings of the `Tokenize` before it.
    `special_tokens` reserves [CLS], [SEP] and [MASK]. A `parent`, which is a `Vocabulary` or its path, is extended.
    Given a `staging` folder, the candidates wait there in files and not in one worker's memory. Trained
    pieces include the `placeholders`, which are those of `CleanSettings`.
    """

    settings: VocabularySettings = field(default_factory=VocabularySettings)
    tokenizer: TokenizerSettings | None = None
    special_tokens: bool = False
    parent: Vocabulary | str | None = None
    staging: str | None = None
    placeholders: tuple[str, ...] = ()

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        parent = self.parent or _find_parent(self.settings)
        builder = _Builder(
            VocabularyRules(self.settings, self.special_tokens, placeholders=self.placeholders), self.tokenizer, parent
        )
        replace(builder, parent=None).check()
        shortlists = counts | Step(builder.shortlist, self.staging, output=Any)
        return shortlists | Gather() | Step(builder.build_vocabulary, output=Any)


@dataclass(eq=False)
class Encode(beam.PTransform):
    """Looks up the tokens' ids.

    Batches with `tokens` -> batches with ragged `input_ids`. `vocabulary` is a `Vocabulary`, the path of a
    vocabulary.parquet, or the output of `BuildVocabulary`.
    """

    vocabulary: Any
    keep_tokens: bool = False

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(_encode, as_argument(self.vocabulary), self.keep_tokens)


def as_argument(vocabulary: Any) -> Any:
    """A vocabulary in any of the forms that `Encode` takes, as an argument for a step."""
    return beam.pvalue.AsSingleton(vocabulary) if isinstance(vocabulary, beam.PCollection) else vocabulary


def load_vocabulary(argument: Vocabulary | str) -> Vocabulary:
    """The vocabulary that such an argument stands for. A file is parsed again only if it has changed."""
    if not isinstance(argument, str):
        return argument
    if storage.is_remote(argument):
        return _download(argument, tuple(storage.match(storage.escape(argument))))
    return _parse(storage.read(argument))


@lru_cache(maxsize=2)
def _download(url: str, size_and_time: object) -> Vocabulary:
    return Vocabulary.from_parquet(storage.read(url))


_parse = lru_cache(maxsize=2)(Vocabulary.from_parquet)


def _encode(batch: pa.RecordBatch, vocabulary: Vocabulary | str, keep_tokens: bool) -> pa.RecordBatch:
    return encode(batch, load_vocabulary(vocabulary), keep_tokens)


def _find_parent(settings: VocabularySettings) -> str | None:
    """The vocabulary file that `reuse` or `extend` names. Only the job knows datasets by their names and tags."""
    if not (named := settings.reuse or settings.extend):
        return None
    found = next(filter(storage.exists, [named, storage.join(named, "vocabulary.parquet")]), None)
    if not found:
        raise UserError(f"BuildVocabulary: {named} is neither a version's folder nor a vocabulary file")
    return found


@dataclass(frozen=True)
class _Builder:
    """The two steps of `BuildVocabulary`. The tokenizer may be known only from the batches, as they run."""

    rules: VocabularyRules
    tokenizer: TokenizerSettings | None
    parent: Vocabulary | str | None

    def check(self) -> None:
        """Refuse settings that contradict each other. The size is checked later, once any parent is loaded."""
        rules = self._rules(self.tokenizer)
        replace(rules, settings=rules.settings.updated(max_size=None)).check()

    def shortlist(self, counts: pa.RecordBatch, staging: str | None) -> tuple[Shortlist, Upstream]:
        upstream = Upstream.of(counts)
        listed = shortlist(counts, self._rules(self._tokenizer([upstream])))
        return listed.stored(staging) if staging else listed, upstream

    def build_vocabulary(self, listed: list[tuple[Shortlist, Upstream]]) -> Vocabulary:
        shortlists, upstream = [each for each, _ in listed], [each for _, each in listed]
        settings, tokenizer = self.rules.settings, self._tokenizer(upstream)
        if settings.is_given("fit_on") and any(
            set(each.counted_splits or settings.fit_on) != set(settings.fit_on) for each in upstream
        ):
            raise UserError("BuildVocabulary gets the counts of other splits than fit_on; give those to CountTokens")
        if settings.reuse and self.parent:
            return load_vocabulary(self.parent)
        if tokenizer and tokenizer.entry.is_pretrained:
            return tokenizer.entry.own_vocabulary(tokenizer)
        rules = self._rules(tokenizer)
        rules.check()
        return build_vocabulary(shortlists, rules)

    def _tokenizer(self, upstream: list[Upstream]) -> TokenizerSettings | None:
        noted = next((each.tokenizer for each in upstream if each.tokenizer), None)
        return self.tokenizer or (TokenizerSettings.model_validate(noted) if noted else None)

    def _rules(self, tokenizer: TokenizerSettings | None) -> VocabularyRules:
        parent = load_vocabulary(self.parent) if self.parent else None
        return replace(self.rules, parent=parent, trainer=tokenizer.entry.trainer(tokenizer) if tokenizer else None)
