"""Joining a result computed over all batches back onto each batch, without side inputs or files."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import apache_beam as beam

from ..core import Batch
from ..errors import LostWorkError
from .steps import Step

Keyed = tuple[int, Any]
"""A batch's key, with the batch or with something about it."""

Update = Callable[[list[Batch], list[Any]], Iterator[Batch]]


class KeyBatches(beam.PTransform):
    """Batches -> (key, batch). The key is a hash of the batch, so a repeated task gives the same, and so do copies."""

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(_key, output=tuple[int, Batch])


@dataclass(eq=False)
class UpdateBatches(beam.PTransform):
    """A pair of collections, of (key, batch) and of (key, finding) -> `update(batches, findings)` for each key."""

    update: Update

    def expand(self, inputs: Any) -> Any:
        batches, findings = inputs[0] | Step(_tag_batch, output=Keyed), inputs[1] | Step(_tag_finding, output=Keyed)
        return (batches, findings) | beam.Flatten() | beam.GroupByKey() | Step(_update, self.update)


def _key(batch: Batch) -> Keyed:
    return int.from_bytes(blake2b(batch.serialize(), digest_size=8).digest(), signed=True), batch


def _tag_batch(keyed: Keyed) -> Keyed:
    return keyed[0], (True, bytes(keyed[1].serialize()))


def _tag_finding(keyed: Keyed) -> Keyed:
    return keyed[0], (False, keyed[1])


def _update(group: tuple[int, Iterable[tuple[bool, Any]]], update: Update) -> Iterator[Batch]:
    tagged = list(group[1])
    batches = [Batch.deserialize(value) for is_batch, value in tagged if is_batch]
    if not batches:
        raise LostWorkError("a batch went missing")
    yield from update(batches, [value for is_batch, value in tagged if not is_batch])
