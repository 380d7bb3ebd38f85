"""The few shapes that the job's pipelines are made of, chosen because every runner gets them right."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from types import GeneratorType
from typing import Any

import apache_beam as beam
import pyarrow as pa

from ..batches import deserialize, serialize
from .beam_internals import PlainDoFn, runs_on_dask
from .context import WorkerContext, worker_context


class _BatchCoder(beam.coders.Coder):
    """Encodes batches as Arrow streams. Without it Beam pickles them between steps, only to estimate their size."""

    def encode(self, batch: pa.RecordBatch) -> bytes:
        return bytes(serialize(batch))

    def decode(self, data: bytes) -> pa.RecordBatch:
        return deserialize(data)

    def estimate_size(self, batch: pa.RecordBatch) -> int:
        return int(batch.get_total_buffer_size())


beam.coders.registry.register_coder(pa.RecordBatch, _BatchCoder)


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

    def __init__(self, function: Callable[..., Any], *args: Any, output: Any = pa.RecordBatch) -> None:
        super().__init__(function.__name__.strip("_"))
        self._function, self._args, self._output = function, args, output

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        call = _Call(self._function, worker_context.get() or WorkerContext())
        return elements | "Call" >> beam.ParDo(call, *self._args).with_output_types(self._output)


@dataclass(eq=False)
class Start(beam.PTransform):
    """Starts a pipeline with these elements, spread evenly over the workers. List the largest first."""

    elements: Sequence[Any]

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        if runs_on_dask(pipeline.pipeline):  # it makes a partition of each element itself
            return pipeline | beam.Create(self.elements)
        return pipeline | beam.Create(list(_numbered(self.elements)), reshuffle=False) | _Deal()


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
        return elements | Gather() | Step(_number_planned, self._plan, *self._args, output=tuple[int, bytes]) | _Deal()


@dataclass(eq=False)
class Restart(beam.PTransform):
    """Waits for all elements, drops them, and goes on with these instead, as `Start` does."""

    elements: Sequence[Any]

    def expand(self, finished: beam.PCollection) -> beam.PCollection:
        return finished | Step(_drop, output=Any) | Barrier(_replace, self.elements)


class _Deal(beam.PTransform):
    # Not Reshuffle: on Dask it does nothing, and locally its random keys deal unevenly.
    def expand(self, numbered: beam.PCollection) -> beam.PCollection:
        return numbered | beam.GroupByKey() | Step(_unpickle, output=Any)


def _drop(element: Any) -> None:
    """Keeps whole batches away from a barrier."""


def _replace(finished: list[None], elements: Sequence[Any]) -> Sequence[Any]:
    return elements


def _under_one_key(element: Any) -> Any:
    return 0, element


def _list_values(group: tuple[int, Iterable[Any]]) -> list[Any]:
    return list(group[1])


def _numbered(elements: Iterable[Any]) -> Iterator[tuple[int, bytes]]:
    """Number the elements and pickle them. Beam's own pickler is slow on thousands of small objects."""
    return enumerate(map(pickle.dumps, elements))


def _number_planned(elements: list[Any], plan: Callable[..., Iterable[Any]], *args: Any) -> Iterator[tuple[int, bytes]]:
    yield from _numbered(plan(elements, *args))


def _unpickle(group: tuple[int, Iterable[bytes]]) -> Iterator[Any]:
    yield from map(pickle.loads, group[1])
