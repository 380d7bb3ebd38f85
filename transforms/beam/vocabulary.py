"""Counting, ranking and lookup as Beam transforms."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import apache_beam as beam
import pyarrow as pa

from .. import storage
from ..core import Batch
from ..core.columns import TRAIN
from ..errors import UserError
from ..tokenizers.encode import encode
from ..tokenizers.settings import TokenizerSettings
from ..vocabulary.counting import count_batch, merge_counts
from ..vocabulary.ranking import Shortlist, build_vocabulary, shortlist
from ..vocabulary.rules import VocabularyRules
from ..vocabulary.settings import VocabularySettings
from ..vocabulary.vocabulary import Vocabulary
from .graph import Route, Transform, from_upstream, routes_to
from .grouping import Grouping, GroupRows
from .record_batches import BatchTransform, as_batches
from .steps import ArrowRows, Gather, Step
from .tokenizing import Tokenize


@dataclass(eq=False)
class CountTokens(Transform):
    """Counts the tokens of these splits.

    Batches with `tokens` -> batches of `token`, `count` and `first` (where it was first seen), with one row a token.
    """

    splits: tuple[str, ...] = (TRAIN,)
    grouping: Grouping = field(default_factory=Grouping)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        counts = as_batches(batches) | Step(count_batch, self.splits, self.grouping.partitions, output=ArrowRows)
        return counts | GroupRows(
            self.grouping, merge_counts, ArrowRows if batches.element_type is Batch else pa.RecordBatch
        )


@dataclass(eq=False)
class BuildVocabulary(beam.PTransform):
    """Ranks counted tokens into a vocabulary, trains subword pieces on them, or takes a pretrained tokenizer's own.

    The output of `CountTokens` -> one `Vocabulary`. `tokenizer` defaults to the settings of the `Tokenize` before it.
    `special_tokens` reserves [CLS], [SEP] and [MASK]. A `parent`, which is a `Vocabulary` or its path, is extended.
    Given a `spool` folder, the candidates wait there in files and not in one worker's memory. Trained
    pieces include the `placeholders`, which are those of `CleanSettings`.
    """

    settings: VocabularySettings = field(default_factory=VocabularySettings)
    tokenizer: TokenizerSettings | None = None
    special_tokens: bool = False
    parent: Vocabulary | str | None = None
    spool: str | None = None
    placeholders: tuple[str, ...] = ()

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        settings = self.settings
        counted = {each.splits for route in routes_to(counts) for each in route.all(CountTokens)}
        if settings.is_given("fit_on") and any(set(splits) != set(settings.fit_on) for splits in counted):
            raise UserError("BuildVocabulary gets the counts of other splits than fit_on; give those to CountTokens")
        tokenizer = self.tokenizer or from_upstream(counts, "their tokenizer", _subword_tokenizer)
        trainer = tokenizer.entry.trainer(tokenizer) if tokenizer else None
        rules = VocabularyRules(settings, self.special_tokens, trainer=trainer, placeholders=self.placeholders)
        replace(rules, settings=settings.updated(max_size=None)).check()  # the size waits until any parent is loaded
        builder = _Builder(rules, tokenizer, self.parent or _find_parent(settings))
        shortlists = counts | Step(builder.shortlist, self.spool, output=Any)
        return shortlists | Gather() | Step(builder.build_vocabulary, output=Any)


@dataclass(eq=False)
class Encode(BatchTransform):
    """Looks up the tokens' ids.

    Batches with `tokens` -> batches with ragged `input_ids`. `vocabulary` is a `Vocabulary`, the path of a
    vocabulary.parquet, or the output of `BuildVocabulary`.
    """

    vocabulary: Any
    keep_tokens: bool = False

    def expand_batches(self, batches: beam.PCollection) -> beam.PCollection:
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


def _encode(batch: Batch, vocabulary: Vocabulary | str, keep_tokens: bool) -> Batch:
    return encode(batch, load_vocabulary(vocabulary), keep_tokens)


def _find_parent(settings: VocabularySettings) -> str | None:
    """The vocabulary file that `reuse` or `extend` names. Only the job knows datasets by their names and tags."""
    if not (named := settings.reuse or settings.extend):
        return None
    found = next(filter(storage.exists, [named, storage.join(named, "vocabulary.parquet")]), None)
    if not found:
        raise UserError(f"BuildVocabulary: {named} is neither a version's folder nor a vocabulary file")
    return found


def _subword_tokenizer(route: Route) -> TokenizerSettings | None:
    """The settings of `Tokenize`, if they decide what kind of vocabulary is built."""
    tokenize = route.last(Tokenize)
    return tokenize.settings if tokenize and tokenize.settings.is_subword else None


@dataclass(frozen=True)
class _Builder:
    """The two steps of `BuildVocabulary`, which load any parent on the worker."""

    rules: VocabularyRules
    tokenizer: TokenizerSettings | None
    parent: Vocabulary | str | None

    def shortlist(self, counts: pa.RecordBatch, spool: str | None) -> Shortlist:
        listed = shortlist(counts, self._rules_with_parent())
        return listed.stored(spool) if spool else listed

    def build_vocabulary(self, shortlists: list[Shortlist]) -> Vocabulary:
        if self.rules.settings.reuse and self.parent:
            return load_vocabulary(self.parent)
        if self.tokenizer and self.tokenizer.entry.is_pretrained:
            return self.tokenizer.entry.own_vocabulary(self.tokenizer)
        rules = self._rules_with_parent()
        rules.check()
        return build_vocabulary(shortlists, rules)

    def _rules_with_parent(self) -> VocabularyRules:
        return replace(self.rules, parent=load_vocabulary(self.parent) if self.parent else None)
