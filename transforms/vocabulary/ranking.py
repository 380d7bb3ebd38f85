"""Counts -> a vocabulary: each partition puts forward a shortlist, and the shortlists are ranked together."""

import uuid
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import storage
from ..arrays import Array, to_numpy
from ..batches import deserialize, serialize
from ..errors import UserError
from ..tokenizing.settings import TokenizerSettings
from . import training
from .counting import NO_COUNTS
from .settings import VocabularySettings
from .vocabulary import Census, Scheme, Template, Vocabulary

_ROWS_HELD = 500_000
_BERT_TEMPLATES = [
    Template(gaps=[[(2, 0)], [(3, 0)]], type_ids=[0]),
    Template(gaps=[[(2, 0)], [(3, 0)], [(3, 1)]], type_ids=[0, 1]),
]


@dataclass(frozen=True)
class Recipe:
    """All that decides a vocabulary but the counts."""

    settings: VocabularySettings
    tokenizer: TokenizerSettings = field(default_factory=TokenizerSettings)
    special_tokens: bool = False
    parent: Vocabulary | None = None

    def __post_init__(self) -> None:
        if self.tokenizer.kind == "wordpiece" and (ignored := self.settings.changed(["oov", "oov_buckets"])):
            raise UserError(f"WordPiece has one unknown token, with the id 1; remove vocabulary.{ignored[0]}")
        if self.special_tokens and self.settings.oov == "last" and not self.parent:
            raise UserError(
                "with special tokens the unknown token has the id 1; remove vocabulary.oov: last, "
                "or set sequence.add_special_tokens: false"
            )

    @property
    def has_specials(self) -> bool:
        return self.special_tokens or self.tokenizer.kind == "wordpiece"

    @property
    def head(self) -> list[str]:
        """The reserved tokens before the words."""
        pad, unknown = self.settings.pad_token, self.settings.oov_token
        if self.has_specials:
            return list(dict.fromkeys([pad, unknown, "[CLS]", "[SEP]", "[MASK]", *self.tokenizer.special_tokens]))
        return [pad, unknown] if self.settings.oov == "first" else [pad]

    @property
    def tail(self) -> list[str]:
        """The reserved tokens behind the words. A bucket's name has a space, so no word is spelt like it."""
        buckets = [f"{self.settings.oov_token} {bucket}" for bucket in range(self.settings.oov_buckets)]
        return buckets or ([self.settings.oov_token] if self.settings.oov == "last" else [])

    @property
    def room(self) -> int | None:
        """How many tokens may get a new id."""
        settings = self.settings
        taken = len(self.parent) if self.parent else len(self.head) + len(self.tail)
        if settings.max_size is not None and settings.max_size < taken + (not self.parent):
            raise UserError(
                f"vocabulary.max_size is {settings.max_size}, but it counts all ids, and {taken} are "
                f"{'in the parent' if self.parent else 'reserved'} already; raise it"
            )
        limits = [settings.max_size and settings.max_size - taken, settings.max_new_tokens if self.parent else None]
        return min((limit for limit in limits if limit is not None), default=None)


@dataclass(frozen=True)
class Shortlist:
    """One partition's candidates, and what is needed of its other tokens."""

    counts: bytes | str
    """A serialized batch, or the path of one."""
    spectrum: Counter[int]
    eligible: int
    characters: Counter[str]

    def load(self) -> pa.RecordBatch:
        return deserialize(storage.read(self.counts) if isinstance(self.counts, str) else self.counts)

    def stored(self, folder: str) -> "Shortlist":
        path = storage.join(folder, f"{uuid.uuid4().hex}.arrow")
        storage.write(path, self.counts)
        return replace(self, counts=path)


def shortlist(counts: pa.RecordBatch, recipe: Recipe) -> Shortlist:
    spectrum = Counter({each["values"]: each["counts"] for each in pc.value_counts(counts["count"]).to_pylist()})
    candidates, eligible = _candidates(counts, recipe)
    characters = training.count_characters(counts) if recipe.tokenizer.kind == "wordpiece" else Counter()
    return Shortlist(bytes(serialize(candidates)), spectrum, eligible, characters)


def _candidates(counts: pa.RecordBatch, recipe: Recipe) -> tuple[pa.RecordBatch, int]:
    """The rows that may still matter whatever other rows there are; and how many new tokens are frequent enough."""
    if recipe.tokenizer.kind == "wordpiece":
        return training.sample_words(counts), 0
    is_old = _is_old(counts, recipe)
    eligible = np.flatnonzero(~is_old & (to_numpy(counts["count"]) >= recipe.settings.min_frequency))
    rows = np.concatenate([_near_best(counts, eligible, recipe.room), np.flatnonzero(is_old)])
    return counts.take(rows), len(eligible)


def _combine(shortlists: list[Shortlist], recipe: Recipe) -> pa.RecordBatch:
    """Thinned as they come, so that memory does not grow with the number of partitions."""
    held = [NO_COUNTS]
    for each in shortlists:
        held.append(each.load())
        if sum(map(len, held)) > _ROWS_HELD + 2 * len(held[0]):
            held = [_candidates(pa.concat_batches(held), recipe)[0]]
    return pa.concat_batches(held)


def build_vocabulary(shortlists: list[Shortlist], recipe: Recipe) -> Vocabulary:
    counts = _combine(shortlists, recipe)
    if recipe.tokenizer.kind == "wordpiece":
        characters = Counter[str]()
        for each in shortlists:
            characters.update(each.characters)
        counts = training.train(counts, characters, recipe.head, recipe.settings, recipe.tokenizer)
        eligible = np.flatnonzero(~_is_old(counts, recipe))
        chosen, candidates = eligible[: recipe.room], len(eligible)
    else:
        chosen = _best(counts, np.flatnonzero(~_is_old(counts, recipe)), recipe.room)
        candidates = sum(each.eligible for each in shortlists)

    words, head, tail = counts["token"].take(chosen), recipe.head, recipe.tail
    if recipe.parent:
        tokens, scheme = pa.concat_arrays([recipe.parent.tokens, words]), recipe.parent.scheme
    else:
        tokens = pa.concat_arrays([pa.array(head, pa.string()), words, pa.array(tail, pa.string())])
        scheme = _scheme(recipe, len(head) + len(words))
    frequencies = to_numpy(counts["count"].take(pc.index_in(tokens, counts["token"])).fill_null(0)).copy()
    frequencies[scheme.reserved] = 0
    spectrum = sum((each.spectrum for each in shortlists), Counter[int]())
    census = Census(spectrum=dict(sorted(spectrum.items())), left_out=candidates - len(chosen))
    return Vocabulary(tokens, frequencies, scheme, census)


def _is_old(counts: pa.RecordBatch, recipe: Recipe) -> Array:
    old = recipe.parent.tokens if recipe.parent else pa.array([*recipe.head, *recipe.tail])
    scheme = recipe.parent.scheme if recipe.parent else _scheme(recipe, 0)
    # With buckets in its place the unknown token has no id, and still is no word.
    unlisted = pa.array([recipe.settings.oov_token] if scheme.buckets else [], pa.string())
    return to_numpy(pc.is_in(counts["token"], pa.concat_arrays([old, unlisted])))


def _near_best(counts: pa.RecordBatch, rows: Array, room: int | None) -> Array:
    """Of `rows`, those that fit and any that tie with the last of them, unsorted."""
    if room is None or len(rows) <= room or not room:
        return rows[:room]
    frequencies, first = to_numpy(counts["count"])[rows], to_numpy(counts["first"])[rows]
    least = np.partition(frequencies, -room)[-room]
    is_above, is_level = frequencies > least, frequencies == least
    last = room - int(is_above.sum()) - 1
    near: Array = rows[is_above | (is_level & (first <= np.partition(first[is_level], last)[last]))]
    return near


def _best(counts: pa.RecordBatch, rows: Array, room: int | None) -> Array:
    """Of `rows`, those that fit: by count, then by first place."""
    rows = _near_best(counts, rows, room)
    # Batches that a user made have no order among them, so their places can be equal.
    keys = [("count", "descending"), ("first", "ascending"), ("token", "ascending")]
    best: Array = rows[to_numpy(pc.sort_indices(counts.take(rows), keys))[:room]]
    return best


def _scheme(recipe: Recipe, end_of_words: int) -> Scheme:
    settings = recipe.settings
    has_unknown_first = recipe.has_specials or settings.oov == "first"
    has_unknown_last = settings.oov == "last" and not settings.oov_buckets
    return Scheme(
        unknown_id=1 if has_unknown_first else end_of_words if has_unknown_last else None,
        first_bucket=end_of_words if settings.oov_buckets else 0,
        buckets=settings.oov_buckets,
        drops_unknown=settings.oov == "drop",
        reserved=[*range(len(recipe.head)), *([end_of_words] if has_unknown_last else [])],
        separator_id=3 if recipe.has_specials else None,
        templates=_BERT_TEMPLATES if recipe.has_specials else [],
        wordpiece_prefix=recipe.tokenizer.wordpieces_prefix if recipe.tokenizer.kind == "wordpiece" else None,
    )
