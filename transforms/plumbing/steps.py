"""The few shapes that pipelines are made of. They are the ones that every runner gets right."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from types import GeneratorType
from typing import Any

import apache_beam as beam
import pyarrow as pa

from ..batches import deserialize, serialize
from .context import WorkerContext, worker_context


class _BatchCoder(beam.coders.Coder):
    """Without it Beam pickles whole batches between fused steps, only to estimate their size."""

    def encode(self, batch: pa.RecordBatch) -> bytes:
        return bytes(serialize(batch))

    def decode(self, data: bytes) -> pa.RecordBatch:
        return deserialize(data)

    def estimate_size(self, batch: pa.RecordBatch) -> int:
        return int(batch.get_total_buffer_size())


beam.coders.registry.register_coder(pa.RecordBatch, _BatchCoder)


class _Call(beam.DoFn):
    def __init__(self, function: Callable[..., Any], context: WorkerContext) -> None:
        self._function = function
        self._context = context

    def __dir__(self) -> list[str]:
        # Beam searches the signature of every listed method for state and timers, many times over for each step.
        return ["process"]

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
    """`function(element, *args)` on each element: one output, or as many as a generator yields."""

    def __init__(self, function: Callable[..., Any], *args: Any, output: Any = pa.RecordBatch) -> None:
        super().__init__(function.__name__.strip("_"))
        self._function, self._args, self._output = function, args, output

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        call = _Call(self._function, worker_context.get() or WorkerContext())
        return elements | "Call" >> beam.ParDo(call, *self._args).with_output_types(self._output)


@dataclass(eq=False)
class Start(beam.PTransform):
    """The tasks, dealt evenly to the workers. Give the largest first."""

    tasks: Sequence[Any]

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        if type(pipeline.pipeline.runner).__name__ == "DaskRunner":  # it makes a partition of each element itself
            return pipeline | beam.Create(self.tasks)
        return pipeline | beam.Create(list(_numbered(self.tasks)), reshuffle=False) | _Deal()


class Gather(beam.PTransform):
    """All elements -> one list of them, in any order. For small elements only."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        keyed = elements | Step(_under_one_key, output=tuple[int, Any])
        return keyed | beam.GroupByKey() | Step(_list_values, output=Any)


class Barrier(beam.PTransform):
    """Wait for all elements, call `plan(elements, *args)` once, and deal the tasks that it returns to the workers."""

    def __init__(self, plan: Callable[..., Iterable[Any]], *args: Any) -> None:
        super().__init__(plan.__name__.strip("_"))
        self._plan, self._args = plan, args

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements | Gather() | Step(_number_tasks, self._plan, *self._args, output=tuple[int, bytes]) | _Deal()


class _Deal(beam.PTransform):
    # Not Reshuffle: on Dask it does nothing, and locally its random keys deal unevenly.
    def expand(self, numbered: beam.PCollection) -> beam.PCollection:
        return numbered | beam.GroupByKey() | Step(_unpickle, output=Any)


def _under_one_key(element: Any) -> Any:
    return 0, element


def _list_values(group: tuple[int, Iterable[Any]]) -> list[Any]:
    return list(group[1])


def _numbered(tasks: Iterable[Any]) -> Iterator[tuple[int, bytes]]:
    """As bytes, because Beam's own pickler is slow on thousands of small objects."""
    return enumerate(map(pickle.dumps, tasks))


def _number_tasks(elements: list[Any], plan: Callable[..., Iterable[Any]], *args: Any) -> Iterator[tuple[int, bytes]]:
    yield from _numbered(plan(elements, *args))


def _unpickle(group: tuple[int, Iterable[bytes]]) -> Iterator[Any]:
    yield from map(pickle.loads, group[1])
