"""Arranging records into ragged rows: their texts joined, cut to length or into windows, with special tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ..core import Batch, Reject, add_rejects, rejects_table
from ..core.arrays import Array, nest, ranges, row_bytes, take_values, to_numpy, to_row_splits, unnest
from ..core.columns import (
    COPIES,
    FEATURE_IS_CUT,
    FILE,
    INPUT_IDS,
    LINE,
    RECORD,
    SAMPLE_MAPPING,
    SPECIAL_TOKENS_MASK,
    TOKEN_TYPE_IDS,
    TOKENS,
    WINDOW,
    Column,
)
from ..errors import UserError
from ..tokenizers.readable import as_text
from ..vocabulary.vocabulary import Template, Vocabulary
from .fitting import Windows, fit
from .settings import SequenceSettings
from .special_tokens import has_special_tokens, template_of

MAX_TOKENS_A_RECORD = 1 << 30
MAX_ROWS_A_RECORD = 1 << 24
_TOKENS_A_PART = 1 << 21
_BYTES_A_TOKEN = 16  # to weigh the columns that each row repeats against its tokens


def text_sizes(batch: Batch) -> Array:
    """The number of ids of each text of each record, indexed in that order."""
    return np.stack([np.diff(unnest(batch[field.input_ids])[0]) for field in batch.main_fields("input_ids")])


def add_special_tokens_mask(batch: Batch) -> Batch:
    """Give encoded records a 0 for each token. Their rows then have the pad value, 1, for all else."""
    for field in batch.main_fields("input_ids"):
        row_splits = unnest(batch[field.input_ids])[0]
        batch = batch.with_columns(
            {field.column(SPECIAL_TOKENS_MASK.name): nest(row_splits, np.zeros(row_splits[-1], np.int32))}
        )
    return batch


class Rows:
    """Some rows of an arrangement, each as a series of segments: a special token, or a stretch of one text."""

    def __init__(self, windows: Windows, template: Template, text_row_splits: list[Array]) -> None:
        self.windows = windows
        self.type_ids: list[int] = []
        """Each segment's token type."""
        self.texts: list[int] = []
        """Each segment's text, or -1 for a special token."""

        # The values lie in one pool: the special tokens, then each text's column.
        ones = np.ones(len(windows.records), np.int64)
        starts, lengths = [], []
        special, pool = 0, template.size
        for text, group in enumerate(template.special_tokens):
            for _, type_id in group:
                starts.append(ones * special)
                lengths.append(ones)
                self.type_ids.append(type_id)
                self.texts.append(-1)
                special += 1
            if text < len(text_row_splits):
                starts.append(pool + text_row_splits[text][windows.records] + windows.starts[text])
                lengths.append(windows.lengths[text])
                self.type_ids.append(template.type_ids[text])
                self.texts.append(text)
                pool += text_row_splits[text][-1]
        self._row_splits = to_row_splits(np.sum(lengths, axis=0))
        self._lengths = np.stack(lengths, axis=1).ravel()
        self._positions = ranges(np.stack(starts, axis=1).ravel(), self._lengths, np.int32)

    def gather(self, pool: pa.Array) -> pa.ListArray:
        """A column of the rows, from a pool of its values."""
        return nest(self._row_splits, take_values(pool, self._positions))

    def fill(self, value_of_segment: list[int]) -> pa.ListArray:
        """A column of the rows that has one value throughout each segment."""
        values = np.tile(np.array(value_of_segment, np.int32), len(self._row_splits) - 1)
        return nest(self._row_splits, np.repeat(values, self._lengths))


def truncate(ids: pa.ListArray, settings: SequenceSettings, template: Template) -> tuple[pa.ListArray, Array]:
    """Cut each sequence to length and add its special tokens. Also tells which ones lost tokens."""
    row_splits, values = unnest(ids)
    fitted = fit(np.diff(row_splits)[None], settings, template.size)
    rows = Rows(fitted.windows(0, len(ids)), template, [row_splits])
    return rows.gather(pa.concat_arrays([pa.array(template.ids, values.type), values])), fitted.truncated


def count_rows(batch: Batch, rows: Array, tokens: Array, is_cut: Array, lengths: Array) -> Batch:
    """Account for each record's rows, given their number and tokens, and its length with special tokens, uncut."""
    copies = to_numpy(batch[COPIES]) if COPIES in batch else 1  # the rows are repeated later
    batch = batch.count("records_kept", rows > 0).count("rows", rows * copies).count("row_tokens", tokens * copies)
    return batch.count("truncated_rows", is_cut * rows * copies).count_values("lengths", lengths)


@dataclass
class Arrangement:
    """The rows that a batch of encoded records becomes: one a record, or one a window.

    A task may `count` before it takes the `parts`. Of `columns`, those with a `source` are carried along.
    """

    batch: Batch
    settings: SequenceSettings
    vocabulary: Vocabulary
    columns: Sequence[Column]
    own_template: Template | None = None
    """The special tokens, if they are not those that the settings and the vocabulary give."""
    first_text_limit: int | None = None

    def __post_init__(self) -> None:
        if RECORD not in self.batch:
            self.batch = self.batch.with_columns({RECORD: np.arange(len(self.batch))})
        self._fields = self.batch.main_fields("input_ids")
        self.template = self.own_template or template_of(self.settings, self.vocabulary, len(self._fields))
        self.fit = fit(text_sizes(self.batch), self.settings, self.template.size, self.first_text_limit)
        self._count_rows()

    def count(self, name: str, amounts: Array) -> None:
        """Add each record's amount to a count."""
        self.batch = self.batch.count(name, amounts)

    def parts(self) -> Iterator[tuple[Batch, Rows]]:
        """The rows, in batches of bounded size; at least one. The first carries the stats and the rejects."""
        names, fields = self.batch.names, self._fields
        gathered = [each for each in self.columns if each.source and fields[0].column(each.source) in names]
        pools = {column.name: self._pool(column) for column in gathered}
        sources = [field.column(column.source or "") for field in fields for column in gathered]
        repeated = self.batch.with_columns(dict.fromkeys([*sources, FEATURE_IS_CUT]))
        has_type_ids = self.vocabulary.special_tokens.model_inputs.has_type_ids and (
            len(fields) > 1 or has_special_tokens(self.settings, self.vocabulary)
        )
        text_row_splits = [unnest(self.batch[field.input_ids])[0] for field in fields]

        for part, (start, stop) in enumerate(pairwise(self._part_edges(repeated))):
            rows = Rows(self.fit.windows(start, stop), self.template, text_row_splits)
            batch = repeated.take(rows.windows.records)
            columns = {name: rows.gather(pool) for name, pool in pools.items()}
            if has_type_ids:
                columns[TOKEN_TYPE_IDS.name] = rows.fill(rows.type_ids)
            if self.settings.overflow == "window":
                columns |= {SAMPLE_MAPPING.name: batch[RECORD], WINDOW: rows.windows.numbers.astype(np.int32)}
            batch = batch.with_columns(columns)
            yield batch.as_part(part) if part else add_rejects(batch, rejects_table(self._reject_unfit())), rows

    def _count_rows(self) -> None:
        batch, fitted, tokens = self.batch, self.fit, self.fit.count_tokens(self.template.size)
        for record in np.flatnonzero((tokens > MAX_TOKENS_A_RECORD) | (fitted.row_counts > MAX_ROWS_A_RECORD)).tolist():
            path, line = batch.locate(*self._place(record))
            raise UserError(
                f"{f'{path}, line {line}: ' if path else ''}one record would make {fitted.row_counts[record]:,} rows "
                f"with {tokens[record]:,} tokens, and the limits are {MAX_ROWS_A_RECORD:,} and "
                f"{MAX_TOKENS_A_RECORD:,}; lower sequence.stride, or for a pair set pair_truncation: only_second"
            )
        feature_is_cut = to_numpy(batch[FEATURE_IS_CUT]) if FEATURE_IS_CUT in batch else np.zeros(1, bool)
        if self.settings.overflow == "truncate" and ((fitted.kept < fitted.usable).any() or feature_is_cut.any()):
            self.settings.check_may_cut()
        is_cut, lengths = fitted.truncated | feature_is_cut, fitted.whole.sum(axis=0) + self.template.size
        self.batch = count_rows(batch, fitted.row_counts, tokens, is_cut, lengths).count(
            "records_rejected", fitted.unfit
        )

    def _pool(self, column: Column) -> pa.Array:
        """The column's values for the special tokens, followed by those of each text."""
        texts = [unnest(self.batch[field.column(column.source or "")])[1] for field in self._fields]
        ids = np.array(self.template.ids, np.int32)
        if column in (INPUT_IDS, TOKENS):
            specials = pa.array(ids) if column == INPUT_IDS else self.vocabulary.tokens.take(ids)
        else:
            specials = column.pad_values(len(ids))
        return pa.concat_arrays([specials, *(values.cast(specials.type) for values in texts)])

    def _part_edges(self, repeated: Batch) -> list[int]:
        """The rows at which to cut, so that each part holds about `_TOKENS_A_PART` tokens."""
        fitted = self.fit
        weights = 1 + np.maximum(fitted.kept, 0).sum(axis=0) + self.template.size
        if (fitted.row_counts > 1).any():
            for field in self._fields:
                if (tokens := self.batch.get(field.tokens)) is not None:
                    weights += weights * row_bytes(tokens) // (1 + fitted.whole.sum(axis=0)) // _BYTES_A_TOKEN
            weights += sum(map(row_bytes, repeated.rows.columns)) // _BYTES_A_TOKEN
        totals = to_row_splits(fitted.row_counts * weights)
        marks = np.arange(_TOKENS_A_PART, totals[-1], _TOKENS_A_PART)
        records = np.searchsorted(totals, marks, "right") - 1
        edges = np.unique(fitted.row_splits[records] + (marks - totals[records]) // weights[records])
        return [0, *edges[edges > 0].tolist(), int(fitted.row_splits[-1])]

    def _place(self, record: int) -> tuple[int, int]:
        file, line = (self.batch.get(name) for name in (FILE, LINE))
        return (0, 0) if file is None or line is None else (file[record].as_py(), line[record].as_py())

    def _reject_unfit(self) -> Iterator[Reject]:
        settings = self.settings
        rule = f"pair_truncation: {settings.pair_truncation}" + (
            f", stride: {settings.stride}" if settings.stride else ""
        )
        for record in np.flatnonzero(self.fit.unfit).tolist():
            sizes = " and ".join(map(str, self.fit.whole[:, record]))
            texts = [to_numpy(self.batch[field.input_ids][record].values).tolist() for field in self._fields]
            raw = "\t".join(as_text(self.vocabulary.spell(ids), self.vocabulary) for ids in texts)
            yield Reject(
                *self._place(record), f"texts of {sizes} tokens do not fit max_length {settings.limit} ({rule})", raw
            )
