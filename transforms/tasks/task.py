"""What a task is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from ..batches import Upstream
from ..batches.columns import PAIR, TEXT, Column, TextField, shard_columns
from ..sequences import Arrangement, SequenceSettings
from ..settings import Sections, Settings
from ..vocabulary import Vocabulary


@dataclass(frozen=True)
class Audit:
    """The counts by which a task shows how well its labels survived tokenizing."""

    name: str
    """Its key in the manifest's `splits.<split>`."""
    explanation: str
    counts: Mapping[str, str]
    """Each count's name, and the words that follow its number in the summary."""

    def key(self, count: str) -> str:
        """The name of one of the counts in a ledger."""
        return f"{self.name}.{count}"


class Task:
    """An entry of `TASKS`. As it stands, it reads a text and any pair, and makes a row of each record or window."""

    name: str
    settings: type[Settings] = Settings
    """Its keys of the `input` section. Setting one implies the task."""
    required: ClassVar[Sections] = {}
    """The settings that it implies. A config may not give them other values."""
    default_length: int = SequenceSettings.model_fields["max_length"].default
    suggested_keep: tuple[str, ...] = ()
    """The input's columns that evaluation needs, which `init` points out."""
    record_columns: ClassVar[Mapping[str, pa.DataType]] = {}
    """The columns that `read_record` adds to a record."""
    columns: tuple[Column, ...] = ()
    """Its own columns of the shards."""
    audit: Audit | None = None

    def is_implied_by(self, input_keys: Mapping[str, Any]) -> bool:
        return any(input_keys.get(key) is not None for key in self.settings.model_fields)

    def text_fields(self, input_keys: Mapping[str, Any]) -> dict[TextField, str | tuple[str, ...]]:
        """A record's text fields, in order, each with the input's column that holds it."""
        return {TEXT: input_keys["text"]} | ({PAIR: input_keys["text_pair"]} if input_keys["text_pair"] else {})

    def split_field(self) -> TextField:
        """The text whose hash decides a record's split, unless `split_by` is set."""
        return TEXT

    def read_record(self, record: dict[str, Any], texts: Mapping[str, Any]) -> dict[str, Any]:
        """The values of `record_columns`, given a JSON record and its texts. Raises ValueError to reject it."""
        return {}

    def default_stride(self, length: int) -> int:
        return 0

    def make_rows(
        self, batch: pa.RecordBatch, settings: SequenceSettings, vocabulary: Vocabulary
    ) -> Iterator[pa.RecordBatch]:
        """Turn encoded records into ragged rows, in one or more batches."""
        for rows, _ in self.arrange(batch, settings, vocabulary).parts():
            yield rows

    def make_rows_to_serve(
        self, batch: pa.RecordBatch, settings: SequenceSettings, vocabulary: Vocabulary
    ) -> Iterator[pa.RecordBatch]:
        """As `make_rows`, for records that have only their texts."""
        return self.make_rows(batch, settings, vocabulary)

    def arrange(
        self,
        batch: pa.RecordBatch,
        settings: SequenceSettings,
        vocabulary: Vocabulary,
        first_text_limit: int | None = None,
    ) -> Arrangement:
        """Lay out the records' rows, so that this task's columns go along with the ids."""
        noted = Upstream.note(batch, task=self.name)
        return Arrangement(noted, settings, vocabulary, shard_columns(self.columns), first_text_limit)
