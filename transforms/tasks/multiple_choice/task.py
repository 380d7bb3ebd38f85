"""The task: each choice is the second text of a pair, and a row holds the pairs of one record."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from ...cleaning.cleaner import Cleaner
from ...core import Batch, reject_rows
from ...core.arrays import Array, nest, rows_of, to_numpy, to_row_splits, unnest
from ...core.columns import (
    INPUT_IDS,
    LABEL,
    PAIR,
    SPLIT_KEY,
    TEXT,
    TOKEN_SEPARATOR,
    TOKEN_TYPE_IDS,
    Column,
    TextField,
)
from ...errors import UserError
from ...sequences.arranging import Arrangement, count_rows
from ...sequences.settings import SequenceSettings
from ...settings import IsDerived
from ...tokenizers.readable import as_text
from ...tokenizers.tokenizer import Tokenizer
from ...vocabulary.vocabulary import Vocabulary
from ..feature import Audit
from ..items import NOT_FOR_ITEMS, put_items, take_items, tokenize_items
from ..task import Task
from .answers import MAX_CHOICES, Answer, read_answer

_COUNT, _LONGEST, _BY_PLACE, _BY_TEXT, _NUMBER, _IS_DOUBTFUL = _READ = tuple(
    f"_answer_{name}" for name in Answer._fields
)
"""The columns in which a record carries its `Answer`, until its label is settled."""
_PLACES = ("first", "second", "third", "fourth", "later")
_CHOICE_MASK = Column("choice_mask", "1 for a choice, 0 for the empty ones that fill up a record with fewer")
_AUDIT = Audit(
    "choices",
    "A model may learn the right answer's place or length, not the task. Empty choices fill up a record with fewer.",
    {
        **{place: f"right {place}" for place in _PLACES},
        "longest": "where the longest is right",
        "fewer": "records with fewer choices",
    },
)


class MultipleChoice(Task):
    choices: str | Annotated[tuple[str, ...], Field(min_length=2)] | None = Field(
        default=None, description="a list of texts, or a column for each"
    )
    label_start: Literal[0, 1] | None = Field(default=None, description="the number of the first choice")

    width: Annotated[int, IsDerived()] = 0
    """The most choices of any record."""
    is_ragged: Annotated[bool, IsDerived()] = False
    """Whether some record has fewer."""
    labelled_by_text: Annotated[tuple[str, ...], IsDerived()] = ()
    """The sources in which more labels are a choice's text than its place."""

    implied_by = ("choices",)
    ignored = {
        "input": ("text_pair", "target", "messages", "token_labels", "spans", "label_type", "label_names"),
        **NOT_FOR_ITEMS,
    }
    own_keys = {"input": ("choices", "label_start")}
    overflows = ("truncate",)
    item_fields = (PAIR,)
    record_columns = dict.fromkeys(_READ, pa.int32())
    columns = (_CHOICE_MASK,)
    audit = _AUDIT

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.choices:
            raise ValueError("the task multiple_choice needs input.choices; name its column, or list their columns")
        if isinstance(self.label, tuple):
            raise ValueError("one choice is right, so label names one column")
        return self

    @property
    def text_fields(self) -> dict[TextField, str | tuple[str, ...]]:
        return {TEXT: self.text, PAIR: self.choices or ""}

    @property
    def text_names(self) -> list[str]:
        return [TEXT.key, "choices"]

    def read_batch(self, columns: dict[str, pa.Array]) -> dict[int, str]:
        """The label becomes a stand-in, until `finish_records` knows how to read it."""
        items = take_items(columns, PAIR, self.choices or "", must_be_list=True)
        labels = columns[LABEL].fill_null("").to_pylist() if LABEL in columns else [""] * len(items)
        answers, reasons = [], {}
        for row, (choices, label) in enumerate(zip(items, labels, strict=True)):
            while choices and not choices[-1].strip():
                choices.pop()
            try:
                answers.append(read_answer(list(map(str.strip, choices)), label.strip(), self.label_start or 0))
            except ValueError as error:
                answers.append(Answer())
                reasons[row] = str(error)
        put_items(columns, PAIR, items)
        columns |= zip(_READ, map(pa.array, np.array(answers, np.int32).reshape(-1, len(_READ)).T), strict=True)
        if LABEL in columns:
            stand_ins = ("0" if max(each.by_place, each.by_text) >= 0 else None for each in answers)
            columns[LABEL] = pa.array(stand_ins, pa.string())
        return reasons

    def prepare(self, columns: dict[str, pa.Array], needs_split_key: bool = False) -> None:
        """The choices are part of what decides the split, since many records may ask which sentence is right."""
        columns.pop(PAIR.is_split, None)
        columns[PAIR.item_lengths] = pa.nulls(len(columns[PAIR.text]))
        if needs_split_key:
            columns[SPLIT_KEY] = pc.binary_join_element_wise(columns[TEXT.text], columns[PAIR.text], "\n")

    def review(self, batch: Batch) -> Batch:
        is_broken = to_numpy(pc.count_substring(batch[PAIR.text], TOKEN_SEPARATOR)) + 1 != to_numpy(batch[_COUNT])
        reasons = dict.fromkeys(np.flatnonzero(is_broken).tolist(), "cleaning has changed the number of its choices")
        batch = reject_rows(batch, reasons, batch[PAIR.text].filter(is_broken).to_pylist())
        counts, numbers = to_numpy(batch[_COUNT]), to_numpy(batch[_NUMBER])
        amounts = {f"choices {count}": counts == count for count in np.unique(counts).tolist()}
        amounts |= {f"{name} {batch.source}": to_numpy(batch[name]) >= 0 for name in (_BY_PLACE, _BY_TEXT)}
        if self.label_start is None:
            amounts |= {f"numbers {batch.source}": numbers >= 0, f"zeros {batch.source}": numbers == 0}
        for name, each in amounts.items():
            batch = batch.count(name, each)
        return batch

    def tokenize(
        self, batch: Batch, tokenizer: Tokenizer, cleaner: Cleaner, offsets: bool, for_counting: bool
    ) -> Batch:
        choices = pc.split_pattern(batch[PAIR.text], TOKEN_SEPARATOR)
        batch = tokenize_items(batch, PAIR, choices, tokenizer, cleaner, for_counting)
        return super().tokenize(batch, tokenizer, cleaner, offsets, for_counting)

    def measure(self, batch: Batch, column: str) -> Array:
        records, lengths = unnest(batch[PAIR.item_lengths])
        return np.asarray(np.diff(unnest(batch[column])[0]) + np.maximum.reduceat(to_numpy(lengths), records[:-1]))

    def settled(self, counts: Counter[str]) -> Self:
        sizes = [size for size in range(MAX_CHOICES + 1) if counts[f"choices {size}"]]
        sources = sorted({name.partition(" ")[2] for name in counts if name.startswith((_BY_TEXT, _BY_PLACE))})
        by_text = tuple(each for each in sources if counts[f"{_BY_TEXT} {each}"] > counts[f"{_BY_PLACE} {each}"])
        for source in set(sources).difference(by_text):
            if counts[f"numbers {source}"] and not counts[f"zeros {source}"]:
                whose = f" of {source}" if source else ""
                raise UserError(f"no label{whose} is 0, so they may count from 1; set input.label_start to 1, or to 0")
        return self.updated(width=max(sizes, default=0), is_ragged=len(sizes) > 1, labelled_by_text=by_text)

    def finish_records(self, batch: Batch) -> Batch:
        """A doubtful label is read only as most of its source's are."""
        by_place, by_text = to_numpy(batch[_BY_PLACE]), to_numpy(batch[_BY_TEXT])
        usual = by_text if batch.source in self.labelled_by_text else by_place
        answers = np.where((usual >= 0) | (to_numpy(batch[_IS_DOUBTFUL]) > 0), usual, np.maximum(by_place, by_text))
        is_unread = (answers < 0) & (np.maximum(by_place, by_text) >= 0)
        way = "text" if usual is by_text else "place"
        reasons = dict.fromkeys(
            np.flatnonzero(is_unread).tolist(), f"its label is no choice's {way}, as the others are"
        )
        batch, answers = reject_rows(batch, reasons, [""] * len(reasons)), answers[~is_unread]

        counts, places = to_numpy(batch[_COUNT]), np.minimum(answers, len(_PLACES) - 1)
        verdicts = {place: places == index for index, place in enumerate(_PLACES)}
        verdicts |= {"longest": (answers >= 0) & (answers == to_numpy(batch[_LONGEST])), "fewer": counts < self.width}
        for name, records in verdicts.items():
            batch = batch.count(_AUDIT.key(name), records)
        columns = dict.fromkeys(_READ)
        if LABEL in batch:
            columns[LABEL] = pa.array(answers, mask=answers < 0).cast(pa.string())
        if self.is_ragged:
            mask = (np.arange(self.width) < counts[:, None]).astype(np.int32).ravel()
            columns[_CHOICE_MASK.name] = pa.FixedSizeListArray.from_arrays(mask, self.width)
        return batch.with_columns(columns)

    def cleaned_texts(self, batch: Batch) -> dict[str, pa.Array]:
        texts = super().cleaned_texts(batch)
        return {TEXT.key: texts[TEXT.key], "choices": pc.split_pattern(batch[PAIR.cleaned], TOKEN_SEPARATOR)}

    def make_rows(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        """Each choice is arranged with the text as any pair is."""
        counts = np.diff(unnest(batch[PAIR.item_lengths])[0])
        width = max(self.width, int(counts.max(initial=2)))
        lengths = np.zeros((len(batch), width), np.int64)
        lengths[np.arange(width) < counts[:, None]] = to_numpy(unnest(batch[PAIR.item_lengths])[1])
        choices = nest(to_row_splits(lengths.ravel()), unnest(batch[PAIR.input_ids])[1])
        texts = batch[TEXT.input_ids].take(rows_of(np.full(len(batch), width)))
        pairs = Batch(pa.record_batch({TEXT.input_ids: texts, PAIR.input_ids: choices}))
        arrangement = Arrangement(pairs, settings, vocabulary, self.shard_columns)
        fitted, specials = arrangement.fit, arrangement.template.size
        if unfit := np.unique(np.flatnonzero(fitted.unfit) // width).tolist():
            reason = f"does not fit max_length {settings.limit} (pair_truncation: {settings.pair_truncation})"
            raws = (as_text(vocabulary.spell(batch[TEXT.input_ids][row].as_py()), vocabulary) for row in unfit)
            yield from self.make_rows(reject_rows(batch, dict.fromkeys(unfit, reason), raws), settings, vocabulary)
            return

        rows = pa.concat_batches([part.rows for part, _ in arrangement.parts()])
        tokens, cuts = (
            each.reshape(-1, width).sum(axis=1) for each in (fitted.count_tokens(specials), fitted.truncated)
        )
        whole = self.measure(batch, INPUT_IDS.name) + specials
        batch = count_rows(batch, np.ones(len(batch), int), tokens, cuts > 0, whole)
        names = {INPUT_IDS.name, TOKEN_TYPE_IDS.name}.intersection(rows.schema.names)
        columns = {name: pa.FixedSizeListArray.from_arrays(rows[name], width) for name in sorted(names)}
        yield batch.with_columns(dict.fromkeys([PAIR.input_ids, PAIR.item_lengths, *_READ]) | columns)
