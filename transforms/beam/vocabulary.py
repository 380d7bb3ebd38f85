"""Counting, ranking and lookup as Beam transforms."""

import threading
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import apache_beam as beam
import pyarrow as pa

from .. import storage
from ..core import Batch
from ..core.columns import TRAIN, TextField
from ..errors import UserError
from ..tokenizers.encode import encode
from ..tokenizers.kinds.pretrained.kind import Pretrained
from ..tokenizers.tokenizer import Tokenizer
from ..vocabulary.counting import count_batch, merge_counts
from ..vocabulary.ranking import Shortlist, build_vocabulary, shortlist
from ..vocabulary.rules import VocabularyRules
from ..vocabulary.settings import VocabularySettings
from ..vocabulary.vocabulary import Vocabulary
from .graph import Route, Transform, from_upstream, routes_to
from .grouping import Grouping, GroupRows
from .record_batches import BatchTransform, as_batches
from .steps import ArrowRows, Gather, Step
from .text import Tokenize

_loading = threading.Lock()


class FixedPath(str):
    """The path of a vocabulary file that never changes, so that each process reads it once."""


@dataclass(eq=False)
class CountTokens(Transform):
    """Counts the tokens of these splits, in all of a record's texts or only in `texts`.

    Batches with `tokens` -> batches of `token`, `count` and `first` (where it was first seen), with one row a token.
    """

    splits: tuple[str, ...] = (TRAIN,)
    grouping: Grouping = field(default_factory=Grouping)
    texts: tuple[TextField, ...] = ()

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        counts = as_batches(batches) | Step(_count, self.texts, self.splits, self.grouping.partitions, output=ArrowRows)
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
    tokenizer: Tokenizer | None = None
    special_tokens: bool = False
    parent: Vocabulary | str | None = None
    spool: str | None = None
    placeholders: tuple[str, ...] = ()

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        settings = self.settings
        if settings.expand:
            raise UserError("BuildVocabulary cannot expand a tokenizer, as that changes the tokens; use `malmoi run`")
        counted = {last.splits for route in routes_to(counts) if (last := route.last(CountTokens))}
        if settings.is_given("fit_on") and any(set(splits) != set(settings.fit_on) for splits in counted):
            raise UserError("BuildVocabulary gets the counts of other splits than fit_on; give those to CountTokens")
        tokenizer = self.tokenizer or from_upstream(counts, "their tokenizer", _subword_tokenizer)
        trainer = tokenizer.trainer if tokenizer else None
        rules = VocabularyRules(settings, self.special_tokens, trainer=trainer, placeholders=self.placeholders)
        replace(rules, settings=settings.updated(max_size=None)).check()  # the size waits until any parent is loaded
        builder = _Builder(rules, tokenizer, self.parent or _find_parent(settings))
        shortlists = counts | Step(builder.shortlist, self.spool, output=Any)
        return shortlists | Gather() | Step(builder.build_vocabulary, output=Any)


@dataclass(eq=False)
class Encode(BatchTransform):
    """Looks up the tokens' ids.

    Batches with `tokens` -> batches with ragged `input_ids`. `vocabulary` is a `Vocabulary`, the path of a
    vocabulary.parquet, or the output of `BuildVocabulary`. `texts` limits it to some of a record's texts.
    """

    vocabulary: Any
    keep_tokens: bool = False
    texts: tuple[TextField, ...] = ()

    def expand_batches(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(_encode, self.texts, as_argument(self.vocabulary), self.keep_tokens)


def as_argument(vocabulary: Any) -> Any:
    """A vocabulary in any of the forms that `Encode` takes, as an argument for a step."""
    return beam.pvalue.AsSingleton(vocabulary) if isinstance(vocabulary, beam.PCollection) else vocabulary


def load_vocabulary(argument: Vocabulary | str) -> Vocabulary:
    """The vocabulary that such an argument stands for. A file is parsed again only if it has changed."""
    if not isinstance(argument, str):
        return argument
    with _loading:
        if isinstance(argument, FixedPath):
            return _read(argument, None)
        if storage.is_remote(argument):
            return _read(argument, tuple(storage.match(storage.escape(argument))))
        return _parse(storage.read(argument))


@lru_cache(maxsize=4)
def _read(path: str, size_and_time: object) -> Vocabulary:
    return Vocabulary.from_parquet(storage.read(path))


_parse = lru_cache(maxsize=2)(Vocabulary.from_parquet)


def _count(batch: Batch, texts: tuple[TextField, ...], splits: tuple[str, ...], partitions: int) -> pa.RecordBatch:
    return count_batch(replace(batch, selected_fields=texts), splits, partitions)


def _encode(batch: Batch, texts: tuple[TextField, ...], vocabulary: Vocabulary | str, keep_tokens: bool) -> Batch:
    return batch.on_fields(texts, encode, load_vocabulary(vocabulary), keep_tokens)


def _find_parent(settings: VocabularySettings) -> str | None:
    """The vocabulary file that `reuse` or `extend` names. Only the job knows datasets by their names and tags."""
    if not (named := settings.reuse or settings.extend):
        return None
    found = next(filter(storage.exists, [named, storage.join(named, "vocabulary.parquet")]), None)
    if not found:
        raise UserError(f"BuildVocabulary: {named} is neither a version's folder nor a vocabulary file")
    return found


def _subword_tokenizer(route: Route) -> Tokenizer | None:
    """The settings of `Tokenize`, if they decide what kind of vocabulary is built."""
    tokenize = route.last(Tokenize)
    return tokenize.settings if tokenize and tokenize.settings.is_subword else None


@dataclass(frozen=True)
class _Builder:
    """The two steps of `BuildVocabulary`, which load any parent on the worker."""

    rules: VocabularyRules
    tokenizer: Tokenizer | None
    parent: Vocabulary | str | None

    def shortlist(self, counts: pa.RecordBatch, spool: str | None) -> Shortlist:
        listed = shortlist(counts, self._rules_with_parent())
        return listed.stored(spool) if spool else listed

    def build_vocabulary(self, shortlists: list[Shortlist]) -> Vocabulary:
        if self.rules.settings.reuse and self.parent:
            return load_vocabulary(self.parent)
        if isinstance(self.tokenizer, Pretrained):
            return self.tokenizer.own_vocabulary()
        rules = self._rules_with_parent()
        rules.check()
        return build_vocabulary(shortlists, rules)

    def _rules_with_parent(self) -> VocabularyRules:
        return replace(self.rules, parent=load_vocabulary(self.parent) if self.parent else None)
