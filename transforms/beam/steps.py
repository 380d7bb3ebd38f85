"""The few shapes that the job's pipelines are made of, chosen because every runner gets them right."""

import pickle
from abc import ABC
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from types import GeneratorType
from typing import Any, Protocol

import apache_beam as beam
import pyarrow as pa

from ..core import Batch, deserialize, serialize
from .context import WorkerContext, worker_context
from .internals import PlainDoFn, runs_on_dask

_DASK_PARTITIONS, _ITEMS_A_PARTITION = 32, 32
_Numbered = tuple[int, bytes]


class ArrowRows(ABC):  # noqa: B024 - it only stands for another type
    """The type hint of our own steps' record batches. A coder for `pa.RecordBatch` would reach users' pipelines too."""


class _RowsCoder(beam.coders.Coder):
    """Encodes rows as Arrow streams. Without a coder Beam pickles them between steps, only to estimate their size."""

    def encode(self, rows: pa.RecordBatch) -> bytes:
        return bytes(serialize(rows))

    def decode(self, data: bytes) -> pa.RecordBatch:
        return deserialize(data)

    def estimate_size(self, rows: pa.RecordBatch) -> int:
        return int(rows.get_total_buffer_size())


class _BatchCoder(beam.coders.Coder):
    def encode(self, batch: Batch) -> bytes:
        return bytes(batch.serialize())

    def decode(self, data: bytes) -> Batch:
        return Batch.deserialize(data)

    def estimate_size(self, batch: Batch) -> int:
        return int(batch.rows.get_total_buffer_size())


ArrowRows.register(pa.RecordBatch)
beam.coders.registry.register_coder(ArrowRows, _RowsCoder)
beam.coders.registry.register_coder(Batch, _BatchCoder)


class _Call(PlainDoFn):
    def __init__(self, function: Callable[..., Any], context: WorkerContext) -> None:
        self._function = function
        self._context = context

    def process(self, element: Any, *args: Any) -> Iterator[Any]:
        with self._context.task():
            result = self._function(element, *args)
        if not isinstance(result, GeneratorType):
            yield result
            return
        while True:  # never yielding inside the task, which a failure further on would leave open
            with self._context.task():
                outputs = list(islice(result, 1))
            if not outputs:
                return
            yield outputs.pop()


class Step(beam.PTransform):
    """Calls `function(element, *args)` on each element. Gives its result, or each value if it is a generator."""

    def __init__(self, function: Callable[..., Any], *args: Any, output: Any = Batch) -> None:
        super().__init__(function.__name__.strip("_"))
        self._function, self._args, self._output = function, args, output

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        call = _Call(self._function, worker_context.get() or WorkerContext())
        return elements | "Call" >> beam.ParDo(call, *self._args).with_output_types(self._output)


class WorkItems(Protocol):
    """A list, or an object that reads the items from a file and so keeps them out of the pipeline's graph."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...


@dataclass(eq=False)
class Start(beam.PTransform):
    """Starts a pipeline with these items, spread evenly over the workers. List the largest first."""

    items: WorkItems

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        if not runs_on_dask(pipeline.pipeline):
            return (
                pipeline | beam.Impulse() | Step(_number_planned, _replace, self.items, output=_Numbered) | _Reshuffle()
            )
        # Dask keeps the number of its first partitions to the end, and holds all outputs of one in memory. Its
        # scheduler pays for each, so there are no more than keep the workers busy and their memory low.
        threads = (worker_context.get() or WorkerContext()).threads
        partitions = min(len(self.items), max(2 * threads or _DASK_PARTITIONS, len(self.items) // _ITEMS_A_PARTITION))
        first = [pickle.dumps(self.items), *[pickle.dumps([])] * (partitions - 1)]
        return pipeline | beam.Create(first) | Step(_number_planned, pickle.loads, output=_Numbered) | _Reshuffle()


class Gather(beam.PTransform):
    """Collects all elements into one list, in any order. For small elements only."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        keyed = elements | Step(_under_one_key, output=tuple[int, Any])
        return keyed | beam.GroupByKey() | Step(_list_values, output=Any)


class Barrier(beam.PTransform):
    """Waits for all elements, calls `plan(elements, *args)` once, and spreads what it returns over the workers."""

    def __init__(self, plan: Callable[..., Iterable[Any]], *args: Any) -> None:
        super().__init__(plan.__name__.strip("_"))
        self._plan, self._args = plan, args

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements | Gather() | Step(_number_planned, self._plan, *self._args, output=_Numbered) | _Reshuffle()


@dataclass(eq=False)
class Restart(beam.PTransform):
    """Waits for all elements, drops them, and goes on with these items instead, as `Start` does."""

    items: WorkItems

    def expand(self, finished: beam.PCollection) -> beam.PCollection:
        return finished | Step(_drop, output=Any) | Barrier(_replace, self.items)


class _Reshuffle(beam.PTransform):
    # Not Beam's own, which does nothing on Dask, and whose random keys spread work unevenly.
    def expand(self, numbered: beam.PCollection) -> beam.PCollection:
        return numbered | beam.GroupByKey() | Step(_unpickle, output=Any)


def _drop(element: Any) -> None:
    """Keeps whole batches away from a barrier."""


def _replace(earlier: object, items: WorkItems) -> WorkItems:
    return items


def _under_one_key(element: Any) -> Any:
    return 0, element


def _list_values(group: tuple[int, Iterable[Any]]) -> list[Any]:
    return list(group[1])


def _number_planned(element: Any, plan: Callable[..., Iterable[Any]], *args: Any) -> Iterator[_Numbered]:
    """Number what the plan gives, and pickle it. Beam's own pickler is slow on thousands of small objects."""
    yield from enumerate(map(pickle.dumps, plan(element, *args)))


def _unpickle(group: tuple[int, Iterable[bytes]]) -> Iterator[Any]:
    yield from map(pickle.loads, group[1])
