"""Arranging, packing and padding as Beam transforms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam
import pyarrow as pa

from ..core import Batch
from ..core.columns import SPLIT, Column
from ..errors import UserError
from ..sequences.arranging import add_special_tokens_mask
from ..sequences.packing import pack_whole, to_rows
from ..sequences.padding import Padding, add_one_hot, pad
from ..sequences.settings import SequenceSettings
from ..sinks.spool import Slice, Spooled, by_split, read_slices, slice_files, spool_rows, spool_streams
from ..tasks.task import Task
from ..vocabulary.vocabulary import ModelInputs, Vocabulary
from .graph import Route, columns_of, from_upstream, task_of
from .record_batches import BatchTransform
from .steps import Barrier, Step
from .vocabulary import FixedPath, as_argument, load_vocabulary

_TOKENS_A_TASK = 1 << 21

_Features = Mapping[str, tuple[SequenceSettings, Vocabulary | str]]


@dataclass(eq=False)
class Arrange(BatchTransform):
    """Joins pairs, adds special tokens, and cuts records to length or into windows.

    Batches with `input_ids` -> batches of ragged rows. `vocabulary` is as for `Encode`. `overflow_to_sample_mapping`
    takes its numbers from the column `_record`, and without one counts from 0 in each batch. A record that cannot be
    fitted is rejected: see `ListRejects`. `features` may give a further feature, such as a target, its own settings
    and its own vocabulary or the path of one.
    """

    settings: SequenceSettings
    vocabulary: Any
    special_tokens_mask: bool = False
    features: _Features = field(default_factory=dict)

    def expand_batches(self, batches: beam.PCollection) -> beam.PCollection:
        if self.special_tokens_mask:
            batches |= Step(add_special_tokens_mask)
        return batches | Step(_arrange, task_of(batches), self.settings, self.features, as_argument(self.vocabulary))


@dataclass(eq=False)
class Pack(BatchTransform):
    """Joins each split's documents and cuts them into rows of `length` tokens, of which only the last is short.

    The output of `Arrange` -> batches of rows with `document_ids`. The tokens wait in `folder`. With `whole`, and
    always for chats, no document is cut: those that lie near each other are fitted into rows, with `position_ids`.
    """

    length: int
    folder: str
    whole: bool = False
    gives_order = True

    def expand_batches(self, documents: beam.PCollection) -> beam.PCollection:
        columns = columns_of(documents)
        if self.whole or task_of(documents).is_chat:
            return (
                documents
                | Step(spool_rows, self.folder, output=Any)
                | Barrier(_plan_blocks)
                | Step(_pack_whole, self.length, columns)
            )
        return (
            documents
            | Step(spool_streams, self.folder, columns, output=Any)
            | Barrier(_plan_packing, self.length)
            | Step(_pack, self.length)
        )


@dataclass(eq=False)
class Pad(BatchTransform):
    """Pads rows to one width.

    Batches of ragged `input_ids` -> batches of fixed width, with `attention_mask`. `vocabulary`, as for `Encode`,
    gives the padding's id (else 0) and the size of `one_hot` vectors. Further features are padded to the length at
    which the `Arrange` before it has cut them.
    """

    settings: SequenceSettings = field(default_factory=SequenceSettings)
    vocabulary: Any = None
    one_hot: bool = False

    def expand_batches(self, batches: beam.PCollection) -> beam.PCollection:
        if self.one_hot and self.vocabulary is None:
            raise UserError("one_hot needs the vocabulary")
        return batches | Step(_pad, self.one_hot, columns_of(batches), *self.arguments(batches))

    def arguments(self, rows: beam.PCollection) -> tuple[Any, ...]:
        """The arguments with which a step on these rows calls `padding_of`."""
        names = [feature.name for feature in task_of(rows).features]
        length, own = from_upstream(rows, "the length of their rows", _arranged_lengths) if names else (None, {})
        return self.settings, dict.fromkeys(names, length) if length else {}, own, as_argument(self.vocabulary)


def _arranged_lengths(route: Route) -> tuple[SequenceSettings | None, _Features]:
    """The length and padding of the `Arrange` that has cut the features, and those features that have their own."""
    for first in route.all(Arrange):
        return first.settings.without(SequenceSettings.model_fields.keys() - {"max_length", "padding"}), first.features
    return None, {}


def padding_of(
    settings: SequenceSettings,
    lengths: Mapping[str, SequenceSettings],
    own: _Features,
    vocabulary: Vocabulary | str | None,
) -> Padding:
    loaded = load_vocabulary(vocabulary) if vocabulary else None
    padding = Padding.of(settings, loaded)
    features = {
        name: replace(padding, settings=each.with_sides_of(loaded) if loaded else each)
        for name, each in lengths.items()
    }
    features |= {name: Padding.of(each, load_vocabulary(its_own)) for name, (each, its_own) in own.items()}
    return replace(padding, features=features)


def _arrange(
    batch: Batch, task: Task, settings: SequenceSettings, features: _Features, vocabulary: Vocabulary | str
) -> Iterator[Batch]:
    loaded = load_vocabulary(vocabulary)
    # A pretrained vocabulary that was stored before 0.3 is not marked as one, but it has no counts.
    if not (isinstance(vocabulary, FixedPath) or loaded.is_pretrained or loaded.stats.spectrum):
        loaded = replace(loaded, special_tokens=loaded.special_tokens.model_copy(update={"pretrained": ModelInputs()}))
    for feature in task.features:
        if feature.field.input_ids in batch:
            own_settings, own_vocabulary = features.get(feature.name, (settings, loaded))
            batch = feature.arrange(batch, own_settings, load_vocabulary(own_vocabulary))
    yield from task.make_rows(batch, settings.with_sides_of(loaded), loaded)


def _pad(batch: Batch, one_hot: bool, columns: tuple[Column, ...], *arguments: Any) -> Batch:
    padding = padding_of(*arguments)
    padded = pad(batch.rows, padding, columns)
    return batch.with_rows(add_one_hot(padded, padding.embedding_size) if one_hot else padded)


_Work = tuple[str, int, list[Slice]]
"""A split, the number from which to count its rows, and what goes into them."""


def _plan_packing(spooled: list[Spooled], length: int) -> Iterator[_Work]:
    """Cut each split's stream into whole numbers of rows."""
    for split, files in by_split(spooled).items():
        for start, slices in _in_steps(files, max(1, _TOKENS_A_TASK // length) * length):
            yield split, start // length, slices


def _plan_blocks(spooled: list[Spooled]) -> Iterator[_Work]:
    """Cut each split's documents into blocks, whose size does not depend on how they were batched."""
    for split, files in by_split(spooled).items():
        documents, tokens = sum(file.rows for file in files), sum(file.tokens for file in files)
        yield from ((split, *each) for each in _in_steps(files, max(1, _TOKENS_A_TASK * documents // (tokens or 1))))


def _in_steps(files: list[Spooled], step: int) -> Iterator[tuple[int, list[Slice]]]:
    total = sum(file.rows for file in files)
    starts = range(0, total or 1, step)
    return zip(starts, slice_files(files, [*starts, total]), strict=True)


def _pack(work: _Work, length: int) -> Batch:
    return _placed(to_rows(pa.concat_batches(list(read_slices(work[2]))), length, work[1]), work)


def _pack_whole(work: _Work, length: int, columns: tuple[Column, ...]) -> Batch:
    documents = pa.concat_batches(list(read_slices(work[2])))
    return _placed(pack_whole(documents, length, columns, work[1]), work)


def _placed(rows: pa.RecordBatch, work: _Work) -> Batch:
    split, first_row, _ = work
    return Batch(rows, order=first_row).with_columns({SPLIT: pa.repeat(split, len(rows))})
