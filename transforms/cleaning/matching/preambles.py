"""Finding the text that most records share, such as an instruction, so that it makes no two of them match."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import nest, to_numpy, unnest
from ...core.strings import utf8

Record = tuple[str, ...]

SAMPLE_RECORDS = 200
_SAMPLE_CHARACTERS, _LONGEST_TEXT = 500_000, 50_000
_WORDS, _MOST_PREAMBLES = 3, 20
_FEW_RECORDS, _FEWEST_RECORDS = 20, 4
_TEMPLATE_WORDS, _OWN_WORDS = 8, 4
"""Of a rarer template and beside it, at least. With fewer of their own, the records are near copies."""
_WORD = re.compile(r"\S+")


def sample_texts(records: pa.ListArray) -> list[Record]:
    """Some distinct records, spread evenly over these."""
    firsts = np.unique(to_numpy(pc.binary_join(records, "\n").dictionary_encode().indices), return_index=True)[1]
    mean_size = min(len(utf8(records.flatten())[1]) // max(len(records), 1) + 1, _LONGEST_TEXT)
    count = min(len(firsts), SAMPLE_RECORDS, max(_FEW_RECORDS, _SAMPLE_CHARACTERS // mean_size))
    chosen = records.take(firsts[np.linspace(0, len(firsts) - 1, count).astype(int)])
    return [tuple(text[:_LONGEST_TEXT] for text in record) for record in chosen.to_pylist()]


def find_preambles(sample: Sequence[Record], is_train: bool) -> list[str]:
    """The longest runs of words that over half of a split's sampled records have, and those of its rarer templates.

    A few records that share most of their text may as well be near copies, or questions on one passage. So those have
    a preamble only in train, and only if they have words of their own beside it.
    """
    records = list(dict.fromkeys(sample))
    if len(records) < (_FEWEST_RECORDS if is_train else _FEW_RECORDS):
        return []
    counts = Counter(gram for record in records for gram in {gram for text in record for gram in _grams(text)})
    of_most = list(_shared_runs(records, counts, len(records) // 2 + 1))
    if len(records) < _FEW_RECORDS:
        return of_most if _own_words(records, of_most) >= 2 else []
    of_many = _shared_runs(records, counts, _FEW_RECORDS)
    templates = [run for run in of_many if len(run.split()) >= _TEMPLATE_WORDS and run not in of_most]
    return of_most + [run for run in templates if _own_words(of_many[run], [run]) >= _OWN_WORDS]


def _shared_runs(records: list[Record], counts: Counter[tuple[str, ...]], least: int) -> dict[str, list[Record]]:
    """The commonest runs of words that at least so many of the records have, each with those records."""
    common = {gram for gram, count in counts.items() if count >= least}
    runs = Counter(run for record in records for text in record for run in _runs(text, common)) if common else Counter()
    holders = {
        run: [record for record in records if any(run in text for text in record)]
        for run, _ in runs.most_common(_MOST_PREAMBLES)
    }
    return {run: own for run, own in holders.items() if len(own) >= least}


def _own_words(records: list[Record], preambles: list[str]) -> float:
    rests = without_preambles(pa.array(records, pa.list_(pa.string())), preambles).to_pylist()
    return median(len(" ".join(rest).split()) for rest in rests)


def without_preambles(records: pa.ListArray, preambles: Sequence[str]) -> pa.ListArray:
    row_splits, texts = unnest(records)
    for preamble in sorted(preambles, key=lambda each: (-len(each), each)):
        texts = pc.replace_substring(texts, preamble, " ")
    return nest(row_splits, texts)


def _grams(text: str) -> Iterator[tuple[str, ...]]:
    words = text.split()
    return zip(*(words[start:] for start in range(_WORDS)), strict=False)


def _runs(text: str, common: set[tuple[str, ...]]) -> Iterator[str]:
    """The stretches of a text that are made of common n-grams, as they are spelt there."""
    spans, first = [match.span() for match in _WORD.finditer(text)], 0
    for is_common, group in groupby(_grams(text), common.__contains__):
        count = len(list(group))
        if is_common:
            yield text[spans[first][0] : spans[first + count + _WORDS - 2][1]]
        first += count
