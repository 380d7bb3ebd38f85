"""Between our transforms, a user's own pipeline has plain Arrow record batches, with all that is needed in columns.

Within a transform, and all through the job, an element is a `Batch`.
"""

import logging
from dataclasses import dataclass, replace

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core import Batch, Location, lines_in_files, list_rejects
from ..core.columns import FILE, LINE, NAME, ORDER, PART, PATH, TextField
from ..errors import UserError
from .graph import Transform, routes_to
from .steps import Step

_log = logging.getLogger(__name__)


class BatchTransform(Transform):
    """Takes `Batch`es or record batches, and gives the same. A subclass works on `Batch`es alone."""

    fields: tuple[TextField, ...] = ()
    """Any text fields that it brings about."""
    gives_order = False
    """Whether its batches have an order among them, which the shards are to keep."""
    gives_special_tokens = False

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        batches = self.expand_batches(as_batches(elements))
        return batches if elements.element_type is Batch else batches | ToRecordBatches(type(self).__name__)

    def expand_batches(self, batches: beam.PCollection) -> beam.PCollection:
        raise NotImplementedError


def as_batches(elements: beam.PCollection) -> beam.PCollection:
    if elements.element_type is Batch:
        return elements
    earlier = _earlier_transforms(elements)
    fields = tuple(dict.fromkeys([*Batch.fields, *(field for each in earlier for field in each.fields)]))
    return elements | Step(_from_record_batch, fields, any(each.gives_special_tokens for each in earlier))


@dataclass(eq=False)
class ToRecordBatches(beam.PTransform):
    """Ends the transform of this name. `ListRejects` takes the rejects from its input."""

    name: str

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        has_order = any(each.gives_order for each in _earlier_transforms(batches))
        return batches | Step(_to_record_batch, self.name, has_order, output=pa.RecordBatch)


def _earlier_transforms(elements: beam.PCollection) -> list[BatchTransform]:
    return [each for route in routes_to(elements) for each in route.all(BatchTransform)]


def _to_record_batch(batch: Batch, transform: str, has_order: bool) -> pa.RecordBatch:
    if first := next(list_rejects(batch), None):
        example = ("{file}, line {line}: {reason}" if first["file"] else "{reason}").format_map(first)
        message = "%s rejected %d records, which ListRejects gives. The batch's first: %r"
        _log.warning(message, transform, len(batch.rejects), example)
    if has_order:
        batch = batch.with_columns({ORDER: np.full(len(batch), batch.order), PART: np.full(len(batch), batch.part)})
    if batch.locations and FILE in batch:
        paths, names = zip(*((each.place, each.short_place) for each in batch.locations), strict=True)
        places = {PATH: paths, NAME: names}
        columns = {name: pa.DictionaryArray.from_arrays(batch[FILE], values) for name, values in places.items()}
        batch = batch.with_columns(columns | {LINE: lines_in_files(batch), FILE: None})
    return batch.rows


def _from_record_batch(rows: pa.RecordBatch, fields: tuple[TextField, ...], has_special_tokens: bool) -> Batch:
    if not isinstance(rows, pa.RecordBatch):
        raise UserError(f"malmoi's transforms take a pyarrow.RecordBatch, and got a {type(rows).__name__}")
    batch = Batch(rows, fields, has_special_tokens=has_special_tokens)
    order, part = (batch[name][0].as_py() if name in batch and len(batch) else 0 for name in (ORDER, PART))
    if all(name in batch for name in (PATH, NAME, LINE)):
        paths = batch[PATH].cast(pa.string()).dictionary_encode()
        firsts = pc.index_in(paths.dictionary, paths.dictionary_decode())
        names = batch[NAME].take(firsts).to_pylist()
        locations = tuple(
            Location(path, name, 0) for path, name in zip(paths.dictionary.to_pylist(), names, strict=True)
        )
        batch = replace(batch.with_columns({FILE: paths.indices}), locations=locations or (Location("", "", 0),))
    return replace(batch.with_columns(dict.fromkeys([ORDER, PART, PATH, NAME])), order=order, part=part)
