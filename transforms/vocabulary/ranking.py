"""Ranking counts into a vocabulary: each partition puts forward a shortlist, and one task ranks those together."""

import uuid
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import storage
from ..core import deserialize, serialize
from ..core.arrays import Array, to_numpy
from .counting import NO_COUNTS
from .forgetting import forget, holds_name
from .rules import VocabularyRules
from .vocabulary import Vocabulary, VocabularyStats

_ROWS_HELD = 500_000


@dataclass(frozen=True)
class Shortlist:
    """One partition's candidates for an id, and the totals of all its tokens."""

    counts: bytes | str
    """The candidates' counts as a serialized batch, or the path of one."""
    spectrum: Counter[int]
    """How many distinct tokens had each count."""
    eligible: int
    """How many new tokens are frequent enough for an id."""
    characters: Counter[str]
    """What a trainer needs for its alphabet."""

    def load(self) -> pa.RecordBatch:
        return deserialize(storage.read(self.counts) if isinstance(self.counts, str) else self.counts)

    def stored(self, folder: str) -> "Shortlist":
        """The same shortlist, with its counts in a file."""
        path = storage.join(folder, f"{uuid.uuid4().hex}.arrow")
        storage.write(path, self.counts)
        return replace(self, counts=path)


def shortlist(counts: pa.RecordBatch, rules: VocabularyRules) -> Shortlist:
    """Reduce one partition's counts to those that the final ranking needs."""
    spectrum = Counter({each["values"]: each["counts"] for each in pc.value_counts(counts["count"]).to_pylist()})
    candidates, eligible = _candidates(counts, rules)
    characters = rules.trainer.count_characters(counts) if rules.trainer else Counter()
    return Shortlist(bytes(serialize(candidates)), spectrum, eligible, characters)


def build_vocabulary(shortlists: list[Shortlist], rules: VocabularyRules) -> Vocabulary:
    """Give ids to the commonest tokens, or to the pieces that are learnt from them."""
    counts = _combine(shortlists, rules)
    if rules.parent and rules.names_to_forget:
        rules = replace(rules, parent=forget(rules.parent, rules.names_to_forget))
    if rules.trainer:
        characters = Counter[str]()
        for each in shortlists:
            characters.update(each.characters)
        counts = rules.trainer.train(counts, characters, rules)
        eligible = np.flatnonzero(~_is_taken(counts, rules))
        chosen, candidates = eligible[: rules.space], len(eligible)
    else:
        chosen = _best(counts, np.flatnonzero(~_is_taken(counts, rules)), rules.space)
        candidates = sum(each.eligible for each in shortlists)

    words, special_tokens = counts["token"].take(chosen), rules.lay_out_ids(len(chosen))
    if rules.parent:
        tokens = pa.concat_arrays([rules.parent.tokens, words])
    else:
        tokens = pa.concat_arrays([pa.array(rules.head, pa.string()), words, pa.array(rules.tail, pa.string())])
    frequencies = to_numpy(counts["count"].take(pc.index_in(tokens, counts["token"])).fill_null(0)).copy()
    frequencies[special_tokens.reserved] = 0
    spectrum = sum((each.spectrum for each in shortlists), Counter[int]())
    stats = VocabularyStats(spectrum=dict(sorted(spectrum.items())), left_out=candidates - len(chosen))
    details = None
    if "detail" in counts.schema.names:
        inherited = rules.parent.details if rules.parent else None
        details = np.append(
            np.zeros(len(rules.head)) if inherited is None else inherited, to_numpy(counts["detail"])[chosen]
        )
    return Vocabulary(tokens, frequencies, special_tokens, stats, details)


def _candidates(counts: pa.RecordBatch, rules: VocabularyRules) -> tuple[pa.RecordBatch, int]:
    """Keep only the rows that could be needed for the vocabulary, whatever the other partitions hold.

    Also returns how many new tokens are frequent enough for an id.
    """
    if rules.trainer:
        return rules.trainer.sample(counts), 0
    is_taken = _is_taken(counts, rules)
    eligible = np.flatnonzero(~is_taken & (to_numpy(counts["count"]) >= rules.settings.min_frequency))
    rows = np.concatenate([_best_with_ties(counts, eligible, rules.space), np.flatnonzero(is_taken)])
    return counts.take(rows), len(eligible)


def _combine(shortlists: list[Shortlist], rules: VocabularyRules) -> pa.RecordBatch:
    """Join the shortlists, thinning them as they come, so that memory does not grow with their number."""
    held = [NO_COUNTS]
    for each in shortlists:
        held.append(each.load())
        if sum(map(len, held)) > _ROWS_HELD + 2 * len(held[0]):
            held = [_candidates(pa.concat_batches(held), rules)[0]]
    return pa.concat_batches(held)


def _is_taken(counts: pa.RecordBatch, rules: VocabularyRules) -> Array:
    """Whether each token needs no new id, because it is reserved, the parent has it, or it is to be forgotten."""
    taken = rules.parent.tokens if rules.parent else pa.array([*rules.head, *rules.tail])
    # With buckets the unknown token may have no id of its own, but text that spells it must still not get one.
    unlisted = pa.array([rules.settings.oov_token] if rules.lay_out_ids(0).buckets else [], pa.string())
    is_taken = to_numpy(pc.is_in(counts["token"], pa.concat_arrays([taken, unlisted])))
    return np.asarray(is_taken | holds_name(counts["token"], rules.names_to_forget, bool(rules.trainer)))


def _best_with_ties(counts: pa.RecordBatch, rows: Array, space: int | None) -> Array:
    """Choose the best `space` of `rows`, and any that tie with the last of them. The result is not sorted."""
    if space is None or len(rows) <= space or not space:
        return rows[:space]
    frequencies, first = to_numpy(counts["count"])[rows], to_numpy(counts["first"])[rows]
    least = np.sort(frequencies)[-space]  # np.partition is many times slower where most values are equal
    is_above, is_level = frequencies > least, frequencies == least
    last = space - int(is_above.sum()) - 1
    near: Array = rows[is_above | (is_level & (first <= np.partition(first[is_level], last)[last]))]
    return near


def _best(counts: pa.RecordBatch, rows: Array, space: int | None) -> Array:
    """Choose the best `space` of `rows`, sorted by count and then by where they were first seen."""
    rows = _best_with_ties(counts, rows, space)
    # Batches that a user made have no order among them, so their places can be equal.
    keys = [("count", "descending"), ("first", "ascending"), ("token", "ascending")]
    best: Array = rows[to_numpy(pc.sort_indices(counts.take(rows), keys))[:space]]
    return best
