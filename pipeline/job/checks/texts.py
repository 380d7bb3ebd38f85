"""Telling texts that are unlike the latest version's: emptied, all alike, or in other characters or tokens.

Workers count a sample of each chunk, for each part of a record: its text, pair or target, or a chat's turns by role.
Tokens alone would not do. A day's topic changes the commonest words, and mojibake hardly changes byte-level tokens.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from hashlib import blake2b

import numpy as np
import pyarrow.compute as pc

from malmoi.transforms.cleaning.matching.texts import turns_by_role
from malmoi.transforms.core import Batch, Stats
from malmoi.transforms.core.columns import MESSAGES, TEXT, TextField

CHARACTERS, SAMPLED, SAMPLE_HASHES = "characters", "sampled", "sample_hashes"
Histograms = Mapping[str, Counter[str]]

_RECORDS_SAMPLED, _CHARACTERS_A_TEXT, _CHARACTERS_LISTED = 128, 48, 120
_COMPARED, _LEAST_COUNT, _FEWEST_USES, _FEWEST_TEXTS = 50, 3, 20, 10
_MOST_FOREIGN_CHARACTERS, _MOST_FOREIGN_TOKENS = 0.75, 0.6
_MOST_ALIKE = 0.8


def sample_texts(batch: Batch) -> Batch:
    """Count the sample's characters, and its texts that are empty or repeat another. A key starts with its part."""
    if batch.is_cached or not len(batch):
        return batch
    stats, sample = Stats(), batch.take(np.unique(np.linspace(0, len(batch) - 1, _RECORDS_SAMPLED).astype(int)))
    for split, rows in sample.by_split():
        parts = _parts(sample.select(rows))
        for part, texts in parts.items():
            filled = list(filter(None, map(str.strip, texts)))
            starts = "".join("".join(text[:_CHARACTERS_A_TEXT] for text in filled).split())
            commonest = Counter(starts).most_common(_CHARACTERS_LISTED)
            stats.add_to_histogram(split, CHARACTERS, ((f"{part} {letter}", count) for letter, count in commonest))
            counts = {"all": len(texts), "empty": len(texts) - len(filled), "alike": len(filled) - len(set(filled))}
            stats.add_to_histogram(split, SAMPLED, ((f"{part} {name}", count) for name, count in counts.items()))
        if np.count_nonzero(rows) >= _FEWEST_TEXTS:
            content = repr([len(batch), parts]).encode(errors="replace")
            stats.add_to_histogram(split, SAMPLE_HASHES, [(blake2b(content, digest_size=8).hexdigest(), 1)])
    return batch.add_stats(stats)


def _parts(sample: Batch) -> dict[str, list[str]]:
    if MESSAGES in sample:
        return turns_by_role(sample[MESSAGES], sample[TEXT.text])
    return {
        field.name: pc.utf8_slice_codeunits(sample[field.text], 0, 1000).fill_null("").to_pylist()
        for field in sample.text_fields("text")
    }


def emptied_parts(now: Histograms, then: Histograms, limit: float) -> Iterator[str]:
    """Describe each part that is empty in over `limit` of the new records, and was in under half as many."""
    for part, rate in _risen(now, then, "empty", limit):
        yield f"{rate:.0%} of its records have an empty {_named(part)}, past gates.max_empty_rate: {limit}"


def foreign_parts(now: Histograms, then: Histograms, factor: float) -> Iterator[str]:
    """Describe each part whose texts are now all alike, or in characters that were `factor` times rarer."""
    for part, rate in _risen(now, then, "alike", _MOST_ALIKE):
        yield f"{rate:.0%} of its records repeat another's {_named(part)}, as error messages do"
    known = _by_part(then.get(CHARACTERS, Counter()))
    for part, own in _by_part(now.get(CHARACTERS, Counter())).items():
        foreign, common = _count_foreign(own, known[part], factor * own.total() / (known[part].total() or 1))
        if known[part] and (fraction := foreign / max(common, _FEWEST_USES)) > _MOST_FOREIGN_CHARACTERS:
            yield (
                f"{fraction:.0%} of the commonest characters of its {_named(part)} were rare before; it may be "
                "mojibake, or another column"
            )


def foreign_tokens(now: Histograms, then: Histograms, tokens: int, scale: float) -> Iterator[str]:
    """Say so if most of the `tokens` are a few that stand over `scale` times as often as before."""
    foreign, _ = _count_foreign(now.get("tokens", Counter()), then.get("tokens", Counter()), scale)
    if (fraction := foreign / max(tokens, _FEWEST_USES)) > _MOST_FOREIGN_TOKENS:
        yield f"{fraction:.0%} of its text is a few tokens that were rare before, as in error messages"


def _risen(now: Histograms, then: Histograms, name: str, limit: float) -> Iterator[tuple[str, float]]:
    before = _by_part(then.get(SAMPLED, Counter()))
    for part, own in _by_part(now.get(SAMPLED, Counter())).items():
        if min(own["all"], before[part]["all"]) >= _FEWEST_TEXTS:
            rate, earlier = own[name] / own["all"], before[part][name] / before[part]["all"]
            if rate > limit and rate > 2 * earlier:
                yield part, rate


def _by_part(histogram: Counter[str]) -> defaultdict[str, Counter[str]]:
    parts = defaultdict[str, Counter[str]](Counter)
    for key, count in histogram.items():
        part, _, name = key.rpartition(" ")
        parts[part][name] = count
    return parts


def _named(part: str) -> str:
    return TextField(part).key


def _count_foreign(counts: Counter[str], known: Counter[str], scale: float) -> tuple[int, int]:
    """How often those of the commonest stand that have over `scale` times their `known` count; and all of them."""
    commonest = {name: count for name, count in counts.most_common(_COMPARED) if count >= _LEAST_COUNT}
    foreign = (count for name, count in commonest.items() if count > scale * known.get(name, 0.25))
    return sum(foreign), sum(commonest.values())
