"""The registry of tasks."""

from typing import Any

from ..core.columns import Column, shard_columns
from .causal_lm import CausalLm
from .chat.task import Chat
from .question_answering import QuestionAnswering
from .seq2seq import Seq2Seq
from .task import Task
from .text import Text
from .token_labels.task import TokenLabels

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


def columns_of(task: Task) -> tuple[Column, ...]:
    """The columns that a task's rows may have. Users' own rows may have those of questions too."""
    return shard_columns([*QuestionAnswering.columns, *task.own_columns])
