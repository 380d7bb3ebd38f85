"""`task: question_answering`: a question and a window of its context, with the positions of the answer."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from ..core import Batch
from ..core.arrays import Array, rows_of, spans_to_numpy, to_numpy, unnest
from ..core.columns import PAIR, SPLIT_KEY, TEXT, Column, TextField
from ..sequences.arranging import Arrangement
from ..sequences.settings import SequenceSettings
from ..vocabulary.vocabulary import Vocabulary
from .feature import Audit
from .task import Task

ANSWER_START, ANSWER_END = "_answer_start", "_answer_end"
"""A record's answer is `context[start:end]`. Both are -1 where there is none."""

_START_POSITIONS = Column("start_positions", "The answer's first token", is_position=True)
_END_POSITIONS = Column("end_positions", "The answer's last token", is_position=True)
_EXAMPLE_ID = Column("example_id", "The question's id")
_SEQUENCE_IDS = Column("sequence_ids", "0 for the question, 1 for the context, otherwise -1", pad_value=-1)
_AUDIT = Audit(
    "answers",
    "An answer is exact if its tokens spell it and nothing more. One in no window is labelled as unanswerable.",
    {
        "exact": "exact",
        "inside_token": "start or end inside a token",
        "in_no_window": "in no window",
        "unanswerable": "questions have none",
        "questions_cut": "questions were cut",
    },
)
_QUESTION, _CONTEXT = 0, 1


class QuestionAnswering(Task):
    required = {
        "input": {"format": "squad"},
        "sequence": {"overflow": "window", "pair_truncation": "only_second"},
        "output": {"offsets": True},
    }
    ignored = {"input": ("messages", "token_labels", "spans")}
    default_length = 384
    default_overlap = Fraction(1, 3)
    suggested_keep = ("context", "answers")
    record_columns = {_EXAMPLE_ID.name: pa.string(), ANSWER_START: pa.int32(), ANSWER_END: pa.int32()}
    columns = (_START_POSITIONS, _END_POSITIONS, _EXAMPLE_ID, _SEQUENCE_IDS)
    audit = _AUDIT

    @property
    def text_fields(self) -> dict[TextField, str | tuple[str, ...]]:
        return {TEXT: "question" if self.text == "text" else self.text, PAIR: self.text_pair or "context"}

    def read_record(self, record: dict[str, Any], texts: Mapping[str, Any]) -> dict[str, Any]:
        identifier = record.get("id", record.get("guid"))
        start, end = _first_answer(record, texts[PAIR.text])
        return {_EXAMPLE_ID.name: None if identifier is None else str(identifier), ANSWER_START: start, ANSWER_END: end}

    def prepare(self, columns: dict[str, pa.Array], needs_split_key: bool = False) -> None:
        if needs_split_key:
            columns[SPLIT_KEY] = columns[PAIR.text]  # so that the questions on one context stay together

    def make_rows(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        """In a window that lacks the answer, both positions are 0."""
        limit = settings.max_question_length
        arrangement = Arrangement(batch, settings, vocabulary, self.shard_columns, first_text_limit=limit)
        if ANSWER_START not in batch:
            yield from (
                part.with_columns({_SEQUENCE_IDS.name: rows.fill(rows.texts)}) for part, rows in arrangement.parts()
            )
            return
        first, last, is_exact = _answer_tokens(batch)
        is_found = (to_numpy(batch[ANSWER_START]) >= 0) & (first <= last)
        _audit(arrangement, is_found & arrangement.fit.holds(_CONTEXT, first, last), is_exact)

        specials_before_context = sum(map(len, arrangement.template.special_tokens[: _CONTEXT + 1]))
        for part, rows in arrangement.parts():
            records, lengths, skipped = rows.windows.records, rows.windows.lengths, rows.windows.starts[_CONTEXT]
            holds = is_found[records] & (first[records] >= skipped) & (last[records] < skipped + lengths[_CONTEXT])
            shift = specials_before_context + lengths[_QUESTION] - skipped
            columns = {
                _SEQUENCE_IDS.name: rows.fill(rows.texts),
                _START_POSITIONS.name: np.where(holds, first[records] + shift, 0),
                _END_POSITIONS.name: np.where(holds, last[records] + shift, 0),
            }
            yield part.with_columns(columns)


def answers_by_column(answers: Any) -> Any:
    """SQuAD's list of answers as Hugging Face has it: a list of `text` and a list of `answer_start`."""
    if isinstance(answers, dict):
        return answers
    return {key: [answer.get(key) for answer in answers or ()] for key in ("text", "answer_start")}


def _first_answer(record: dict[str, Any], context: str) -> tuple[int, int]:
    """The characters of the record's first answer, without spaces at its ends. Raises ValueError if they differ."""
    try:
        answers = answers_by_column(record.get("answers"))
        if record.get("is_impossible") or not answers["text"]:
            return -1, -1
        text, start = str(answers["text"][0]), int(answers["answer_start"][0])
    except (KeyError, TypeError, IndexError, AttributeError, ValueError):
        raise ValueError("its answers need a text and an answer_start") from None
    found = context[start : start + len(text)] if start >= 0 else ""
    if found != text or not text.strip():
        raise ValueError(f"the answer {text!r} is not at its stated offset {start}, where the context has {found!r}")
    return start + len(text) - len(text.lstrip()), start + len(text.rstrip())


def _audit(arrangement: Arrangement, is_held: Array, is_exact: Array) -> None:
    batch, fitted = arrangement.batch, arrangement.fit
    has_answer = to_numpy(batch[ANSWER_START]) >= 0
    verdicts = {
        "exact": is_held & is_exact,
        "inside_token": is_held & ~is_exact,
        "in_no_window": has_answer & ~is_held,
        "unanswerable": ~has_answer,
        "questions_cut": fitted.kept[_QUESTION] < fitted.whole[_QUESTION],
    }
    for name, records in verdicts.items():
        arrangement.count(_AUDIT.key(name), records & ~fitted.unfit)


def _answer_tokens(batch: Batch) -> tuple[Array, Array, Array]:
    """The first and last token of each context that its answer touches, and whether they spell it exactly.

    The first is past the last where cleaning has left no such token.
    """
    row_splits, values = unnest(batch[PAIR.offsets])
    spans, contexts = spans_to_numpy(values), rows_of(np.diff(row_splits)) << 32
    # Each context's offsets are lifted above those before it, so that one search serves all.
    starts, ends = (np.maximum.accumulate(contexts + spans[:, side]) for side in (0, 1))
    start, end = ((np.arange(len(batch)) << 32) + to_numpy(batch[name]) for name in (ANSWER_START, ANSWER_END))
    first, last = np.searchsorted(ends, start, "right"), np.searchsorted(starts, end) - 1
    is_exact = (np.append(starts, -1)[first] == start) & (np.append(ends, -1)[last] == end)
    return first - row_splits[:-1], last - row_splits[:-1], is_exact
