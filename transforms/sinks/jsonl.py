"""Writing the cleaned records as JSON Lines."""

import base64
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from ..sources.formats.arrow import as_records
from ..tasks.task import Task
from .sink import Create, Sink, Write


class JsonLines(Sink):
    media_type = "application/jsonlines"
    takes_records = True

    @classmethod
    def check_task(cls, task: Task) -> None:
        if task.labels_words or task.needs_offsets or task.required.get("output", {}).get("offsets"):
            raise ValueError(f"the labels of the task {task.name} are places in the text, which cleaning may move")

    @contextmanager
    def open(self, create: Create, schema: pa.Schema) -> Iterator[Write]:
        stream = create("jsonl")

        def write(records: pa.RecordBatch) -> None:
            stream.write("".join(f"{_to_line(record)}\n" for record in as_records(records)).encode())

        yield write


def _spell(value: Any) -> str:
    """What JSON has no type for: bytes in Base64, and a date or a decimal as text."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_spell).encode


def _to_line(record: dict[str, object]) -> str:
    try:
        return _to_json(record)
    except ValueError:
        return _to_json(_finite(record))


def _finite(value: Any) -> Any:
    """The value with null for each NaN or infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
