"""Counting, ranking and lookup as Beam transforms."""

import threading
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import apache_beam as beam
import pyarrow as pa

from .. import storage
from ..batches import TRAIN
from ..plumbing.grouping import Grouping, GroupRows
from ..plumbing.steps import Gather, Step
from ..tokenizing.pretrained import load_pretrained
from ..tokenizing.settings import TokenizerSettings
from .counting import count_batch, merge_counts
from .lookup import encode
from .pretrained import pretrained_vocabulary
from .ranking import Recipe, Shortlist, build_vocabulary, shortlist
from .settings import VocabularySettings
from .vocabulary import Vocabulary

_loading = threading.Lock()


@dataclass(eq=False)
class CountTokens(beam.PTransform):
    """Batches with `tokens` -> batches of `token`, `count` and `first`, in which each token of `splits` stands once."""

    splits: tuple[str, ...] = (TRAIN,)
    grouping: Grouping = field(default_factory=Grouping)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        counts = batches | Step(count_batch, self.splits, self.grouping.partitions)
        return counts | GroupRows(self.grouping, merge_counts)


@dataclass(eq=False)
class BuildVocabulary(beam.PTransform):
    """Counts -> one `Vocabulary`. `special_tokens` reserves [CLS], [SEP] and [MASK]; a `parent` is extended.

    For WordPiece the vocabulary is trained, and for a pretrained tokenizer it is the tokenizer's own. Given a
    `staging` folder, the candidates wait there in files and not in one worker's memory.
    """

    settings: VocabularySettings = field(default_factory=VocabularySettings)
    tokenizer: TokenizerSettings = field(default_factory=TokenizerSettings)
    special_tokens: bool = False
    parent: Vocabulary | str | None = None
    staging: str | None = None

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        recipe = Recipe(self.settings, self.tokenizer, self.special_tokens)
        return (
            counts
            | Step(_shortlist, recipe, self.parent, self.staging, output=Any)
            | Gather()
            | Step(_build_vocabulary, recipe, self.parent, output=Any)
        )


@dataclass(eq=False)
class Encode(beam.PTransform):
    """Batches with `tokens` -> batches with ragged `input_ids`.

    `vocabulary` is a `Vocabulary`, the path of a vocabulary.parquet, or the output of `BuildVocabulary`.
    """

    vocabulary: Any
    keep_tokens: bool = False

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(_encode, as_argument(self.vocabulary), self.keep_tokens)


def as_argument(vocabulary: Any) -> Any:
    return beam.pvalue.AsSingleton(vocabulary) if isinstance(vocabulary, beam.PCollection) else vocabulary


def resolve(vocabulary: Vocabulary | str) -> Vocabulary:
    """A vocabulary given by its path is read once a process."""
    if not isinstance(vocabulary, str):
        return vocabulary
    with _loading:
        return _load(vocabulary)


@lru_cache(maxsize=2)
def _load(path: str) -> Vocabulary:
    return Vocabulary.from_parquet(storage.read(path))


def _with_parent(recipe: Recipe, parent: Vocabulary | str | None) -> Recipe:
    return Recipe(recipe.settings, recipe.tokenizer, recipe.special_tokens, resolve(parent) if parent else None)


def _shortlist(
    counts: pa.RecordBatch, recipe: Recipe, parent: Vocabulary | str | None, staging: str | None
) -> Shortlist:
    listed = shortlist(counts, _with_parent(recipe, parent))
    return listed.stored(staging) if staging else listed


def _build_vocabulary(shortlists: list[Shortlist], recipe: Recipe, parent: Vocabulary | str | None) -> Vocabulary:
    if recipe.tokenizer.kind == "pretrained":
        return pretrained_vocabulary(load_pretrained(recipe.tokenizer))
    return build_vocabulary(shortlists, _with_parent(recipe, parent))


def _encode(batch: pa.RecordBatch, vocabulary: Vocabulary | str, keep_tokens: bool) -> pa.RecordBatch:
    return encode(batch, resolve(vocabulary), keep_tokens)
