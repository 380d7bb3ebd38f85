"""Arranging, packing and padding as Beam transforms."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import pyarrow as pa

from ..batches import Ledger, with_columns
from ..plumbing.staging import Slice, Staged, by_split, cut, read_slices, stage
from ..plumbing.steps import Barrier, Step
from ..vocabulary.ptransforms import as_argument, resolve
from ..vocabulary.vocabulary import Vocabulary
from .packing import to_rows, to_stream
from .padding import Padding, pad
from .rows import arrange
from .settings import SequenceSettings

_TOKENS_A_TASK = 1 << 21


@dataclass(eq=False)
class Arrange(beam.PTransform):
    """Encoded records -> ragged rows: pairs joined, special tokens added, and cut to length or into windows.

    `vocabulary` is as for `Encode`. `overflow_to_sample_mapping` takes its numbers from the column `_record`, and
    without one counts from 0 in each batch.
    """

    settings: SequenceSettings
    vocabulary: Any

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(_arrange, self.settings, as_argument(self.vocabulary))


@dataclass(eq=False)
class Pack(beam.PTransform):
    """Arranged documents -> rows of `length` tokens, of which only a split's last is short. Tokens wait in `folder`."""

    length: int
    folder: str

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        return (
            documents
            | Step(to_stream)
            | Step(stage, self.folder, output=Any)
            | Barrier(_plan_packing, self.length)
            | Step(_pack, self.length)
        )


@dataclass(eq=False)
class Pad(beam.PTransform):
    """Batches of ragged `input_ids` -> batches of fixed width, with `attention_mask`.

    `vocabulary`, as for `Encode`, gives the padding's id (else 0) and the size of `one_hot` vectors.
    """

    settings: SequenceSettings = field(default_factory=SequenceSettings)
    vocabulary: Any = None
    one_hot: bool = False

    @property
    def arguments(self) -> tuple[Any, ...]:
        """Those of `padding_of`."""
        return self.settings, as_argument(self.vocabulary), self.one_hot

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(_pad, *self.arguments)


def padding_of(settings: SequenceSettings, vocabulary: Vocabulary | str | None, one_hot: bool) -> Padding:
    return Padding.of(settings, resolve(vocabulary) if vocabulary else None, one_hot)


def _arrange(batch: pa.RecordBatch, settings: SequenceSettings, vocabulary: Vocabulary | str) -> pa.RecordBatch:
    return arrange(batch, settings, resolve(vocabulary))


def _pad(batch: pa.RecordBatch, *arguments: Any) -> pa.RecordBatch:
    return pad(batch, padding_of(*arguments))


def _plan_packing(staged: list[Staged], length: int) -> Iterator[tuple[str, int, list[Slice]]]:
    step = max(1, _TOKENS_A_TASK // length) * length
    for split, files in by_split(staged).items():
        total = sum(file.rows for file in files)
        starts = range(0, total or 1, step)
        for start, slices in zip(starts, cut(files, [*starts, total]), strict=True):
            yield split, start // length, slices


def _pack(task: tuple[str, int, list[Slice]], length: int) -> pa.RecordBatch:
    split, first_row, slices = task
    rows = to_rows(pa.concat_batches(list(read_slices(slices))), length, first_row)
    return Ledger(order=first_row).attach(with_columns(rows, {"_split": pa.repeat(split, len(rows))}))
