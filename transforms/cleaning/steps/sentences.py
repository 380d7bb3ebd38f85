"""`clean.sentences`: make a record of each sentence."""

import re
import unicodedata
from itertools import pairwise
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from ...core import CHUNK_BYTES, Batch
from ...core.arrays import nest, ranges, to_row_splits, unnest
from ...core.columns import TEXT
from ..personal_data import find_spans
from ..step import CleaningStep
from .mask import Masking

_QUOTE = re.compile("[\"']")
# In Korean a number, an initial or a list's marker with a full stop ends no sentence, nor does a quotation that a
# particle follows.
_NUMBER_OR_INITIAL = r"(?:^|[\s(])\d{1,4}(?:\.\d{1,2})*|(?<![A-Za-z\d가-힣])[A-Z]"
_MARKER = r"^\s*(?:[가나다라마바사아자차카타파하]|[IVX]+|제\d+[조항장])"
_NO_END = re.compile(rf"(?:{_NUMBER_OR_INITIAL}|{_MARKER})\. *$")
_GOES_ON = re.compile(r"(?:이?라(?:고|며|는|면서)|하(?:고|며|는|면서)|고|며)\s")


class SplitSentences(Masking, CleaningStep):
    """Each sentence counts as a record read, and has its record's other columns."""

    sentences: Annotated[str, Field(pattern=r"^[a-z]{2,3}$")] | None = None

    libraries = ("sentencex",)
    chunk_bytes = CHUNK_BYTES
    multiplies_records = True

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        rows, starts, sentences = [], [], []
        for row, text in enumerate(batch[TEXT.text].to_pylist()):
            for start, sentence in _sentences(text, self) or [(0, "")]:
                rows.append(row)
                starts.append(start)
                sentences.append(sentence)
        batch = batch.count("records_read", np.bincount(np.array(rows, int), minlength=len(batch)) - 1)
        records = np.array(rows, np.int64)
        repeated = batch.with_columns({TEXT.text: None, TEXT.origins: None}).take(records)
        columns = {TEXT.text: pa.array(sentences, pa.string()), TEXT.start: np.array(starts, np.int32)}
        if (origins := batch.get(TEXT.origins)) is not None:  # they count from the record's start
            row_splits, spans = unnest(origins)
            sizes = np.array(list(map(len, sentences)), np.int64) * (np.diff(row_splits)[records] > 0)
            columns[TEXT.origins] = nest(
                to_row_splits(sizes), spans.take(ranges(row_splits[records] + columns[TEXT.start], sizes))
            )
            columns[TEXT.start] *= sizes == 0
        return repeated.with_columns(columns)


def _sentences(text: str, step: SplitSentences) -> list[tuple[int, str]]:
    """Each sentence with its start. Only the cuts are taken from the library, so that no text can be lost."""
    from sentencex import get_sentence_boundaries

    is_korean = step.sentences == "ko"
    found = get_sentence_boundaries(step.sentences or "", _without_inch_marks(text) if is_korean else text)
    starts = {_past_emoji(text, each["start_index"]) for each in found}
    # Personal data that were cut in two would not be masked.
    inside = {cut for start, end, _ in find_spans(text, step.mask) for cut in range(start + 1, end)}
    cuts = sorted({0, len(text), *starts} - inside)
    if is_korean:
        cuts = [
            0,
            *(cut for last, cut in pairwise(cuts) if cut == len(text) or _is_end(text[last:cut], text[cut : cut + 6])),
        ]
    parts = [(start, text[start:end]) for start, end in pairwise(cuts)]
    return [(start + len(part) - len(part.lstrip()), part.strip()) for start, part in parts if part.strip()]


def _past_emoji(text: str, cut: int) -> int:
    """Move a cut behind any emoji that stand right at a sentence's end, as those belong to it."""
    while cut and cut < len(text) and not text[cut - 1].isspace() and _is_of_emoji(text[cut]):
        cut += 1
    return cut


def _is_of_emoji(character: str) -> bool:
    return unicodedata.category(character) in ("So", "Sk") or character in "\u200d\ufe0f"


def _without_inch_marks(text: str) -> str:
    """Hide each mark behind a digit that closes no quotation, or the library would take it to open one."""
    characters, opened = list(text), set[str]()
    for match in _QUOTE.finditer(text):
        if match[0] not in opened and text[match.start() - 1 : match.start()].isdecimal():
            characters[match.start()] = "_"
        else:
            opened ^= {match[0]}
    return "".join(characters)


def _is_end(before: str, after: str) -> bool:
    is_quoted = before.rstrip().endswith(tuple("\"'”’?!"))
    return not (_NO_END.search(before[-20:]) or (is_quoted and _GOES_ON.match(after)))
