"""What a sink is, the registry of sinks, and the `output` section that chooses them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO, Annotated, Any, ClassVar

import pyarrow as pa
from pydantic import Field, field_validator

from ..sequences.settings import OptionalColumns
from ..settings import Integer, IsDerived, IsPath, Part, Registry, one_of
from ..tasks.task import Task

SINKS = Registry["Sink"](
    __package__,
    parquet="parquet:Parquet",
    tfrecord="tfrecord:TFRecord",
    jsonl="jsonl:JsonLines",
    megatron="megatron:Megatron",
)

Create = Callable[[str], IO[bytes]]
"""Opens one of the shard's files, given its extension. A sink opens them all before it takes rows."""
Write = Callable[[pa.RecordBatch], None]
MAX_SHARDS = 99_999


class Sink(Part):
    """A member of `SINKS`. It writes each shard as one or more files, in the version's folder of its name."""

    embedding_size: Annotated[int, IsDerived()] = 0
    """A number above every id."""

    media_type: ClassVar[str] = "application/octet-stream"
    takes_records: ClassVar[bool] = False
    """Whether it gets no ids, but each record's cleaned texts, its label as it is spelt, and its kept columns."""
    takes_documents: ClassVar[bool] = False
    """Whether its rows must be whole documents, neither cut nor padded."""

    @classmethod
    def check_task(cls, task: Task) -> None:
        """Raise ValueError if its files would lack what this task's rows need."""

    def open(self, create: Create, schema: pa.Schema) -> AbstractContextManager[Write]:
        """Start a shard whose rows have this schema. What it gives is called with each batch of them, in order."""
        raise NotImplementedError


class OutputSettings(OptionalColumns):
    """Where the shards go, in which formats, and with which further columns."""

    path: Annotated[str, IsPath()] = "datasets"
    formats: Annotated[tuple[Annotated[str, one_of(SINKS)], ...], Field(min_length=1)] = ("parquet",)
    num_shards: Annotated[Integer, Field(ge=1, le=MAX_SHARDS)] | None = None
    shuffle_seed: Annotated[Integer, Field(ge=0, lt=2**64)] | None = None
    provenance: bool = False

    @property
    def writes_records(self) -> bool:
        return any(SINKS[name].takes_records for name in self.formats)

    @property
    def writes_ids(self) -> bool:
        return not all(SINKS[name].takes_records for name in self.formats)

    @field_validator("formats", mode="before")
    @classmethod
    def _each_once(cls, formats: Any) -> Any:
        listed = [formats] if isinstance(formats, str) else formats
        return sorted({str(name).lower() for name in listed}) if isinstance(listed, list | tuple) else listed
