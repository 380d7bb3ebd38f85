"""What a batch carries in its schema's metadata, and so takes along to any worker."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from .columns import PAIR, TARGET, TEXT, TextField


def read_metadata(batch: pa.RecordBatch, key: bytes) -> bytes | None:
    value: bytes | None = (batch.schema.metadata or {}).get(key)
    return value


def with_metadata(batch: pa.RecordBatch, key: bytes, value: bytes) -> pa.RecordBatch:
    return batch.replace_schema_metadata((batch.schema.metadata or {}) | {key: value})


class Metadata(BaseModel):
    """A model that travels in a batch's metadata, as JSON under its `KEY`."""

    model_config = ConfigDict(defer_build=True)

    KEY: ClassVar[bytes]

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> Self:
        """A copy of what the batch carries; the defaults if it carries none."""
        return cls.model_validate_json(read_metadata(batch, cls.KEY) or b"{}")

    def attach(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return with_metadata(batch, self.KEY, self.model_dump_json(exclude_defaults=True).encode())


class Upstream(Metadata):
    """What earlier transforms tell later ones. It holds for every row, so it stays when rows are regrouped."""

    KEY = b"malmoi.upstream"

    fields: list[str] = [TEXT.name, PAIR.name]
    """The names of the text fields that a record may have, in order."""
    task: str | None = None
    """The task for which the records were read, or that made the rows."""
    clean: list[dict[str, Any]] = []
    """The settings of each `CleanText`, until `Tokenize` has applied their filters on tokens."""
    tokenizer: dict[str, Any] | None = None
    """The settings of `Tokenize`."""
    counted_splits: list[str] | None = None
    """The splits that `CountTokens` counted."""
    embedding_size: int = 0
    """A number above every id, the padding's too."""
    has_special_tokens: bool = False
    """Whether a token that spells a special one is that, and no unknown word."""
    target_length: int | None = None
    """The length to which the target's columns are padded."""

    @classmethod
    def note(cls, batch: pa.RecordBatch, **changes: Any) -> pa.RecordBatch:
        """The batch with these entries changed."""
        return cls.of(batch).model_copy(update=changes).attach(batch)


def text_fields(batch: pa.RecordBatch, column: str) -> list[TextField]:
    """The text fields for which the batch has this column, such as `tokens`, in order."""
    fields = map(TextField, Upstream.of(batch).fields)
    return [field for field in fields if field.column(column) in batch.schema.names]


def row_fields(batch: pa.RecordBatch, column: str) -> list[TextField]:
    """Those of them that go into `input_ids`: all but the target."""
    return [field for field in text_fields(batch, column) if field != TARGET]


def on_fields(
    batch: pa.RecordBatch, fields: Iterable[TextField], step: Callable[..., pa.RecordBatch], *arguments: Any
) -> pa.RecordBatch:
    """Call `step(batch, *arguments)` so that it sees only some of the text fields."""
    everything, names = Upstream.of(batch).fields, [field.name for field in fields]
    if names == everything:
        return step(batch, *arguments)
    return Upstream.note(step(Upstream.note(batch, fields=names), *arguments), fields=everything)


def without_ledger(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch with no metadata but `Upstream`, for rows that are about to leave it."""
    upstream = read_metadata(batch, Upstream.KEY)
    return batch.replace_schema_metadata({Upstream.KEY: upstream} if upstream else None)
