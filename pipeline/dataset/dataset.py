"""Reading a dataset version."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from malmoi.transforms import storage
from malmoi.transforms.batches import rebatch
from malmoi.transforms.batches.arrays import Array, to_numpy
from malmoi.transforms.errors import UserError
from malmoi.transforms.vocabulary import Vocabulary

from ..versions import VOCABULARY, DamagedError, Manifest, Statistics, first_free_number, locate
from .encoder import Encoder
from .tensorflow import feature_spec

if TYPE_CHECKING:
    from os import PathLike


class Dataset:
    """One version. It needs only its own folder, wherever that is now."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.manifest = Manifest.read(path)

    @classmethod
    def open(cls, dataset: "str | PathLike[str]") -> "Dataset":
        """Open a version's folder, or `<output.path>/<name>` with an optional `@version` or `@tag`."""
        return cls(locate(str(dataset)))

    @property
    def splits(self) -> list[str]:
        return list(self.manifest.splits)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        path = storage.join(self.path, VOCABULARY)
        data = storage.read(path) if storage.exists(path) else b""
        if hashlib.sha256(data).hexdigest() != self.manifest.file(VOCABULARY).sha256:
            raise DamagedError(f"{path} is missing or damaged; see `malmoi verify`, and Repairs in docs/versions.md")
        return Vocabulary.from_parquet(data)

    def missing_value(self, column: str = "labels") -> int:
        """The number that NumPy batches and `feature_spec` give a missing integer: -1, unless that is a real one."""
        return self._missing_values.get(column, -1)

    @cached_property
    def _missing_values(self) -> dict[str, int]:
        if "missing_values" in self.manifest.model_fields_set or self.manifest.label_type != "int":
            return self.manifest.missing_values
        with suppress(DamagedError):  # release 0.1 stored none, but counted the labels
            histograms = Statistics.read(self.path).histograms.values()
            return {
                "labels": first_free_number(
                    {int(key) for each in histograms for key in each.get("labels", ())}, pa.int64()
                )
            }
        return {}

    def encoder(self) -> Encoder:
        """An encoder that gives new text the ids and rows of this version."""
        return Encoder(self.path, self.manifest, self.vocabulary)

    def files(self, split: str = "train", format: Literal["parquet", "tfrecord"] = "parquet") -> list[str]:
        """A split's shards, in order."""
        if split not in self.splits:
            raise UserError(f"{self.path} has no split {split}; it has {', '.join(self.splits)}")
        if not (shards := self.manifest.shards(split, format)):
            raise UserError(f"{self.path} has no {format} shards; build it with {format} in output.formats")
        return [storage.join(self.path, shard.path) for shard in shards]

    def table(self, split: str = "train", columns: Sequence[str] | None = None) -> pa.Table:
        """A whole split, in memory."""
        return pa.Table.from_batches(self._read(split, columns, 0, 1), self._schema(columns))

    def batches(
        self,
        split: str = "train",
        batch_size: int = 256,
        *,
        format: Literal["arrow", "numpy"] = "arrow",
        columns: Sequence[str] | None = None,
        rank: int = 0,
        world_size: int = 1,
    ) -> Iterator[Any]:
        """Record batches, or dicts of arrays, in order; only the last may be short.

        Each rank gets its own run of rows, and the runs' lengths differ by at most one. In NumPy a padded column has
        the shape (rows, length), a ragged one holds an array a row, and a missing label is NaN or `missing_value()`.
        """
        if batch_size < 1 or not 0 <= rank < world_size or format not in ("arrow", "numpy"):
            raise UserError("expected batch_size of 1 or more, 0 <= rank < world_size, and the format arrow or numpy")
        for batch in rebatch(self._read(split, columns, rank, world_size), batch_size):
            if format == "arrow":
                yield batch
            else:
                yield {name: _to_ndarray(batch[name], self.missing_value(name)) for name in batch.schema.names}

    def feature_spec(self) -> dict[str, Any]:
        """The features with which `tf.io.parse_example` reads the TFRecord shards. Imports TensorFlow."""
        return feature_spec(self.manifest.arrow, self.missing_value)

    def _schema(self, columns: Sequence[str] | None) -> pa.Schema:
        schema = self.manifest.arrow
        if unknown := set(columns or ()).difference(schema.names):
            raise UserError(f"{self.path} has no column {min(unknown)}; it has {', '.join(schema.names)}")
        return pa.schema(map(schema.field, columns or schema.names))

    def _read(self, split: str, columns: Sequence[str] | None, rank: int, world_size: int) -> Iterator[pa.RecordBatch]:
        paths, wanted = self.files(split), self._schema(columns)
        start, stop = (self.manifest.splits[split].rows * edge // world_size for edge in (rank, rank + 1))
        for path, shard in zip(paths, self.manifest.shards(split), strict=True):
            if start < (shard.rows or 0) and stop > 0:
                yield from (batch.cast(wanted) for batch in _read_rows(path, wanted.names, start, stop))
            start, stop = start - (shard.rows or 0), stop - (shard.rows or 0)


def _read_rows(path: str, columns: list[str], start: int, stop: int) -> Iterator[pa.RecordBatch]:
    with storage.open_read(path, in_order=False) as stream:
        file = pq.ParquetFile(stream, pre_buffer=False)
        for group in range(file.num_row_groups):
            rows = file.metadata.row_group(group).num_rows
            if start < rows and stop > 0:
                table = file.read_row_group(group, columns, use_threads=False)
                yield from table.select(columns)[max(start, 0) : stop].to_batches()
            start, stop = start - rows, stop - rows


def _to_ndarray(column: pa.Array, missing: int = -1) -> Array:
    if pa.types.is_fixed_size_list(column.type):
        values = _to_ndarray(column.flatten())
        return values.reshape(len(column), column.type.list_size, *values.shape[1:])
    # A copy, as PyTorch wants arrays that it may write to.
    return to_numpy(column.fill_null(missing) if pa.types.is_signed_integer(column.type) else column).copy()
