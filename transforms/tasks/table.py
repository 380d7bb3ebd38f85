"""The table of tasks."""

from typing import Any

import pyarrow as pa

from ..batches import Upstream
from ..batches.columns import Column, shard_columns
from .causal_lm import CausalLm
from .chat import Chat
from .question_answering import QuestionAnswering
from .seq2seq import Seq2Seq
from .task import Task
from .text import Text
from .token_labels import TokenLabels

# The first that fits is chosen, and the last fits anything.
_TASKS: list[Task] = [
    QuestionAnswering(),
    Chat(),
    TokenLabels(),
    Seq2Seq(),
    CausalLm(),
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
    """The columns that these rows may have. Users' own rows may have those of questions too."""
    own = task.columns if (task := TASKS.get(Upstream.of(rows).task or "")) else ()
    return shard_columns([*QuestionAnswering.columns, *own])
