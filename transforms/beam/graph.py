"""What a transform learns from the pipeline's graph, about the transforms that its input has come through."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import apache_beam as beam

from ..core.columns import Column, shard_columns
from ..errors import UserError
from ..tasks.question_answering import QuestionAnswering
from ..tasks.task import Task

T = TypeVar("T")


class Transform(beam.PTransform):
    """A transform whose settings the later ones may need."""

    task: Task | None = None
    """Set by one that reads records: the task that it reads them for."""


class Route(tuple[Transform, ...]):
    """Our transforms on one way from the pipeline's start, in order. Behind a `Flatten` there are several ways."""

    def all(self, kind: type[T]) -> list[T]:
        return [each for each in self if isinstance(each, kind)]

    def last(self, kind: type[T]) -> T | None:
        return next(reversed(self.all(kind)), None)


def routes_to(elements: beam.PCollection) -> set[Route]:
    @cache
    def routes(step: Any) -> set[Route]:
        earlier = {route for each in _earlier_steps(step) for route in routes(each)} or {Route()}
        around = [each for each in _enclosing(step) if isinstance(each, Transform)][::-1]
        return {Route([*route, *(each for each in around if each not in route)]) for route in earlier}

    return routes(elements.producer)


def from_upstream(elements: beam.PCollection, what: str, read: Callable[[Route], T]) -> T:
    """What `read` finds on the way to these elements. It must find the same on each way."""
    first, *others = map(read, routes_to(elements))
    if any(other != first for other in others):
        raise UserError(f"the branches before this transform differ in {what}; apply it to each, before the Flatten")
    return first


def task_of(elements: beam.PCollection) -> Task:
    """The task for which the records were read. A user's own batches are texts."""

    def on(route: Route) -> Task:
        return next((each.task for each in reversed(route) if each.task), Task(name="text"))

    from_upstream(elements, "their task", lambda route: on(route).name)
    return on(next(iter(routes_to(elements))))


def columns_of(elements: beam.PCollection) -> tuple[Column, ...]:
    """The columns that these rows may have. Users' own rows may have those of questions too."""
    return shard_columns([*QuestionAnswering.columns, *task_of(elements).own_columns])


def inputs_of(kind: type[beam.PTransform], elements: beam.PCollection) -> list[beam.PCollection]:
    """The input of each transform of this kind that the elements have come through. It must be of one step."""
    steps = [elements.producer]
    for step in steps:
        steps += [each for each in _earlier_steps(step) if each not in steps]
    return [step.inputs[0] for step in steps if any(isinstance(each, kind) for each in _enclosing(step))]


def _earlier_steps(step: Any) -> list[Any]:
    return list(dict.fromkeys(each.producer for each in step.inputs if each.producer))


def _enclosing(step: Any) -> Iterator[beam.PTransform]:
    """A step's transform, and then each composite one around it."""
    while step:
        yield step.transform
        step = step.parent
