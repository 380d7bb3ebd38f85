"""The few shapes that pipelines are made of. They are the ones that every runner gets right."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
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

    def process(self, element: Any, *args: Any) -> Iterator[Any]:
        with self._context.task():
            result = self._function(element, *args)
            yield from result if isinstance(result, GeneratorType) else [result]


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
        # As bytes, because Beam's own pickler is slow on thousands of small objects.
        numbered = beam.Create(list(enumerate(map(pickle.dumps, self.tasks))), reshuffle=False)
        return pipeline | numbered | beam.GroupByKey() | beam.FlatMap(_unpickled).with_output_types(Any)


class Gather(beam.PTransform):
    """All elements -> one list of them, in any order. For small elements only."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        keyed = elements | beam.Map(_under_one_key).with_output_types(tuple[int, Any])
        return keyed | beam.GroupByKey() | beam.Map(_values).with_output_types(Any)


class Barrier(beam.PTransform):
    """Wait for all elements, call `plan(elements, *args)` once, and deal the tasks that it returns to the workers."""

    def __init__(self, plan: Callable[..., Iterable[Any]], *args: Any) -> None:
        super().__init__(plan.__name__.strip("_"))
        self._plan, self._args = plan, args

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements | Gather() | Step(_number_tasks, self._plan, *self._args, output=tuple[int, Any]) | _Deal()


class _Deal(beam.PTransform):
    # Not Reshuffle: on Dask it does nothing, and locally its random keys deal unevenly.
    def expand(self, numbered: beam.PCollection) -> beam.PCollection:
        return numbered | beam.GroupByKey() | beam.FlatMap(_values).with_output_types(Any)


def _under_one_key(element: Any) -> Any:
    return 0, element


def _values(group: Any) -> Any:
    return list(group[1])


def _unpickled(group: Any) -> Any:
    return list(map(pickle.loads, group[1]))


def _number_tasks(elements: list[Any], plan: Callable[..., Iterable[Any]], *args: Any) -> Iterator[Any]:
    yield from enumerate(plan(elements, *args))
