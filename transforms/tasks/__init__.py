"""Tasks: what is read for each kind of model, and how it becomes rows."""

from .cells import parse_list, to_class_names
from .feature import Feature
from .question_answering import answers_by_column
from .registry import TASKS, columns_of, implied_task
from .task import Task

__all__ = [
    "TASKS",
    "Feature",
    "Task",
    "answers_by_column",
    "columns_of",
    "implied_task",
    "parse_list",
    "to_class_names",
]
