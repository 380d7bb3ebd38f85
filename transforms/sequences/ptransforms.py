"""Arranging, packing and padding as Beam transforms."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ..batches import Ledger, rejects_of, rows_by_split, select_rows, warn_of_rejects, with_columns
from ..batches.columns import SPLIT, TRAIN
from ..errors import UserError
from ..plumbing import Barrier, Slice, Staged, Step, by_split, read_slices, slice_files, stage
from ..tasks import columns_of, task_of_records
from ..vocabulary import Vocabulary
from ..vocabulary.ptransforms import as_argument, load_vocabulary
from .arranging import add_special_tokens_mask
from .packing import pack_whole, to_rows, to_stream
from .padding import Padding, add_one_hot, pad
from .settings import SequenceSettings

_TOKENS_A_TASK = 1 << 21


@dataclass(eq=False)
class Arrange(beam.PTransform):
    """Joins pairs, adds special tokens, and cuts records to length or into windows.

    Batches with `input_ids` -> batches of ragged rows. `vocabulary` is as for `Encode`. `overflow_to_sample_mapping`
    takes its numbers from the column `_record`, and without one counts from 0 in each batch. A record that cannot be
    fitted is rejected: see `ListRejects`.
    """

    settings: SequenceSettings
    vocabulary: Any
    special_tokens_mask: bool = False

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        if self.special_tokens_mask:
            batches |= Step(add_special_tokens_mask)
        return batches | Step(_arrange, self.settings, as_argument(self.vocabulary))


@dataclass(eq=False)
class Pack(beam.PTransform):
    """Joins each split's documents and cuts them into rows of `length` tokens, of which only the last is short.

    The output of `Arrange` -> batches of rows with `document_ids`. The tokens wait in `folder`. With `whole`, no
    document is cut: those that lie near each other are fitted into rows, which get `position_ids` too.
    """

    length: int
    folder: str
    whole: bool = False

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        if self.whole:
            return (
                documents
                | Step(stage, self.folder, output=Any)
                | Barrier(_plan_blocks)
                | Step(_pack_whole, self.length)
            )
        return (
            documents
            | Step(stage_streams, self.folder, output=Any)
            | Barrier(_plan_packing, self.length)
            | Step(_pack, self.length)
        )


@dataclass(eq=False)
class Pad(beam.PTransform):
    """Pads rows to one width.

    Batches of ragged `input_ids` -> batches of fixed width, with `attention_mask`. `vocabulary`, as for `Encode`,
    gives the padding's id (else 0) and the size of `one_hot` vectors.
    """

    settings: SequenceSettings = field(default_factory=SequenceSettings)
    vocabulary: Any = None
    one_hot: bool = False

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        if self.one_hot and self.vocabulary is None:
            raise UserError("one_hot needs the vocabulary")
        return batches | Step(_pad, self.one_hot, self.settings, as_argument(self.vocabulary))


def padding_of(settings: SequenceSettings, vocabulary: Vocabulary | str | None) -> Padding:
    return Padding.of(settings, load_vocabulary(vocabulary) if vocabulary else None)


def _arrange(
    batch: pa.RecordBatch, settings: SequenceSettings, vocabulary: Vocabulary | str
) -> Iterator[pa.RecordBatch]:
    loaded = load_vocabulary(vocabulary)
    for rows in task_of_records(batch).make_rows(batch, settings.with_sides_of(loaded), loaded):
        warn_of_rejects(rows, "Arrange", earlier=len(rejects_of(batch)))
        yield rows


def _pad(
    batch: pa.RecordBatch, one_hot: bool, settings: SequenceSettings, vocabulary: Vocabulary | str | None
) -> pa.RecordBatch:
    padding = padding_of(settings, vocabulary)
    padded = pad(batch, padding, columns_of(batch))
    return add_one_hot(padded, padding.embedding_size) if one_hot else padded


def stage_streams(documents: pa.RecordBatch, folder: str) -> Iterator[Staged]:
    """Write each split's documents as a stream of tokens."""
    for split, mask in list(rows_by_split(documents)) or [(TRAIN, np.empty(0, bool))]:
        for staged in stage(to_stream(select_rows(documents, mask), columns_of(documents)), folder):
            yield staged._replace(split=split)


_Work = tuple[str, int, list[Slice]]
"""A split, the number from which to count its rows, and what goes into them."""


def _plan_packing(staged: list[Staged], length: int) -> Iterator[_Work]:
    """Cut each split's stream into whole numbers of rows."""
    for split, files in by_split(staged).items():
        for start, slices in _in_steps(files, max(1, _TOKENS_A_TASK // length) * length):
            yield split, start // length, slices


def _plan_blocks(staged: list[Staged]) -> Iterator[_Work]:
    """Cut each split's documents into blocks, whose size does not depend on how they were batched."""
    for split, files in by_split(staged).items():
        documents, tokens = sum(file.rows for file in files), sum(file.tokens for file in files)
        yield from ((split, *each) for each in _in_steps(files, max(1, _TOKENS_A_TASK * documents // (tokens or 1))))


def _in_steps(files: list[Staged], step: int) -> Iterator[tuple[int, list[Slice]]]:
    total = sum(file.rows for file in files)
    starts = range(0, total or 1, step)
    return zip(starts, slice_files(files, [*starts, total]), strict=True)


def _pack(work: _Work, length: int) -> pa.RecordBatch:
    return _placed(to_rows(pa.concat_batches(list(read_slices(work[2]))), length, work[1]), work)


def _pack_whole(work: _Work, length: int) -> pa.RecordBatch:
    documents = pa.concat_batches(list(read_slices(work[2])))
    return _placed(pack_whole(documents, length, columns_of(documents), work[1]), work)


def _placed(rows: pa.RecordBatch, work: _Work) -> pa.RecordBatch:
    split, first_row, _ = work
    return Ledger(order=first_row).attach(with_columns(rows, {SPLIT: pa.repeat(split, len(rows))}))
