"""The element of every transform: some rows, with their place in the corpus, their counts and their rejects."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from .arrays import Array, to_numpy
from .columns import PAIR, SPLIT, TEXT, TRAIN, TextField
from .rows import deserialize, serialize, with_columns
from .stats import Stats

REJECTS = pa.schema({"file": pa.int32(), "line": pa.int64(), "reason": pa.string(), "raw": pa.string()})
FILTERED = pa.schema(
    {"file": pa.int32(), "line": pa.int64(), "split": pa.string(), "step": pa.string(), "texts": pa.list_(pa.string())}
)
# Made of nulls, since making an array of Python's values would import pandas.
NO_REJECTS = pa.record_batch([pa.nulls(0, each.type) for each in REJECTS], schema=REJECTS)
NONE_FILTERED = pa.record_batch([pa.nulls(0, each.type) for each in FILTERED], schema=FILTERED)


class Location(NamedTuple):
    """A stretch of an input file. `name` is its path below the folder that all input shares."""

    path: str
    name: str
    first_line: int
    sheet: str = ""
    """Set where several sheets of a workbook are read."""

    @property
    def place(self) -> str:
        """The path, with any sheet."""
        return self._with_sheet(self.path)

    @property
    def short_place(self) -> str:
        """The name, with any sheet."""
        return self._with_sheet(self.name)

    def _with_sheet(self, file: str) -> str:
        return f"{file}[{self.sheet}]" if self.sheet else file


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows, and all that must travel with them. Its methods give a new batch, and change none."""

    rows: pa.RecordBatch
    fields: tuple[TextField, ...] = (TEXT, PAIR)
    """The texts that a record may have, in order."""
    order: int = 0
    """The batch's place among all batches."""
    part: int = 0
    """Where a batch's rows had to be cut into several batches: which of these this is. Part 0 has all the stats."""
    locations: tuple[Location, ...] = ()
    has_special_tokens: bool = False
    """Whether a token that spells a special one is that, and no unknown word."""
    cache_file: str = ""
    """Where the job keeps its tokens."""
    is_cached: bool = False
    """Whether it was loaded from there, so that cleaning and tokenizing have nothing left to do."""
    source: str = ""
    """The name of the source that it was read from, where there are several."""
    stats: Stats = field(default_factory=Stats)
    rejects: pa.RecordBatch = field(default_factory=lambda: NO_REJECTS)
    """The records that could not be used, in the order of their files and lines."""
    filtered: pa.RecordBatch | None = None
    """The records that were left out, if they are to be written."""
    selected_fields: tuple[TextField, ...] | None = None
    """Set by `on_fields`, for as long as a step is to work on only some of the texts."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> pa.Array:
        return self.rows[name]

    def __contains__(self, name: str) -> bool:
        return name in self.names

    @property
    def names(self) -> list[str]:
        """Of the columns."""
        return list(self.rows.schema.names)

    def get(self, name: str) -> pa.Array | None:
        return self.rows[name] if name in self else None

    def text_fields(self, column: str) -> list[TextField]:
        """The text fields for which the batch has this column, such as `tokens`, in order."""
        return [each for each in self.selected_fields or self.fields if each.column(column) in self]

    def main_fields(self, column: str) -> list[TextField]:
        """Those of them that go into `input_ids`: the text and any pair."""
        return [each for each in self.text_fields(column) if each.is_main]

    def texts(self) -> list[pa.StringArray]:
        """A column for each of the records' texts. Once they are tokenized, only for those that were kept."""
        found = ([name for name in (each.text, each.cleaned) if name in self] for each in self.fields)
        return [self[names[0]] for names in found if names]

    def by_split(self) -> Iterator[tuple[str, Array]]:
        """Each split of the batch, with the mask of its rows."""
        splits = sorted(pc.unique(self[SPLIT]).to_pylist()) if SPLIT in self else [TRAIN]
        for split in splits:
            yield split, to_numpy(pc.equal(self[SPLIT], split)) if len(splits) > 1 else np.ones(len(self), bool)

    def locate(self, file: int, line: int) -> tuple[str, int]:
        """Turn values of `_file` and `_line` into the file's path, and the line in it."""
        return (self.locations[file].place, self.locations[file].first_line + line) if self.locations else ("", line)

    # Changing the rows

    def with_rows(self, rows: pa.RecordBatch) -> "Batch":
        return replace(self, rows=rows)

    def with_columns(self, columns: Mapping[str, pa.Array | Array | None]) -> "Batch":
        """Add or replace columns; None removes one."""
        return self.with_rows(with_columns(self.rows, columns))

    def select(self, mask: Array) -> "Batch":
        return self if mask.all() else self.with_rows(self.rows.filter(pa.array(mask)))

    def take(self, indices: Array) -> "Batch":
        return self.with_rows(self.rows.take(indices))

    def on_fields(self, fields: tuple[TextField, ...], step: Callable[..., "Batch"], *arguments: Any) -> "Batch":
        """Call `step(batch, *arguments)` so that it works on only some of the text fields."""
        return replace(step(replace(self, selected_fields=fields), *arguments), selected_fields=None)

    def as_part(self, part: int) -> "Batch":
        """The rows as a further part of this batch, without the stats and the rejects, which must count once."""
        return replace(self, part=part, stats=Stats(), rejects=NO_REJECTS, filtered=None)

    # Counting

    def add_stats(self, stats: Stats) -> "Batch":
        return replace(self, stats=self.stats + stats)

    def count(self, name: str, amounts: Array | int = 1) -> "Batch":
        """Add each row's amount to the count `name` of the row's split."""
        stats = Stats()
        for split, rows in self.by_split():
            stats.add(split, name, int(np.broadcast_to(amounts, len(rows))[rows].sum()))
        return self.add_stats(stats)

    def count_values(self, name: str, values: Array) -> "Batch":
        """Add each row's value to the histogram `name` of the row's split."""
        stats = Stats()
        for split, rows in self.by_split():
            distinct, counts = np.unique(values[rows], return_counts=True)
            stats.add_to_histogram(split, name, zip(distinct.tolist(), counts.tolist(), strict=True))
        return self.add_stats(stats)

    # In files, and between workers

    def serialize(self) -> pa.Buffer:
        """An Arrow stream of the rows, whose message has the other fields beside them."""
        place = self.fields, self.order, self.part, self.locations
        others = *place, self.has_special_tokens, self.cache_file, self.is_cached, self.source, self.stats
        rejects = bytes(serialize(self.rejects, "zstd")) if len(self.rejects) else b""
        filtered = b"" if self.filtered is None else bytes(serialize(self.filtered))
        attached = {"others": _others().dump_json(others), "rejects": rejects, "filtered": filtered}
        return serialize(self.rows, attached=attached)

    @classmethod
    def deserialize(cls, data: pa.Buffer | bytes) -> "Batch":
        stream = pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False))
        rows, attached = stream.read_next_batch_with_custom_metadata()
        rejects = deserialize(attached[b"rejects"]) if attached[b"rejects"] else NO_REJECTS
        filtered = deserialize(attached[b"filtered"]) if attached[b"filtered"] else None
        return cls(rows, *_others().validate_json(attached[b"others"]), rejects, filtered)


_Others = tuple[tuple[TextField, ...], int, int, tuple[Location, ...], bool, str, bool, str, Stats]


@cache
def _others() -> TypeAdapter[_Others]:
    return TypeAdapter(_Others)
