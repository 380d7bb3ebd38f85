"""The table of tasks."""

from typing import Any

import pyarrow as pa

from ..batches import Upstream
from ..batches.columns import Column, shard_columns
from .question_answering import QuestionAnswering
from .task import Task
from .text import Text

# The first that fits is chosen, and the last fits anything.
_TASKS: list[Task] = [
    QuestionAnswering(),
    Text(),
]
TASKS = {task.name: task for task in _TASKS}


def implied_task(input_keys: dict[str, Any]) -> Task:
    """The task that the keys of an `input` section imply."""
    return next(task for task in _TASKS if task.is_implied_by(input_keys))


def task_of_records(batch: pa.RecordBatch) -> Task:
    """The task for which a batch of records was read."""
    if name := Upstream.of(batch).task:
        return TASKS[name]
    names = set(batch.schema.names)  # a user's step may have dropped the metadata
    return next((task for task in _TASKS if task.record_columns and names >= set(task.record_columns)), _TASKS[-1])


def columns_of(rows: pa.RecordBatch) -> tuple[Column, ...]:
    """The columns that these rows may have. Users' own rows may have any task's, unless the name is taken."""
    own = task.columns if (task := TASKS.get(Upstream.of(rows).task or "")) else ()
    taken = {column.name for column in shard_columns(own)}
    return shard_columns([*own, *(column for task in _TASKS for column in task.columns if column.name not in taken)])
