"""Drift: how train's size, labels, lengths and tokens differ between two versions."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from malmoi.transforms.core.columns import TRAIN
from malmoi.transforms.tokenizers.readable import as_text
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from .manifest import Manifest, SplitCounts
from .statistics import Statistics

_TOKENS_COMPARED, _CHANGES_SHOWN = 50, 10
_MOST_INTEGER_CLASSES, _BINS = 24, 10
_PERCENTILES = (50, 90, 99)
_SHARP_LABEL_DRIFT = 0.25


class Change(NamedTuple):
    """A label's or token's fraction, before and after."""

    name: str
    before: float
    after: float


@dataclass(frozen=True)
class Drift:
    """From the version `since` to a later one. Distances are Jensen-Shannon's in base 2: 0 if alike, 1 if disjoint."""

    since: str
    records: tuple[int, int]
    lengths: dict[str, tuple[int, int]]
    """Percentiles of the records' lengths."""
    label_distance: float | None
    """None unless both have labels."""
    label_noise: float
    """About the distance that chance alone gives between two samples of these sizes."""
    labels: list[Change]
    token_distance: float | None
    """Among the tokens that are the commonest in either. None unless both have tokens."""
    tokens_risen: list[Change]
    tokens_fallen: list[Change]

    @property
    def has_sharp_label_drift(self) -> bool:
        return (self.label_distance or 0) > _SHARP_LABEL_DRIFT + self.label_noise

    @classmethod
    def between(cls, a: tuple[Manifest, Statistics], b: tuple[Manifest, Statistics]) -> "Drift":
        counts = [manifest.splits.get(TRAIN, SplitCounts()) for manifest, _ in (a, b)]
        histograms = [statistics.histograms.get(TRAIN, {}) for _, statistics in (a, b)]
        labels = label_counts([a[0], b[0]], [each.get("labels", Counter()) for each in histograms])
        tokens, lengths = _token_counts([a[1], b[1]]), [each.get("lengths", Counter()) for each in histograms]
        token_changes = _changes(tokens[0], tokens[1], counts[0].tokens, counts[1].tokens)
        label_changes = _changes(labels[0], labels[1], *(each.total() for each in labels)) if all(labels) else []
        if b[0].forgets or not set(b[0].settings.clean.mask).issubset(a[0].settings.clean.mask):  # quote none of that
            token_changes, label_changes = (
                [each for each in changes if each.after] for changes in (token_changes, label_changes)
            )
        classes, samples = len(labels[0] | labels[1]), [each.total() or 1 for each in labels]
        return cls(
            since=a[0].version,
            records=(counts[0].records_kept, counts[1].records_kept),
            lengths={
                f"p{each}": (nearest_rank(lengths[0], each), nearest_rank(lengths[1], each)) for each in _PERCENTILES
            },
            label_distance=distance(*labels),
            label_noise=float(np.sqrt(max(classes - 1, 0) * (1 / samples[0] + 1 / samples[1]) / (8 * np.log(2)))),
            labels=label_changes[:_CHANGES_SHOWN],
            token_distance=distance(*tokens),
            tokens_risen=[each for each in token_changes if each.after > each.before][:_CHANGES_SHOWN],
            tokens_fallen=[each for each in token_changes if each.after < each.before][:_CHANGES_SHOWN],
        )

    def readable(self, vocabulary: Vocabulary) -> "Drift":
        """The drift with its byte-level tokens as text."""
        risen, fallen = (
            [each._replace(name=as_text([each.name], vocabulary)) for each in changes]
            for changes in (self.tokens_risen, self.tokens_fallen)
        )
        return replace(self, tokens_risen=risen, tokens_fallen=fallen)


def distance(a: Counter[str], b: Counter[str]) -> float | None:
    """The Jensen-Shannon distance, in base 2, between two histograms; None if one is empty."""
    if not (a.total() and b.total()):
        return None
    names = sorted(a | b)
    fractions = np.array([[each[name] / each.total() for name in names] for each in (a, b)])
    ratios = np.where(fractions > 0, fractions / fractions.mean(axis=0), 1)
    return float(np.sqrt(np.clip((fractions * np.log2(ratios)).sum() / 2, 0, 1)))


def nearest_rank(histogram: Mapping[str, int], percentile: float) -> int:
    """A percentile of a histogram of whole numbers; 0 if it is empty."""
    values = sorted(map(int, histogram))
    below = np.cumsum([histogram[str(value)] for value in values])
    return values[int(np.searchsorted(100 * below, round(percentile * below[-1], 6)))] if values else 0


def label_counts(manifests: list[Manifest], histograms: list[Counter[str]]) -> list[Counter[str]]:
    """Each version's labels: classes by their names, since their ids may differ, and scores in common bins."""
    named = [
        Counter({manifest.label_names[int(key)] if manifest.label_names else key: count for key, count in each.items()})
        for manifest, each in zip(manifests, histograms, strict=True)
    ]
    types, pooled = {manifest.label_type for manifest in manifests}, named[0] + named[1]
    if types & {"class", "multi"} or not pooled or (types == {"int"} and len(pooled) <= _MOST_INTEGER_CLASSES):
        return named
    values, weights = np.array([float(key) for key in pooled]), np.array(list(pooled.values()))
    edges = np.unique(np.quantile(values, np.arange(1, _BINS + 1) / _BINS, weights=weights, method="inverted_cdf"))
    binned: list[Counter[str]] = [Counter(), Counter()]
    for counts, each in zip(binned, named, strict=True):
        for key, count in each.items():
            counts[f"up to {edges[np.searchsorted(edges, float(key))]:g}"] += count
    return binned


def _token_counts(statistics: list[Statistics]) -> list[Counter[str]]:
    """Each version's counts of the tokens that are among the commonest in either."""
    listed = [each.histograms.get(TRAIN, {}).get("tokens", Counter()) for each in statistics]
    most = min(_TOKENS_COMPARED, *(each.tokens_listed // 2 for each in statistics))  # which the other may list too
    commonest = {token for each in listed for token, _ in each.most_common(most)}
    return [Counter({token: count for token, count in each.items() if token in commonest}) for each in listed]


def _changes(a: Counter[str], b: Counter[str], total_a: int, total_b: int) -> list[Change]:
    """Each name's fractions, those that changed most first."""
    changes = [Change(name, a[name] / (total_a or 1), b[name] / (total_b or 1)) for name in sorted(a | b)]
    return sorted(changes, key=lambda each: -abs(each.after - each.before))
